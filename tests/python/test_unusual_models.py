"""Valid models that exporters seldom write, and sizes that nothing can hold."""

import numpy as np
import onnx.parser
import pytest

import ferrule
from graphs import check, model, op_types, random


def quantized(*shape):
    return (random(*shape) * 20 + 100).astype(np.uint8)


@pytest.mark.parametrize("a_shape", [(4,), (3, 4), (2, 3, 4)])
@pytest.mark.parametrize("b_shape", [(4,), (4, 5)])
def test_a_quantized_product_of_unknown_ranks_with_a_scale_for_each_row_and_column(a_shape, b_shape):
    rows, columns = a_shape[-2:-1], b_shape[1:]
    feeds = {
        "a": quantized(*a_shape),
        "sa": np.asarray(2.0 ** (quantized(*rows) % 3 - 5.0), "f"),
        "za": np.asarray(quantized(*rows)),
    }
    feeds |= {
        "b": quantized(*b_shape),
        "sb": np.asarray(2.0 ** (quantized(*columns) % 3 - 5.0), "f"),
        "zb": np.asarray(quantized(*columns)),
    }
    a = (feeds["a"] - feeds["za"].astype(float)[..., None]) * feeds["sa"][..., None]
    b = (feeds["b"] - feeds["zb"].astype(float)) * feeds["sb"]
    data = model(
        """g (uint8[] a, float[] sa, uint8[] za, uint8[] b, float[] sb, uint8[] zb) => (y)
            <float s = {1}, uint8 z = {128}> { y = QLinearMatMul(a, sa, za, b, sb, zb, s, z) }"""
    )
    check(data, feeds, [np.asarray(np.rint(a @ b) + 128).astype(np.uint8)])


def test_a_head_count_of_zero_is_unset():
    data = model(
        "g (float[1,2,3,4] q) => (y) { y = Attention<q_num_heads=0, kv_num_heads=0>(q, q, q) }", opset=23
    )
    check(data, {"q": random(1, 2, 3, 4)})


def test_an_empty_list_of_activations_is_unset():
    node = "y = GRU<hidden_size=2, activations: strings = []>(x, w, r)"
    data = model(f"g (float[3,1,4] x) => (y) {{ {node} }}", {"w": random(1, 6, 4), "r": random(1, 6, 2)})
    check(data, {"x": random(3, 1, 4)})


def test_a_sampling_ratio_past_the_limit_is_refused():
    data = model(
        "g (float[1,1,4,4] x, float[1,4] r, int64[1] i) => (y) { y = RoiAlign<sampling_ratio=1025>(x, r, i) }"
    )
    with pytest.raises(ferrule.Error, match="the limit is 1024"):
        ferrule.Session(data)


def test_an_empty_result_whose_other_sizes_are_too_large_for_numpy():
    data = model("g (int64[3] s) => (y) { y = ConstantOfShape(s) }")
    with pytest.raises(ferrule.Error, match="too large"):
        ferrule.Session(data).run({"s": np.int64([0, 2**31, 2**31])})


def test_a_map_whose_numbers_are_declared_as_vectors():
    text = """<ir_version: 10, opset_import: ["ai.onnx.ml": 1]> g (map(string, float[1]) x) => (y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(x)
    }"""
    check(onnx.parser.parse_model(text).SerializeToString(), {"x": {"b": 3.0}}, [np.float32([[0, 3]])])


def test_a_batch_of_dot_products_is_no_matrix_product():
    data = model('g (float[n,8] a, float[n,8] b) => (y) { y = Einsum<equation="bd,bd->b">(a, b) }')
    assert op_types(check(data, {"a": random(5, 8), "b": random(5, 8, seed=1)})) == ["Mul", "ReduceSum"]
