"""ONNX Runtime's Python API. Every test runs on the real package and on ferrule.ort."""

import importlib
import json
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from graphs import assert_same, model, random

CPU = "CPUExecutionProvider"
X, W = random(2, 3), random(3)
AFFINE = model(
    "g (float[batch,3] x) => (float[batch,3] y, int64[2] size) { y = Mul(x, w) size = Shape(x) }", {"w": W}
)
ENDLESS = model("""g (float x) => (float y) {
    yes = Constant<value = bool {1}>()
    y = Loop("", yes, x) <body = b (int64 i, bool go, float a) => (bool on, float b) {
        on = Identity(go) b = Neg(a)
    }>
}""")
OPTIONAL = model("g (optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }")


def with_domain(graph, domain):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18, "{domain}": 1]> {graph}'
    ).SerializeToString()


ZIP_MAP = with_domain(
    """g (float[n,2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x)
    }""",
    "ai.onnx.ml",
)


@pytest.fixture(params=["onnxruntime", "ferrule.ort"])
def ort(request):
    return importlib.import_module(request.param)


@pytest.fixture
def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


@pytest.fixture
def session(ort):
    return ort.InferenceSession(AFFINE)


def described(values):
    return [(value.name, value.type, value.shape) for value in values]


def test_the_module_describes_itself(ort):
    major, minor, patch = ort.__version__.split(".")
    assert (major, int(minor) >= 24, patch.isdigit()) == ("1", True, True)
    assert ort.get_device() == "CPU"
    assert ort.get_available_providers()[-1] == ort.get_all_providers()[-1] == CPU
    assert set(ort.get_available_providers()) <= set(ort.get_all_providers())
    for name in ("CUDA", "Tensorrt", "CoreML", "Dml", "OpenVINO", "MIGraphX", "QNN", "WebGpu"):
        assert f"{name}ExecutionProvider" in ort.get_all_providers()
    assert ort.disable_telemetry_events() is None
    with pytest.raises(RuntimeError):
        ort.set_default_logger_severity(5)


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_a_model_is_a_path_or_bytes(ort, tmp_path, form):
    (path := tmp_path / "model.onnx").write_bytes(AFFINE)
    session = ort.InferenceSession(form(path))
    assert session._model_path == (None if form is Path.read_bytes else str(path))
    assert_same(session.run(["y"], {"x": X})[0], X * W)


def test_a_session_can_be_subclassed(ort):
    class Doubling(ort.InferenceSession):
        def __init__(self):
            super().__init__(AFFINE, sess_options=None, providers=[CPU], a_keyword_of_its_own=1)
            self.factor = 2

        def run(self, x):
            return self.factor * super().run(["y"], {"x": x})[0]

    assert_same(Doubling().run(X), 2 * X * W)


@pytest.mark.parametrize(
    ("names", "order"),
    [(None, [0, 1]), ([], [0, 1]), (("size", "y"), [1, 0]), (["y", "size", "y"], [0, 1, 0])],
)
def test_run_returns_a_list_of_writable_arrays(session, names, order):
    results = session.run(output_names=names, input_feed={"x": X})
    assert type(results) is list
    for result, index in zip(results, order, strict=True):
        assert type(result) is np.ndarray
        assert result.flags.writeable
        assert_same(result, [X * W, np.array([2, 3])][index])


@pytest.mark.parametrize(
    "x",
    [X.tolist(), list(X.astype(np.float64)), np.asfortranarray(X)],
    ids=["lists", "float64 rows", "strided"],
)
def test_an_input_need_not_be_a_plain_array(session, x):
    assert_same(session.run(["y"], {"x": x})[0], X * W)


@pytest.mark.parametrize(
    ("declared", "text", "shape"),
    [
        ("float[batch,3,?]", "tensor(float)", ["batch", 3, None]),
        ("double", "tensor(double)", []),
        ("float16[]", "tensor(float16)", []),
        ("bfloat16[0]", "tensor(bfloat16)", [0]),
        ("string[n]", "tensor(string)", ["n"]),
        ("bool[1]", "tensor(bool)", [1]),
        ("uint8[1]", "tensor(uint8)", [1]),
        ("float8e4m3fn[1]", "tensor(float8e4m3fn)", [1]),
        ("seq(int64[2])", "seq(tensor(int64))", []),
        ("optional(float[n])", "optional(tensor(float))", ["n"]),
    ],
)
def test_types_and_shapes(ort, declared, text, shape):
    session = ort.InferenceSession(
        model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}", opset=21)
    )
    assert described(session.get_inputs()) == [("x", text, shape)]
    assert described(session.get_outputs()) == [("y", text, shape)]
    assert str(session.get_inputs()[0]) == f"NodeArg(name='x', type='{text}', shape={shape})"


def test_an_outputs_open_sizes_are_inferred(ort):
    session = ort.InferenceSession(model("g (float[n,3] x) => (float[?,?] y) { y = Transpose(x) }"))
    assert session.get_outputs()[0].shape == [3, "n"]


def test_strings_sequences_and_maps(ort):
    split = ort.InferenceSession(model("g (string[2] x) => (seq(string[1]) y) { y = SplitToSequence(x) }"))
    for x in (["é", "b"], np.array(["é", "b"]), np.array(["é", "b"], object)):
        (items,) = split.run(None, {"x": x})
        assert type(items) is list
        assert [(item.dtype, item.tolist()) for item in items] == [(object, ["é"]), (object, ["b"])]
    zipped = ort.InferenceSession(ZIP_MAP)
    assert zipped.get_outputs()[0].type == "seq(map(string,tensor(float)))"
    assert zipped.run(None, {"x": np.array([[0.25, 0.75]], np.float32)}) == [[{"a": 0.25, "b": 0.75}]]


def test_an_optional_input_may_be_left_out(ort):
    session = ort.InferenceSession(OPTIONAL)
    assert [session.run(None, feed)[0] for feed in ({}, {"x": None}, {"x": random(2)})] == [
        False,
        False,
        True,
    ]


def test_an_initializer_that_is_an_input_can_be_overridden(ort):
    session = ort.InferenceSession(
        model("g (float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", {"w": W})
    )
    assert described(session.get_inputs()) == [("x", "tensor(float)", [3])]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [3])]
    assert_same(session.run(None, {"x": W})[0], 2 * W)
    assert_same(session.run(None, {"x": W, "w": -W})[0], 0 * W)


def test_metadata(ort):
    proto = onnx.load_from_string(AFFINE)
    proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "maker", "org", "about", 7
    proto.graph.doc_string = "inner"
    onnx.helper.set_model_props(proto, {"labels": "a\nß"})
    meta = ort.InferenceSession(proto.SerializeToString()).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.description, meta.version) == ("maker", "org", "about", 7)
    assert (meta.graph_name, meta.graph_description, meta.custom_metadata_map) == (
        "g",
        "inner",
        {"labels": "a\nß"},
    )


@pytest.mark.parametrize(
    ("data", "name", "status"),
    [
        (b"", "InvalidArgument", "2 : INVALID_ARGUMENT"),
        (b"this is no model", "InvalidProtobuf", "7 : INVALID_PROTOBUF"),
        (AFFINE[:-9], "InvalidProtobuf", "7 : INVALID_PROTOBUF"),
        ("absent.onnx", "NoSuchFile", "3 : NO_SUCHFILE"),
        (".", "InvalidProtobuf", "7 : INVALID_PROTOBUF"),
        (model("g (float[1] x) => (float[1] y) { y = Frobnicate(x) }"), "InvalidGraph", "10 : INVALID_GRAPH"),
        (model("g (float[1] x) => (float[1] y) { y = Add(x) }"), "InvalidGraph", "10 : INVALID_GRAPH"),
        (with_domain("g (float[1] x) => (float[1] y) { y = mine.Op(x) }", "mine"), "Fail", "1 : FAIL"),
    ],
    ids=["empty", "text", "cut off", "absent", "folder", "operator", "arity", "domain"],
)
def test_errors_of_loading(ort, errors, data, name, status):
    with pytest.raises(getattr(errors, name), match=rf"^\[ONNXRuntimeError\] : {status} : ") as raised:
        ort.InferenceSession(data)
    assert raised.type.__bases__ == (Exception,)


@pytest.mark.parametrize(
    ("names", "feed"),
    [
        (None, {"x": X.astype(np.float64)}),
        (None, {"x": X[0]}),
        (None, {"x": X[:, :2]}),
        (None, {"x": X, "z": X}),
        (["z"], {"x": X}),
    ],
    ids=["type", "rank", "size", "input", "output"],
)
def test_a_wrong_run_is_an_invalid_argument(session, errors, names, feed):
    with pytest.raises(errors.InvalidArgument):
        session.run(names, feed)
    assert_same(session.run(None, {"x": X})[0], X * W)


def test_wrong_calls(ort, session):
    with pytest.raises(
        ValueError, match=r"Required inputs \(\['x'\]\) are missing from input feed \(\['z'\]\)"
    ):
        session.run(None, {"z": X})
    with pytest.raises(TypeError):
        session.run("y", {"x": X})
    with pytest.raises(TypeError):
        ort.InferenceSession(7)
    with pytest.raises(ValueError, match="provider_options"):
        ort.InferenceSession(AFFINE, providers=[CPU], provider_options=[{}, {}], enable_fallback=False)


@pytest.mark.parametrize("arguments", [(), ([CPU],), ([(CPU, {})],), ([CPU], [{}])])
def test_the_cpu_provider(ort, arguments):
    session = ort.InferenceSession(AFFINE, None, *arguments)
    assert session.get_providers() == session._providers == [CPU]
    assert session.get_provider_options() == session._provider_options == {CPU: {}}
    session.disable_fallback()
    session.set_providers(*arguments)
    assert_same(session.run(None, {"x": X})[0], X * W)


def test_all_the_available_providers_may_be_passed_back(ort, recwarn):
    available = ort.get_available_providers()
    assert ort.InferenceSession(AFFINE, providers=available).get_providers() == available
    assert not recwarn


@pytest.mark.parametrize(
    "provider", ["CUDAExecutionProvider", ("TensorrtExecutionProvider", {"trt_fp16_enable": True})]
)
def test_a_provider_that_is_not_here_is_warned_of(ort, provider):
    with pytest.warns(UserWarning, match="is not in available provider names"):
        session = ort.InferenceSession(AFFINE, providers=[provider])
    assert session.get_providers() == [CPU]


def test_session_options(ort):
    options = ort.SessionOptions()
    assert (options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level) == (
        0,
        0,
        -1,
    )
    assert options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    assert options.execution_mode == ort.ExecutionMode.ORT_SEQUENTIAL
    assert (options.enable_cpu_mem_arena, options.enable_mem_pattern, options.enable_profiling) == (
        True,
        True,
        False,
    )
    assert [int(level) for level in ort.GraphOptimizationLevel.__members__.values()] == [0, 1, 2, 3, 99]
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(TypeError):
        options.intra_op_num_threads = "1"
    with pytest.raises(RuntimeError):
        options.get_session_config_entry("absent")

    options.intra_op_num_threads, options.inter_op_num_threads = 2, -1
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    options.add_session_config_entry("mine", "value")
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("unused", 5)
    session = ort.InferenceSession(AFFINE, options)
    assert session.get_inputs()[0].shape == [2, 3]
    assert session.get_session_options().intra_op_num_threads == 2
    assert session.get_session_options().get_session_config_entry("mine") == "value"
    assert_same(session.run(None, {"x": X})[0], X * W)


def test_the_optimized_model_replaces_its_file(ort, tmp_path):
    (path := tmp_path / "optimized.onnx").write_text("an older one")
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(
        model("g (float[2,3] x) => (float[2,3] y) { v = Neg(w) y = Mul(x, v) }", {"w": W}), options
    )
    assert [node.op_type for node in onnx.load(path).graph.node] == ["Mul"]
    assert list(tmp_path.iterdir()) == [path]
    assert_same(ort.InferenceSession(path).run(None, {"x": X})[0], -X * W)


def test_profiling(ort, session, tmp_path):
    assert session.end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "mine")
    session = ort.InferenceSession(AFFINE, options)
    session.run(None, {"x": X})
    path = session.end_profiling()
    assert path.startswith(str(tmp_path / "mine"))
    assert "Mul" in json.dumps(json.loads(Path(path).read_text()))
    assert session.end_profiling() == ""


def test_terminate_stops_a_run_and_can_be_taken_back(ort, errors, session):
    options = ort.RunOptions()
    assert options.terminate is False
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Fail):
        ort.InferenceSession(ENDLESS).run(None, {"x": random()}, options)
    assert options.terminate is True
    options.terminate = False
    assert_same(session.run(None, {"x": X}, options)[0], X * W)


def test_run_async(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(AFFINE, options)
    calls = queue.Queue()
    assert session.run_async(["y"], {"x": X}, lambda *arguments: calls.put(arguments), "mine") is None
    (y,), user_data, error = calls.get(timeout=60)
    assert (user_data, error) == ("mine", "")
    assert_same(y, X * W)
    session.run_async(["y"], {"x": W}, lambda *arguments: calls.put(arguments), None)
    results, _, error = calls.get(timeout=60)
    assert (results, "x" in error) == ([], True)


def test_an_ort_value_shares_its_arrays_memory(ort, session):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type(), value.device_name()) == (
        [2, 3],
        "tensor(float)",
        1,
        "cpu",
    )
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (x.ctypes.data, 24)
    assert (value.is_tensor(), value.has_value(), value.is_sparse_tensor(), value.is_tensor_sequence()) == (
        True,
        True,
        False,
        False,
    )
    value.update_inplace(-X)
    assert_same(x, -X)
    assert_same(session.run(["y"], {"x": value})[0], -X * W)
    y, size = session.run_with_ort_values(None, {"x": value})
    assert isinstance(y, ort.OrtValue)
    assert_same(y.numpy(), -X * W)
    assert size.data_type() == "tensor(int64)"
    assert ort.OrtValue.ortvalue_from_shape_and_type([4], onnx.TensorProto.INT32).numpy().dtype == np.int32
    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.zeros(2, np.uint16), onnx.TensorProto.BFLOAT16)
    assert bits.data_type() == "tensor(bfloat16)"


@pytest.mark.parametrize("element_type", [np.float32, onnx.TensorProto.FLOAT])
def test_a_binding_with_raw_pointers(ort, session, element_type):
    x, y = X.copy(), np.zeros_like(X)
    binding = ort.IOBinding(session)
    binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, element_type, y.shape, y.ctypes.data)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_same(y, X * W)
    x *= 2
    binding.bind_output("size")
    session.run_with_iobinding(binding, ort.RunOptions())
    assert_same(y, 2 * X * W)
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data
    copy, size = binding.copy_outputs_to_cpu()
    assert_same(copy, y)
    assert size.tolist() == [2, 3]


def test_a_binding_with_arrays_and_values(ort, session):
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError):
        binding.bind_cpu_input("z", X)
    binding.bind_output("y", "cpu")
    session.run_with_iobinding(binding)
    (y,) = binding.get_outputs()

    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", y)
    binding.bind_ortvalue_output("y", target := ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32))
    session.run_with_iobinding(binding)
    assert_same(target.numpy(), X * W * W)

    binding.bind_cpu_input("x", X[:1])
    with pytest.raises(RuntimeError, match="Error in execution"):
        session.run_with_iobinding(binding)
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)


def test_one_element_serves_as_a_scalar(ort):
    session = ort.InferenceSession(model("g (int64 rate) => (int64 y) { y = Neg(rate) }"))
    assert session.run(None, {"rate": np.array([7])})[0].item() == -7
    binding = session.io_binding()
    binding.bind_cpu_input("rate", np.array([8]))
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].item() == -8


@pytest.mark.filterwarnings("ignore:.*Falling back")
@pytest.mark.parametrize(
    "arguments",
    [
        {"providers": "CPUExecutionProvider"},
        {"providers": ["CPUExecutionProvider"], "provider_options": []},
        {"providers": ["CPUExecutionProvider"], "provider_options": [{}, {}]},
        {"providers": [("CPUExecutionProvider", {"device_id": 1})]},
    ],
)
def test_loose_provider_arguments_end_on_the_cpu(ort, arguments):
    session = ort.InferenceSession(model("g (float x) => (float y) { y = Neg(x) }"), **arguments)
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_outputs_are_named_by_any_iterable_and_may_repeat(ort):
    session = ort.InferenceSession(model("g (float[1] x) => (float[1] y, float[1] y) { y = Neg(x) }"))
    feed = {"x": np.ones(1, np.float32)}
    assert np.array_equal(session.run(None, feed), [[-1], [-1]])
    assert np.array_equal(session.run({"y": None}.keys(), feed), [[-1]])


def test_rebinding_one_output_keeps_the_others(ort, session):
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    binding.bind_output("size")
    session.run_with_iobinding(binding)
    binding.bind_output("size")
    assert_same(binding.get_outputs()[0].numpy(), X * W)


def test_subclasses_keep_attributes_of_their_own(ort):
    class Options(ort.SessionOptions):
        pass

    (options := Options()).note = "mine"
    session = ort.InferenceSession(model("g (float x) => (float y) { y = Neg(x) }"), options)
    session._providers = ["CPUExecutionProvider"]
    assert (options.note, session.get_inputs().index(session.get_inputs()[0])) == ("mine", 0)
