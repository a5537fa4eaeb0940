"""Loop, Scan and sequences, in what the standard's cases leave out."""

import threading

import ml_dtypes
import numpy as np
import pytest

import ferrule
from graphs import check, model, random


def loop(body, carried="float[] v", results="float[] w", node="y = Loop(n, go, x)", outputs="float[] y"):
    return model(
        f"""g (int64 n, bool go, float[a] x) => ({outputs}) <int64[1] first = {{0}}, int64 two = {{2}}> {{
            {node} <body = b (int64 i, bool c, {carried}) => (bool d, {results}) {{ {body} }}>
        }}"""
    )


def feeds(n, go=True):
    return {"n": np.array(n), "go": np.array(go), "x": np.float32([1, 2])}


@pytest.mark.parametrize(("n", "go", "copies"), [(0, True, 1), (-1, True, 1), (3, False, 1), (3, True, 8)])
def test_a_carried_value_may_grow(n, go, copies):
    check(loop("d = Identity(c) w = Concat<axis=0>(v, v)"), feeds(n, go), [np.float32([1, 2] * copies)])


def test_a_carried_value_may_change_its_rank():
    check(loop("d = Identity(c) w = Unsqueeze(v, first)"), feeds(3), [np.float32([[[[1, 2]]]])])


def test_the_shape_of_a_growing_value_is_not_folded_into_the_body():
    data = model(
        """g (float[2] x) => (float[] y, int64[] sizes) <int64 n = {3}, bool go = {1}> {
            y, sizes = Loop(n, go, x) <body = b (int64 i, bool c, float[2] v)
                    => (bool c, float[] w, int64[] s) {
                s = Shape(v) w = Concat<axis=0>(v, x)
            }>
        }"""
    )
    check(data, {"x": np.float32([1, 2])}, [np.float32([1, 2] * 4), np.int64([[2], [4], [6]])])


@pytest.mark.parametrize(("inputs", "factor"), [("n, go, x", 8), (", go, x", 8), ("n, , x", 32)])
def test_the_bodys_condition_counts_only_if_the_loop_has_one(inputs, factor):
    node = f"y = Loop({inputs})".replace("(,", '("",').replace(", ,", ', "",')
    check(loop("d = Less(i, two) w = Add(v, v)", node=node), feeds(5), [np.float32([1, 2]) * factor])


def test_nothing_is_stacked_after_no_iteration():
    body = "d = Identity(c) w = Neg(v) s = Shape(v)"
    data = loop(
        body, results="float[] w, int64[] s", node="y, z = Loop(n, go, x)", outputs="float[] y, int64[] z"
    )
    check(data, feeds(0), [np.float32([1, 2]), np.empty((0, 1), np.int64)])


def test_stacked_values_must_agree_in_shape():
    body = "d = Identity(c) w = Concat<axis=0>(v, v) s = Neg(v)"
    data = loop(
        body, results="float[] w, float[] s", node="y, z = Loop(n, go, x)", outputs="float[] y, float[] z"
    )
    with pytest.raises(ferrule.Error, match=r"float32\[2\] and float32\[4\] cannot be joined"):
        ferrule.Session(data).run(feeds(2))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (loop("d = Identity(c) w = Cast<to=7>(v)"), "types differ"),
        (loop("d = Identity(i) w = Neg(v)"), "must be bool"),
        (loop("d = Identity(c) w = Neg(v)", carried="float[] v, float[] extra"), "its body has 4 inputs"),
        (loop("d = Identity(c) w = Neg(v)", node="y = Loop(go, go, x)"), "trip count"),
    ],
    ids=["type", "condition", "inputs", "count"],
)
def test_a_malformed_loop_is_refused(data, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.Session(data)


def test_an_endless_loop_can_be_stopped():
    session = ferrule.Session(loop("d = Identity(c) w = Identity(v)", node='y = Loop("", go, x)'))
    with pytest.raises(ferrule.Error, match="deadline"):
        session.run(feeds(0), timeout=0.01)
    cancellation = ferrule.Cancellation()
    threading.Timer(0.01, cancellation.cancel).start()
    with pytest.raises(ferrule.Error, match="cancelled"):
        session.run(feeds(0), cancellation=cancellation)


def test_deeply_nested_loops_load():
    nodes = "w0 = Concat<axis=0>(v0, x)"
    for depth in range(1, 25):
        inner = (
            f"(int64 i{depth}, bool c{depth}, float[] v{depth - 1}) => (bool c{depth}, float[] w{depth - 1})"
        )
        nodes = f"w{depth} = Loop(n, go, v{depth}) <body = b {inner} {{ {nodes} }}>"
    data = model(f"g (int64 n, bool go, float[2] x) => (float[] w24) {{ v24 = Neg(x) {nodes} }}")
    check(data, feeds(1), [np.float32([-1, -2, 1, 2])])


def test_a_list_built_in_a_loop_keeps_its_rank():
    data = model(
        """g (int64 n, bool go, float[2] x) => (float[] y) {
            empty = SequenceEmpty()
            items = Loop(n, go, empty) <body = b (int64 i, bool c, seq(float[]) s)
                    => (bool c, seq(float[]) t) {
                f = Cast<to=1>(i) item = Mul(x, f) t = SequenceInsert(s, item)
            }>
            y = ConcatFromSequence<axis=-1, new_axis=1>(items)
        }"""
    )
    session = check(data, feeds(3), [np.float32([[0, 1, 2], [0, 2, 4]])])
    assert session.info.outputs[0].shape == (2, None)
    with pytest.raises(ferrule.Error, match="the sequence is empty"):
        session.run(feeds(0))


def scan(attributes, opset=18, inputs="s, x, z"):
    return model(
        f"""g (float[] s, float[] x, float[] z, int64[b] lengths) => (float[] t, float[] y) {{
            t, y = Scan<num_scan_inputs=2, {attributes}
                    body = b (float[k] a, float[k] p, float[k] q) => (float[k] c, float[k] d) {{
                m = Mul(p, q) c = Add(a, m) d = Neg(c)
            }}>({inputs})
        }}""",
        opset=opset,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        "scan_input_axes=[1,-1],",
        "scan_input_directions=[0,1], scan_output_axes=[-1],",
        "scan_input_axes=[0,1], scan_output_directions=[1],",
    ],
)
def test_scan_axes_and_directions(attributes):
    check(
        scan(attributes),
        {"s": random(3), "x": random(3, 3), "z": random(3, 3, seed=1), "lengths": np.int64([])},
    )


def test_the_first_scan_has_a_batch_and_lengths():
    x = np.ones((2, 3, 1), np.float32)
    inputs = {
        "s": np.zeros((2, 1), np.float32),
        "x": x,
        "z": x * np.float32([[1], [2], [4]]),
        "lengths": np.int64([3, 2]),
    }
    expected = [np.float32([[7], [3]]), -np.float32([[[4], [6], [7]], [[2], [3], [0]]])]
    check(scan("directions=[0,1],", 8, "lengths, s, x, z"), inputs, expected)


def test_scanned_inputs_must_be_equally_long():
    with pytest.raises(ferrule.Error, match="lengths 2 and 4"):
        ferrule.Session(scan("")).run(
            {"s": random(3), "x": random(2, 3), "z": random(4, 3), "lengths": np.int64([])}
        )


@pytest.mark.parametrize(
    ("name", "dtype"), [("int4", ml_dtypes.int4), ("string", object), ("double", np.float64)]
)
def test_any_type_is_cut_and_joined(name, dtype):
    x = np.arange(-7, 8).reshape(3, 5)
    x = x.astype(str).astype(object) if dtype is object else x.astype(dtype)
    data = model(
        f"""g ({name}[3,5] x) => ({name}[] y) {{
            y = Scan<num_scan_inputs=1, scan_input_axes=[1], body = b ({name}[] a) => ({name}[] a) {{}}>(x)
        }}""",
        opset=25,
    )
    check(data, {"x": x}, [x.T])


@pytest.mark.parametrize(
    ("node", "position"),
    [
        ("SequenceAt(s, p)", 2),
        ("SequenceAt(s, p)", -3),
        ("SequenceErase(s, p)", 2),
        ("SequenceInsert(s, x, p)", 3),
    ],
)
def test_a_position_out_of_range_is_an_error(node, position):
    data = model(f"g (float[1] x, int64 p) => (y) {{ s = SequenceConstruct(x, x) y = {node} }}")
    with pytest.raises(ferrule.Error, match=f"position {position} is out of range for a sequence of 2"):
        ferrule.Session(data).run({"x": random(1), "p": np.array(position)})


@pytest.mark.parametrize("split", [0, -1, [2, 2], [6, -1], [2**63 - 1, 2**63 - 1, 7], [[5]]])
def test_a_bad_split_is_an_error(split):
    data = model("g (float[5] x, int64[] split) => (seq(float[]) y) { y = SplitToSequence(x, split) }")
    with pytest.raises(ferrule.Error, match=r"split (is|must)"):
        ferrule.Session(data).run({"x": random(5), "split": np.array(split)})


def test_results_share_no_memory_with_inputs_or_each_other():
    data = model(
        """g (seq(float[]) s) => (float[] a, float[] b, seq(float[]) t) <int64 zero = {0}> {
            a = SequenceAt(s, zero) t = SequenceInsert(s, a) b = SequenceAt(t, zero)
        }"""
    )
    item = random(4)
    results = ferrule.Session(data).run({"s": [item]})
    arrays = [item, results["a"], results["b"], *results["t"]]
    assert all(np.array_equal(array, item) for array in arrays)
    assert len({array.ctypes.data for array in arrays}) == 5


@pytest.mark.parametrize("kind", ["float[2]", "seq(float[2])"])
def test_an_empty_optional(kind):
    nodes = f"o = Optional<type: type_proto = {kind}>() has = OptionalHasElement(o)"
    assert ferrule.Session(model(f"g () => (has, optional({kind}) o) {{ {nodes} }}")).run({}) == {
        "has": False,
        "o": None,
    }
    with pytest.raises(ferrule.Error, match="the optional is empty"):
        ferrule.Session(model(f"g () => (y) {{ {nodes} y = OptionalGetElement(o) }}")).run({})


def test_a_tensor_operator_refuses_a_sequence():
    with pytest.raises(ferrule.Error, match=r"sequence<float32\[2\]>.*only tensors"):
        ferrule.Session(model("g (seq(float[2]) s) => (y) { y = Relu(s) }"))


@pytest.mark.parametrize(
    "node",
    [
        "v = If(c) <then_branch = t () => (a) { a = Identity() }, "
        "else_branch = e () => (b) { b = Identity() }>",
        'v = Loop("", c) <body = l (int64 i, bool d) => (bool d, a) { a = Identity() }>',
    ],
)
def test_a_subgraph_that_leaves_a_result_without_a_type_is_refused(node):
    with pytest.raises(ferrule.Error, match="Identity"):
        ferrule.Session(model(f"g (bool c) => (y) {{ {node} y = Relu(v) }}"))


@pytest.mark.parametrize(
    ("split", "given", "shape"),
    [("one", 1, (6,)), ("given", 1, (6,)), ("given", 2, (2, 3)), ("ones", 1, (2, 3))],
)
def test_pytorchs_unbind_drops_the_axis(split, given, shape):
    data = model(
        f"""g (float[2,3] x, int64 given) => (y) <int64 one = {{1}}, int64[2] ones = {{1, 1}}> {{
            parts = SplitToSequence<keepdims=0>(x, {split}) y = ConcatFromSequence<axis=0>(parts)
        }}"""
    )
    check(data, {"x": random(2, 3), "given": np.array(given)}, [random(2, 3).reshape(shape)])
