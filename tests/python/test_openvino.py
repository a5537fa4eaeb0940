"""The OpenVINO provider, against the CPU's."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest

import ferrule
from bench import models
from graphs import assert_same, model, op_types, random

REQUIRED = ferrule.Require("openvino")
BOTH = ferrule.Auto(["openvino", "cpu"])
LAYER = model(
    "g (float[n,64] x) => (float[n,64] y) { a = MatMul(x, w) b = Relu(a) y = Add(b, x) }",
    {"w": random(64, 64)},
)


def run_cpu(source, inputs):
    return ferrule.Session(source, providers=ferrule.Require("cpu")).run(inputs)


def check(session, source, inputs, tolerance=1e-5):
    actual, expected = session.run(inputs), run_cpu(source, inputs)
    for name, value in expected.items():
        assert_same(actual[name], value, tolerance)
    assert session.fallback_events == []


def providers_of(session):
    return [(node.op_type, node.provider) for node in session.placement]


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[0, -2:] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def test_minilm_is_one_region():
    path = models.fetch(["minilm_real"])["minilm_real"]
    session = ferrule.Session(path, providers=REQUIRED)
    assert [(step.op_type, step.provider, step.device) for step in session.steps] == [
        ("Region", "openvino", "openvino:0")
    ]
    for batch, length in [(1, 16), (3, 7)]:
        check(session, path, tokens(batch, length))


def test_a_convolutional_network_whole_and_split():
    path = models.fetch(["ocr_orient"])["ocr_orient"]
    inputs = {"x": random(2, 3, 48, 192)}
    whole = ferrule.Session(path, providers=REQUIRED)
    assert op_types(whole) == ["Region"]
    check(whole, path, inputs)
    split = ferrule.Session(path, providers=BOTH, placement=ferrule.Manual({"Conv": "openvino"}))
    assert all((op_type == "Conv") == (provider == "openvino") for op_type, provider in providers_of(split))
    assert op_types(split).count("Region") > 10
    check(split, path, inputs)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("overrides", [{}, {"n": 3}])
def test_results_do_not_change_with_later_runs(optimize, overrides):
    session = ferrule.Session(LAYER, providers=REQUIRED, optimize=optimize, dimension_overrides=overrides)
    assert op_types(session) == ["Region"]
    inputs = {"x": random(3, 64)}
    first = session.run(inputs)["y"]
    check(session, LAYER, {"x": random(3, 64, seed=1)})
    assert_same(first, run_cpu(LAYER, inputs)["y"])
    np.testing.assert_array_equal(inputs["x"], random(3, 64))


def test_an_empty_batch():
    check(ferrule.Session(LAYER, providers=REQUIRED), LAYER, {"x": random(0, 64)})


def test_prepared_runs():
    fixed = ferrule.Session(LAYER, providers=REQUIRED, dimension_overrides={"n": 2}).prepare()
    fixed.inputs["x"][...] = random(2, 64)
    fixed.run()
    assert_same(fixed.outputs["y"], run_cpu(LAYER, {"x": random(2, 64)})["y"])


def test_concurrent_callers():
    session = ferrule.Session(LAYER, providers=REQUIRED)
    batches = [{"x": random(1 + seed % 5, 64, seed=seed)} for seed in range(64)]
    with ThreadPoolExecutor(4) as pool:
        for inputs, outputs in zip(batches, pool.map(session.run, batches), strict=True):
            x = inputs["x"]
            assert_same(outputs["y"], np.maximum(x @ random(64, 64), 0) + x)


def test_the_file_may_change_under_a_session(tmp_path):
    path = tmp_path / "layer.onnx"
    path.write_bytes(LAYER)
    session = ferrule.Session(path, providers=REQUIRED)
    path.write_bytes(bytes(len(LAYER)))
    check(session, LAYER, {"x": random(2, 64)})


def test_unread_inputs_and_outputs_that_are_inputs():
    data = model(
        "g (float[2] x, int32[2] like) => (int32[2] y, float[2] z) { y = CastLike(x, like) z = Identity(x) }"
    )
    session = ferrule.Session(data, providers=REQUIRED, optimize=False)
    check(session, data, {"x": np.float32([2, -3]), "like": np.int32([0, 0])})


@pytest.mark.parametrize("size", ["2", "n"])
def test_results_that_openvino_does_not_compute(size):
    data = model(
        f"g (float[{size}] x) => (float[?] a, float[?] b, float[?] c) {{ a = Sum(x) b = Neg(x) c = Max(b) }}"
    )
    session = ferrule.Session(data, providers=REQUIRED, optimize=False)
    for seed in range(2):
        check(session, data, {"x": random(2, seed=seed)})


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("Pad(x, crop)", "Pad with pads that may be negative"),
        ('Resize<mode = "linear", antialias = 1>(x, , half)', "Resize with antialias"),
        (
            "AveragePool<kernel_shape = [3, 3], ceil_mode = 1, count_include_pad = 1>(x)",
            "AveragePool with ceil_mode",
        ),
    ],
)
def test_what_it_would_miscompute_goes_to_the_cpu(node, reason):
    weights = {"crop": np.int64([0, 0, -1, 0, 0, 0, 0, 1]), "half": np.float32([1, 1, 0.5, 0.5])}
    data = model(f"g (float[1,1,4,4] x) => (float[?,?,?,?] y) {{ y = {node} }}", weights)
    session = ferrule.Session(data, providers=BOTH)
    assert session.placement[0].declined["openvino"].startswith(f"it miscomputes {reason}")


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4])
def test_quantized_weights_leave_the_activations_in_float32(dtype):
    weights = {"q": random(64, 64).astype(np.int8).astype(dtype), "s": np.float32(0.1)}
    text = "g (float[n,64] x) => (float[n,64] y) { w = DequantizeLinear(q, s) y = MatMul(x, w) }"
    data = model(text, weights, opset=21)
    check(ferrule.Session(data, providers=REQUIRED), data, {"x": random(3, 64)})


def test_float16_is_not_widened_for_it():
    data = model("g (float16[2] x) => (float16[2] y) { a = Add(x, x) y = Relu(a) }")
    session = ferrule.Session(data, providers=BOTH)
    assert providers_of(session) == [("Add", "openvino"), ("Relu", "openvino")]
    check(session, data, {"x": np.float16([1.5, -2])})


def test_an_input_with_a_default_stays_an_input():
    data = model("g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", {"w": np.float32([1, 2])})
    session = ferrule.Session(data, providers=REQUIRED)
    check(session, data, {"x": random(2)})
    check(session, data, {"x": random(2), "w": np.float32([5, 6])})


def test_sequences_stay_on_the_cpu():
    data = model("""g (float[2] x) => (float[4] y) {
        a = Relu(x) s = SequenceConstruct(a, x) b = ConcatFromSequence<axis = 0>(s) y = Neg(b)
    }""")
    session = ferrule.Session(data, providers=BOTH)
    assert op_types(session) == ["Region", "SequenceConstruct", "ConcatFromSequence", "Region"]
    check(session, data, {"x": random(2)})


def test_an_operator_that_it_lacks_goes_to_the_cpu():
    data = model("g (float[n,2,2] x) => (float[n] y) { a = Relu(x) b = Det(a) y = Neg(b) }")
    session = ferrule.Session(data, providers=BOTH)
    assert providers_of(session) == [("Relu", "openvino"), ("Det", "cpu"), ("Neg", "openvino")]
    assert session.placement[1].declined == {"openvino": "Det is not implemented"}
    check(session, data, {"x": random(3, 2, 2)})
    with pytest.raises(
        ferrule.Error, match=r'(?s)OpenVINO: Det is not implemented.*Auto\(\["openvino", "cpu"\]\)'
    ):
        ferrule.Session(data, providers=REQUIRED)


def test_a_form_that_its_reader_refuses_is_declined_in_its_words():
    data = model("g (float[2] x, float r, bool t) => (float[2] y) { a = Relu(x) y = Dropout(a, r, t) }")
    relu, dropout = ferrule.Session(data, providers=BOTH).placement
    assert (relu.provider, dropout.provider) == ("openvino", "cpu")
    assert dropout.declined["openvino"].endswith("Non-constant training_mode input is not supported.")


def test_float64_is_not_narrowed():
    data = model("g (double[2] x) => (double[2] y) { y = Add(x, x) }")
    session = ferrule.Session(data, providers=BOTH)
    assert session.placement[0].declined == {"openvino": "it would compute float64 in float32"}


@pytest.mark.parametrize(
    "policy", [ferrule.ByPriority(), ferrule.Manual({"com.microsoft::Trilu": "openvino"})]
)
def test_an_operator_that_only_openvino_knows(policy):
    text = """<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]>
        g (float[2,2] x) => (float y) { a = com.microsoft.Trilu<upper = 1>(x) y = Det(a) }"""
    session = ferrule.Session(
        onnx.parser.parse_model(text).SerializeToString(), providers=BOTH, placement=policy
    )
    assert providers_of(session) == [("Trilu", "openvino"), ("Det", "cpu")]
    assert_same(session.run({"x": np.float32([[1, 2], [3, 4]])})["y"], np.float32(4))


BRANCHES = model("""g (bool c, float[2] x) => (float[2] y) {
    y = If(c) <then_branch = t () => (float[2] a) { a = Relu(x) },
               else_branch = e () => (float[2] b) { b = Neg(x) }>
}""")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (ferrule.ByPriority(), {"If": "openvino", "Relu": "openvino", "Neg": "openvino"}),
        (ferrule.Manual({"Relu": "openvino"}), {"If": "cpu", "Relu": "openvino", "Neg": "cpu"}),
    ],
)
def test_branches_go_whole_or_in_parts(policy, expected):
    session = ferrule.Session(BRANCHES, providers=BOTH, placement=policy)
    assert dict(providers_of(session)) == expected
    assert op_types(session).count("Region") == 1
    for condition in (True, False):
        check(session, BRANCHES, {"c": np.array(condition), "x": np.float32([1, -2])})


def test_bad_shapes_are_the_callers_error():
    data = model("g (float[a] x, float[b] z) => (float[?] y) { y = Add(x, z) }")
    session = ferrule.Session(data, providers=BOTH)
    with pytest.raises(ferrule.Error, match=r"\(Add\) with inputs \(float32\[2\], float32\[3\]\)") as caught:
        session.run({"x": random(2), "z": random(3)})
    assert caught.value.code == "invalid_argument"
    check(session, data, {"x": random(3), "z": random(3, seed=1)})
    assert session.provider == "openvino"


def test_a_property_is_passed_on():
    options = {"openvino": {"device_type": "CPU", "CPU_DENORMALS_OPTIMIZATION": "NO", "NUM_STREAMS": "2"}}
    session = ferrule.Session(LAYER, providers=REQUIRED, provider_options=options, intra_threads=2)
    check(session, LAYER, {"x": random(2, 64)})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"SPEED": "HIGH"}, "has no property 'SPEED'. The options are: device_type, .*NUM_STREAMS"),
        ({"PERFORMANCE_HINT": "FASTEST"}, "cannot set PERFORMANCE_HINT to 'FASTEST'"),
        ({"INFERENCE_NUM_THREADS": "2"}, "follows intra_threads"),
        ({"device_type": "ABACUS"}, "cannot use the device 'ABACUS'"),
    ],
)
def test_a_bad_option_is_a_failure_to_start(settings, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.Session(LAYER, providers=REQUIRED, provider_options={"openvino": settings})
    session = ferrule.Session(LAYER, providers=BOTH, provider_options={"openvino": settings})
    assert (session.provider, [event.provider for event in session.fallback_events]) == ("cpu", ["openvino"])


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openvino")
    (folder / "layer.onnx").write_bytes(LAYER)
    report = ferrule.compile(folder / "layer.onnx", folder / "compiled.onnx", target="openvino")
    assert (report.provider, report.format) == ("openvino", "ep_context")
    return (folder / "compiled.onnx").read_bytes()


def with_attribute(data, name, change):
    proto = onnx.load_from_string(data)
    [attribute] = [attribute for attribute in proto.graph.node[0].attribute if attribute.name == name]
    attribute.s = change(attribute.s)
    return proto.SerializeToString()


def test_an_engine_runs_with_any_batch(compiled):
    session = ferrule.Session(compiled, providers=BOTH)
    assert [step.kernel for step in session.steps] == ["engine"]
    for batch in (1, 5):
        check(session, LAYER, {"x": random(batch, 64)})


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "ep_sdk_version",
            lambda _: b"2020.1",
            r"compiled by OpenVINO 2020\.1 for .*, and this is OpenVINO 20\d\d",
        ),
        ("hardware_architecture", lambda _: b"NPU 3720", r"for 'NPU 3720', and this is OpenVINO .* on 'CPU "),
        ("ep_cache_context", lambda blob: blob[:-9], "the engine is damaged"),
        (
            "ep_cache_context",
            lambda blob: blob[:99] + bytes([blob[99] ^ 1]) + blob[100:],
            "the engine is damaged",
        ),
        ("source", lambda _: b"QNN", "OpenVINO: it cannot load an engine of 'QNN'"),
    ],
)
def test_a_stale_foreign_or_damaged_engine_is_refused(compiled, name, change, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.Session(with_attribute(compiled, name, change), providers=BOTH)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_run_never_gives_the_outputs_of_the_one_before(tmp_path, threads):
    source, compiled = tmp_path / "source.onnx", tmp_path / "compiled.onnx"
    source.write_bytes(model("g (float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }"))
    ferrule.compile(source, compiled, target="openvino")
    for _ in range(2):
        session = ferrule.Session(compiled, providers=REQUIRED, intra_threads=threads)
        check(session, source, {"a": random(2), "b": random(2)})
        with pytest.raises(ferrule.Error, match="OpenVINO"):
            session.run({"a": random(2), "b": random(3)})
    with pytest.raises(ferrule.Error, match=r"compiled for \('openvino'\)"):
        ferrule.Session(compiled)


def test_an_integer_past_32_bits_is_not_cut():
    data, inputs = model("g (int64[1] x) => (int64[1] y) { y = Add(x, x) }"), {"x": np.int64([2**40])}
    with pytest.raises(ferrule.Error, match="32 bits"):
        ferrule.Session(data, providers=REQUIRED).run(inputs)
    assert ferrule.Session(data, providers=BOTH).run(inputs)["y"] == 2**41


@pytest.mark.parametrize(
    ("op_type", "dtype", "a", "b", "expected"),
    [
        ("Mod", "int64", 123456789, 1000, 789),
        ("Div", "int32", 100000001, 1, 100000001),
        ("MatMul", "int32", 5001, 5001, 25010001),
        ("Add", "uint8", 200, 100, 44),
        ("Sub", "uint8", 100, 200, 156),
        ("Mul", "uint8", 100, 3, 44),
    ],
)
def test_integers_stay_exact(op_type, dtype, a, b, expected):
    data = model(f"g ({dtype}[1,1] a, {dtype}[1,1] b) => ({dtype}[1,1] y) {{ y = {op_type}(a, b) }}")
    inputs = {"a": np.full((1, 1), a, dtype), "b": np.full((1, 1), b, dtype)}
    assert ferrule.Session(data, providers=BOTH).run(inputs)["y"] == expected


def test_a_loop_with_a_negative_count_ends():
    data = model("""g (int64 n, float[2] x) => (float[2] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            d = Identity(c)  w = Add(v, v) }> }""")
    session = ferrule.Session(data, providers=BOTH)
    assert dict(providers_of(session))["Loop"] == "cpu"
    assert_same(session.run({"n": np.int64(-1), "x": np.float32([1, 2])})["y"], np.float32([1, 2]))


def test_a_bad_index_in_a_run_in_place_is_the_callers_error():
    data = model("g (float[4] x, int64[4] i) => (float[4] y) { y = GatherElements(x, i) }")
    session, x = ferrule.Session(data, providers=BOTH), random(4)
    with pytest.raises(ferrule.Error) as caught:
        session.run_into({"x": x, "i": np.int64([0, 1, 2, 999])}, {"y": x})
    assert (caught.value.code, session.provider) == ("invalid_argument", "openvino")


def test_a_bad_index_moves_nothing_wherever_a_deadline_falls():
    data = model("g (float[4] x, int64[4] i) => (float[4] y) { y = GatherElements(x, i) }")
    session = ferrule.Session(data, providers=BOTH)
    for timeout in (1e-4, 3e-4, 1e-3, 3e-3, 60):
        with pytest.raises(ferrule.Error) as caught:
            session.run({"x": random(4), "i": np.int64([0, 1, 2, 999])}, timeout=timeout)
        assert session.fallback_events == []
    assert caught.value.code == "invalid_argument"
