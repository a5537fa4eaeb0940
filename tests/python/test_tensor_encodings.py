"""Every way in which a model can state a constant."""

import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ferrule
from graphs import assert_same, check, model
from wire import field, header, key, varint

NUMERIC_TYPES = sorted(set(TensorProto.DataType.keys()) - {"UNDEFINED", "STRING"})
NARROW_BITS = {"bool": 1, "int2": 2, "int4": 4, "float4": 4, "float6": 6}


def returning(tensor, number=5):
    """A model whose output is the initializer `w`. Protobuf merges the graph's second part into its first."""
    graph = helper.make_graph([], "g", [], [onnx.ValueInfoProto(name="w")])
    encoded = tensor if isinstance(tensor, bytes) else tensor.SerializeToString()
    return helper.make_model(graph).SerializeToString() + field(7, field(number, encoded))


def value_of(data):
    return ferrule.Session(data).run({})["w"]


def sparse(values, indices, dims):
    tensor = helper.make_sparse_tensor(
        numpy_helper.from_array(np.asarray(values), "w"), numpy_helper.from_array(np.asarray(indices)), dims
    )
    return returning(tensor, number=15)


def samples(data_type, shape):
    """Elements with unrelated bits, none of them a NaN, whose bits a conversion need not keep."""
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    bits = NARROW_BITS.get(dtype.name.removeprefix("u").split("_")[0], 8)
    raw = np.random.default_rng(data_type).integers(0, 2**bits, 64 * dtype.itemsize, np.uint8).view(dtype)
    with np.errstate(invalid="ignore"):
        return raw[np.isfinite(raw)][: np.prod(shape, dtype=int)].reshape(shape)


@pytest.mark.parametrize("name", NUMERIC_TYPES)
@pytest.mark.parametrize("shape", [(), (3, 5), (2, 0)], ids=str)
def test_every_type_in_raw_and_typed_fields(name, shape):
    data_type = TensorProto.DataType.Value(name)
    values = samples(data_type, shape)
    for tensor in (numpy_helper.from_array(values, "w"), helper.make_tensor("w", data_type, shape, values)):
        actual, expected = value_of(returning(tensor)), numpy_helper.to_array(tensor)
        assert (actual.dtype, actual.shape, actual.tobytes()) == (values.dtype, shape, expected.tobytes())


def fixed(number, wire_type, layout, *values):
    return b"".join(key(number, wire_type) + struct.pack(layout, value) for value in values)


@pytest.mark.parametrize(
    ("data_type", "fields", "expected"),
    [
        (TensorProto.FLOAT, fixed(4, 5, "<f", 1.5, -2, 3), np.float32([1.5, -2, 3])),
        (TensorProto.FLOAT, field(4, struct.pack("<2f", 1, 2)) + fixed(4, 5, "<f", 3), np.float32([1, 2, 3])),
        (TensorProto.DOUBLE, fixed(10, 1, "<d", 0.1, 2, 3), np.float64([0.1, 2, 3])),
        (TensorProto.INT8, field(5, -128) + field(5, varint(-1) + varint(127)), np.int8([-128, -1, 127])),
        (TensorProto.INT64, field(7, -(2**63)) + field(7, 0) + field(7, 5), np.int64([-(2**63), 0, 5])),
        (TensorProto.INT64, field(9, b"") + field(7, b"\1\2\3"), np.int64([1, 2, 3])),
        (TensorProto.BOOL, field(5, 256) + field(5, 0) + field(5, -1), np.bool_([1, 0, 1])),
        (TensorProto.BOOL, field(9, b"\xff\0\2"), np.bool_([1, 0, 1])),
    ],
    ids=["floats", "mixed floats", "doubles", "mixed int8", "int64", "empty raw", "bool", "raw bool"],
)
def test_fields_that_are_unpacked_split_or_before_the_type(data_type, fields, expected):
    actual = value_of(returning(fields + field(8, b"w") + field(2, data_type) + field(1, varint(3))))
    assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())


def test_strings():
    words = np.array([["", "naïve"], ["a\0b", "日本語"]], object)
    tensor = TensorProto(name="w", data_type=TensorProto.STRING, dims=[2, 2])
    tensor.string_data.extend(word.encode() for word in words.flat)
    assert_same(value_of(returning(tensor)), words)


INT4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
FLOAT6 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT6E2M3)


@pytest.mark.parametrize(
    ("values", "indices", "expected"),
    [
        (np.float32([1, 2]), [1, 5], [[0, 1, 0], [0, 0, 2]]),
        (np.int64([1, 2]), [[0, 1], [1, 2]], [[0, 1, 0], [0, 0, 2]]),
        (np.float16([]), np.int64([]), [[0, 0, 0], [0, 0, 0]]),
        (np.array([-1, 7, 3], INT4), [0, 1, 4], [[-1, 7, 0], [0, 3, 0]]),
        (np.array([-1.5, 7.5], FLOAT6), [1, 2], [[0, -1.5, 7.5], [0, 0, 0]]),
        (np.array(["a"], object), [4], [["", "", ""], ["", "a", ""]]),
    ],
    ids=["positions", "coordinates", "no values", "int4", "float6", "strings"],
)
def test_sparse_initializers(values, indices, expected):
    actual = value_of(sparse(values, indices, [2, 3]))
    assert (actual.dtype, actual.tolist()) == (values.dtype, expected)


SPARSE = helper.make_sparse_tensor(
    numpy_helper.from_array(np.float32([4])), numpy_helper.from_array(np.int64([1])), [3]
)


@pytest.mark.parametrize(
    ("attribute", "value", "expected"),
    [
        ("value", numpy_helper.from_array(np.int16([[1, 2]])), np.int16([[1, 2]])),
        ("sparse_value", SPARSE, np.float32([0, 4, 0])),
        ("value_float", 1.5, np.float32(1.5)),
        ("value_floats", [1.5, 2.0], np.float32([1.5, 2])),
        ("value_int", -3, np.int64(-3)),
        ("value_ints", [2**40, 0], np.int64([2**40, 0])),
        ("value_string", "one", np.array("one", object)),
        ("value_strings", ["a", "b"], np.array(["a", "b"], object)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_constant_nodes(attribute, value, expected):
    node = helper.make_node("Constant", [], ["w"], **{attribute: value})
    assert check(returning(node, number=1), {}, [expected]).placement == []


def tensor_of(data_type, dims, **fields):
    return returning(TensorProto(name="w", data_type=data_type, dims=dims, **fields))


REFUSALS = {
    "short raw data": (tensor_of(1, [2], raw_data=bytes(7)), "invalid_model", "takes 8 bytes, but it has 7"),
    "long raw data": (tensor_of(1, [2], raw_data=bytes(12)), "invalid_model", "takes 8 bytes, but it has 12"),
    "wrong field": (tensor_of(7, [1], int32_data=[1]), "invalid_model", "takes 1 values, but it has 0"),
    "few strings": (tensor_of(8, [2**40], string_data=[b"a"]), "invalid_model", "string_data, but it has 1"),
    "huge and empty": (tensor_of(6, [2**50]), "invalid_model", "but it has 0"),
    "negative size": (tensor_of(1, [-1]), "invalid_model", "impossible shape"),
    "size wraps to zero": (tensor_of(1, [2**32, 2**32]), "invalid_model", "impossible shape"),
    "high rank": (tensor_of(1, [1] * 17, float_data=[1]), "unsupported", "17 dimensions"),
    "no type": (tensor_of(0, []), "invalid_model", "no element type"),
    "future type": (tensor_of(99, []), "unsupported", "element type 99"),
    "segment": (tensor_of(1, [0], segment={"begin": 0, "end": 1}), "unsupported", "segments"),
    "position": (sparse([1], [6], [2, 3]), "invalid_model", "index 6"),
    "coordinate": (sparse([1], [[0, 3]], [2, 3]), "invalid_model", "index 3"),
    "negative index": (sparse([1], [-1], [2, 3]), "invalid_model", "index -1"),
    "few indices": (sparse([1, 2], [0], [2, 3]), "invalid_model", r"must be int64\[2\]"),
    "huge when dense": (sparse([1], [0], [2**40]), "unsupported", "more than 2 GiB"),
}


@pytest.mark.parametrize(("data", "code", "message"), REFUSALS.values(), ids=REFUSALS)
def test_bad_tensors_are_refused_by_name(data, code, message):
    with pytest.raises(ferrule.Error, match=message) as caught:
        ferrule.Session(data)
    assert caught.value.code == code
    assert "'w'" in str(caught.value)


@pytest.mark.parametrize("size", [2**31 + 8, 2**32 + 8])
def test_one_file_beyond_the_limits_of_protobuf(tmp_path, size):
    """The graph, a tensor and its data each have a length above 31 or 32 bits, and the rest follows them."""
    tensor = field(1, size) + field(2, TensorProto.UINT8) + field(8, b"big") + header(9, size)
    graph = header(5, len(tensor) + size) + tensor
    rest = model(
        "g (float[2] x) => (float[2] y, int64[1] n) { y = Add(x, w) n = Shape(big) }",
        {"w": np.float32([1, 2])},
    )
    with (tmp_path / "model.onnx").open("wb") as file:
        file.write(header(7, len(graph) + size) + graph)
        file.seek(size, 1)
        file.write(rest)
    outputs = ferrule.Session(tmp_path / "model.onnx").run({"x": np.float32([10, 20])})
    assert [value.tolist() for value in outputs.values()] == [[11, 22], [size]]
