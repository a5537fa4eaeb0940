"""How Python objects become inputs, and outputs become Python objects."""

import collections
import gc
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

import ferrule
from graphs import assert_same, model, random

X = random(2, 3)
NUMBER_TYPES = [name.lower() for name, number in onnx.TensorProto.DataType.items() if number not in (0, 8)]


def identity(declared):
    return ferrule.Session(model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}", opset=25))


def through(declared, value):
    return identity(declared).run({"x": value})["y"]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def misaligned(array):
    return np.frombuffer(bytearray(1) + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class Foreign:
    """A tensor of another library, which is seen only through DLPack."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


LAYOUTS = {
    "transposed": lambda x: x.T.copy().T,
    "sliced": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only": read_only,
    "misaligned": misaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "memoryview": memoryview,
    "dlpack": Foreign,
    "dlpack, transposed": lambda x: Foreign(x.T.copy().T),
    "dlpack, read-only": lambda x: Foreign(read_only(x)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_equals_its_contiguous_copy(layout):
    session = ferrule.Session(model("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }"))
    assert_same(session.run({"x": LAYOUTS[layout](X)})["y"], -X, 0)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_contiguous_input_is_read_in_place(wrap):
    graph = "g (float[2,3] x) => (float[4,3] y) { a = Softmax(x) y = Concat<axis = 0>(a, x) }"
    session = ferrule.Session(model(graph), optimize=False)
    x = X.copy()
    y = session.run({"x": wrap(x)}, on_step=lambda _: x.fill(7))["y"]
    assert_same(y[2:], np.full_like(X, 7))


@pytest.mark.parametrize("name", NUMBER_TYPES)
def test_every_type_crosses_as_onnx_stores_it(name):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper()))
    x = np.array([1, 2, 3, 1, -1, -2, 1]).astype(dtype)
    graph = f"g ({name}[7] x) => ({name}[7] y, {name}[7] z) {{ y = Identity(x) z = Identity(w) }}"
    session = ferrule.Session(model(graph, {"w": x}, opset=25))
    assert session.info.inputs[0].dtype == dtype
    for output in session.run({"x": x}).values():
        assert (output.dtype, output.tobytes()) == (x.dtype, x.tobytes())


@pytest.mark.parametrize(
    "strings",
    [
        ["", "naïve 🙂"],
        np.array(["", "naïve 🙂"]),
        np.array(["", "naïve 🙂"], ">U9"),
        np.array(["", "naïve 🙂"], object),
        np.array(["", "naïve 🙂"], np.dtypes.StringDType()),
        np.array([b"", "naïve 🙂".encode()]),
    ],
)
def test_strings_come_back_as_objects(strings):
    y = through("string[2]", strings)
    assert (y.dtype, y.tolist()) == (object, ["", "naïve 🙂"])


def test_strings_may_be_any_bytes():
    (text,) = through("string[1]", [b"\xff\x00"])
    assert text.encode(errors="surrogateescape") == b"\xff\x00"
    assert through("string[1]", [text]).tolist() == [text]


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("float", np.float32(0.5), np.float32(0.5)),
        ("bfloat16", ml_dtypes.bfloat16(3), ml_dtypes.bfloat16(3)),
        ("float", 0.1, np.float32(0.1)),
        ("bool", True, np.True_),
        ("float[2]", [1, 0.5], np.float32([1, 0.5])),
        ("int32[1,2]", [(1, 2)], np.int32([[1, 2]])),
        ("uint64[1]", [2**64 - 1], np.uint64([2**64 - 1])),
        ("int32[n]", [], np.int32([])),
        ("float[n,3]", np.zeros((0, 3), np.float32), np.zeros((0, 3), np.float32)),
        ("float[2,3]", list(X), X),
    ],
)
def test_scalars_and_lists_become_tensors(declared, value, expected):
    assert_same(through(declared, value), expected, 0)


@pytest.mark.parametrize(
    ("declared", "value", "words"),
    [
        ("float[2,3]", X.astype(np.float64), r"float64\[2,3\].*float32\[2,3\]"),
        ("float[2,3]", list(X.astype(np.float64)), "float64"),
        ("float", np.float64(1), "float64"),
        ("int64[1]", [0.5], "float64"),
        ("int64[1]", [True], "bool"),
        ("uint8[1]", [256], "256"),
        ("int4[1]", [9], "int64"),
        ("float[2,1]", [[1], [2, 3]], "cannot be made an array"),
        ("float[1]", np.array(["2026-01-01"], "datetime64[D]"), "datetime64"),
        ("float[1]", {"a": 1}, "'dict' object"),
        ("float[1]", None, "is none"),
        ("float[]", np.zeros((1,) * 17, np.float32), "17 dimensions"),
        ("string[2]", np.array(["a", 1], object), "'int' object"),
        ("float[2,3]", Foreign(X, device=2), "Copy it to the CPU"),
        ("seq(float[2,3])", X, "sequence"),
        ("seq(float[2,3])", [X, X.astype(np.float64)], "item 1 is float64"),
        ("map(int64, float)", {"one": 1.0}, "string keys"),
    ],
)
def test_nothing_is_cast_in_silence(declared, value, words):
    with pytest.raises(ferrule.Error, match=f"input 'x'.*{words}") as raised:
        through(declared, value)
    assert raised.value.code == "invalid_argument"


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("seq(float[n])", [np.float32([1, 2]), np.float32([3])]),
        ("seq(float[n])", []),
        ("optional(float[2,3])", X),
        ("optional(float[2,3])", None),
        ("optional(seq(int64[1]))", [np.int64([4])]),
        ("map(string, float)", {"cat": 0.25, "dog": 0.75}),
        ("map(int64, string)", {7: "seven", -1: ""}),
        ("map(int64, float)", {}),
        ("seq(map(int64, float[2]))", [{1: np.float32([1, 2])}]),
    ],
)
def test_containers_follow_the_declared_type(declared, value):
    session = ferrule.Session(model(f"g ({declared} x) => ({declared} x) {{}}"))
    assert repr(session.run({"x": value})["x"]) == repr(value)


def test_info_describes_containers():
    (x,) = identity("seq(float[n])").info.inputs
    assert (x.kind, x.dtype, x.shape) == ("sequence", None, None)
    assert x.item == ferrule.ValueType(kind="tensor", dtype=np.dtype("float32"), shape=("n",), item=None)


def test_inputs_may_be_any_mapping():
    assert_same(identity("float[2,3]").run(collections.UserDict(x=X))["y"], X)


@pytest.mark.parametrize("inputs", [X, [X], {0: X}])
def test_inputs_must_have_names(inputs):
    with pytest.raises(TypeError, match="input names"):
        identity("float[2,3]").run(inputs)


def test_outputs_are_independent_and_outlive_the_session():
    graph = """g (float[2,3] x) => (float[2,3] same, float[2,3] a, float[2,3] b, float[2,3] fixed) {
        same = Identity(x) a = Neg(x) b = Identity(a) fixed = Identity(w)
    }"""
    session = ferrule.Session(model(graph, {"w": X}))
    x = X.copy()
    outputs = session.run({"x": x})
    for spoiled in [x, outputs.pop("a"), *session.run({"x": x}).values()]:
        spoiled.fill(0)
    del session
    gc.collect()
    for actual, expected in zip(outputs.values(), [X, -X, X], strict=True):
        assert_same(actual, expected, 0)


def test_runs_leak_no_references():
    session = identity("float[2,3]")
    x, y, wrong = X.copy(), X.copy(), X.astype(np.float64)

    def counts_after_runs(runs):
        for _ in range(runs):
            session.run({"x": x})
            session.run_into({"x": Foreign(x.T.T)}, {"y": y})
            with pytest.raises(ferrule.Error):
                session.run({"x": wrong})
        gc.collect()
        return [sys.getrefcount(held) for held in (x, y, wrong, x.dtype)]

    assert counts_after_runs(1) == counts_after_runs(20)
