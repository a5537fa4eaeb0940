"""The provider `onnxruntime`, and what all the bridge's providers share: the library, values and errors."""

import gc
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest

import ferrule
from bench import models
from bridge_doubles import BUILD, DROP_IN, LIBRARY, PLUGIN, RECORDER, python, recorded
from graphs import assert_same, model, random, run_ort
from typed_arrays import NUMBERS, assert_equal, onnx_type, sample

REQUIRED = ferrule.Require("onnxruntime")
PREFERRED = ferrule.Auto(["onnxruntime", "cpu"])

X, W, B = random(2, 64), random(64, 64), random(8, 2, 64)
LAYER = model("g (float[n,64] x) => (float[8,n,64] y) { h = MatMul(x, w) y = Add(h, b) }", {"w": W, "b": B})


def bridged(data, providers=REQUIRED, **options):
    return ferrule.Session(data, providers=providers, **options)


def providers_of(session):
    return {entry.op_type: entry.provider for entry in session.placement}


def with_domain(graph, domain):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18, "{domain}": 1]> {graph}'
    ).SerializeToString()


def tokens(length):
    ids = np.random.default_rng(length).integers(1000, 20000, (2, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize(
    ("name", "feeds"),
    [
        ("minilm_real", [tokens(9), tokens(24)]),
        ("ocr_orient", [{"x": random(1, 3, 48, 192)}, {"x": random(3, 3, 48, 96)}]),
    ],
)
def test_real_models_match_the_cpu(name, feeds):
    path = models.fetch([name])[name]
    session, cpu = bridged(path), ferrule.Session(path, providers=ferrule.Require("cpu"))
    assert session.provider == "onnxruntime"
    assert [(step.kernel, step.device) for step in session.steps] == [("CPUExecutionProvider", "cpu:0")]
    for inputs in feeds:
        for actual, expected in zip(session.run(inputs).values(), cpu.run(inputs).values(), strict=True):
            assert_same(actual, expected)


@pytest.mark.parametrize("optimize", [False, True])
def test_a_model_is_split_with_the_cpu(optimize):
    placement = ferrule.Manual({"MatMul": "onnxruntime"})
    session = bridged(LAYER, PREFERRED, placement=placement, optimize=optimize)
    assert providers_of(session) == {"MatMul": "onnxruntime", "Add": "cpu"}
    assert_same(session.run({"x": X})["y"], X @ W + B)


def test_callers_share_a_session():
    session = bridged(LAYER, intra_threads=2)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scale: session.run({"x": X * scale})["y"], range(32)))
    for scale, result in enumerate(results):
        assert_same(result, X * scale @ W + B)


@pytest.mark.parametrize("external", [False, True])
def test_the_files_may_be_overwritten_under_a_session(tmp_path, external):
    onnx.save(
        onnx.load_from_string(LAYER), tmp_path / "m.onnx", save_as_external_data=external, location="m.data"
    )
    session = bridged(tmp_path / "m.onnx")
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    assert_same(session.run({"x": X})["y"], X @ W + B)


def test_weights_are_not_written_into_the_model(tmp_path):
    (tmp_path / "m.onnx").write_bytes(LAYER)
    records = recorded("ferrule.Session('m.onnx', providers=ferrule.Require('onnxruntime'))", tmp_path)
    assert int(records["session"]["model_bytes"]) < B.nbytes / 4


def test_outputs_are_independent_and_outlive_the_session():
    session = bridged(model("g (float[n,64] x) => (float[m] y) { y = Reshape(x, flat) }", {"flat": [-1]}))
    x = X.copy()
    first, second = session.run({"x": x})["y"], session.run({"x": -x})["y"]
    x[...] = 0
    del session
    gc.collect()
    assert_same(first, X.ravel())
    assert_same(second, -X.ravel())


@pytest.mark.parametrize("dtype", [*NUMBERS, np.bool_, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("rows", [0, 3])
def test_tensors_of_each_type_cross(dtype, rows):
    name = onnx.TensorProto.DataType.Name(onnx_type(dtype)).lower()
    graph = f"g ({name}[n,2] x) => ({name}[m] y) {{ y = Reshape(x, flat) }}"
    x = sample(dtype, rows, 2)
    session = bridged(model(graph, {"flat": [-1]}, opset=21))
    assert_equal(session.run({"x": x})["y"], x.ravel())


@pytest.mark.parametrize("name", ["int4", "uint4"])
def test_packed_integers_cross(name):
    number = getattr(onnx.TensorProto, name.upper())
    graph = f"""g ({name}[5] x, float[5] f) => (float[5] y, {name}[5] z) {{
        y = Cast<to=1>(x) z = Cast<to={number}>(f)
    }}"""
    values = np.float32([0, 1, 1, 0, 3 if name.startswith("u") else -2])
    packed = values.astype(getattr(ml_dtypes, name))
    outputs = bridged(model(graph, opset=21)).run({"x": packed, "f": values})
    assert_equal(outputs["y"], values)
    assert_equal(outputs["z"], packed)


def test_strings_cross_whole():
    session = bridged(model("g (string[n] x) => (string[m] y) { y = Concat<axis=0>(x, x) }"))
    words = ["", "naïve", "a\0b", "x" * 100]
    assert session.run({"x": np.array(words, object)})["y"].tolist() == words * 2


def test_sequences_cross():
    graph = "g (seq(float[n,64]) s, float[2,64] x) => (seq(float[m,64]) y) { y = SequenceInsert(s, x) }"
    session = bridged(model(graph))
    x = X.copy()
    result = session.run({"s": [W, x], "x": -X})["y"]
    x[...] = 0
    for actual, expected in zip(result, [W, X, -X], strict=True):
        assert_same(actual, expected)
    (only,) = session.run({"s": [], "x": X})["y"]
    assert_same(only, X)


def test_optionals_cross():
    graph = """g (optional(float[2,64]) x) => (bool has, optional(float[2,64]) y) {
        has = OptionalHasElement(x) y = Identity(x)
    }"""
    session = bridged(model(graph), optimize=False)
    full, empty = session.run({"x": X}), session.run({"x": None})
    assert (full["has"], empty["has"], empty["y"]) == (True, False, None)
    assert_same(full["y"], X)


def test_maps_cross():
    graph = """g (map(string, float) x) => (seq(map(int64, float)) y) {
        v = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b", "c"]>(x)
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[7, 8, 9]>(v)
    }"""
    session = bridged(with_domain(graph, "ai.onnx.ml"))
    assert session.run({"x": {"c": 2.0, "a": 0.5}})["y"] == [{7: 0.5, 8: 0, 9: 2}]


def test_subgraphs_go_with_their_node():
    graph = """g (bool c, float[2,64] x) => (float[2,64] y) {
        y = If(c) <then_branch = a () => (float[2,64] p) { p = MatMul(x, w) },
                   else_branch = b () => (float[2,64] q) { q = Neg(x) }>
    }"""
    session = bridged(model(graph, {"w": W}))
    assert len(session.steps) == 1
    assert_same(session.run({"c": np.array(True), "x": X})["y"], X @ W)
    assert_same(session.run({"c": np.array(False), "x": X})["y"], -X)


def test_an_operator_that_only_onnx_runtime_has_runs_before_the_cpu():
    graph = "g (float[4,4] x) => (float[4,4] y) { h = com.microsoft.Inverse(x) y = Relu(h) }"
    data, inputs = with_domain(graph, "com.microsoft"), {"x": random(4, 4)}
    session = bridged(data, ferrule.Auto(["cpu", "onnxruntime"]))
    assert providers_of(session) == {"Inverse": "onnxruntime", "Relu": "cpu"}
    assert_same(session.run(inputs)["y"], run_ort(data, inputs)[0])


@pytest.mark.parametrize(
    ("graph", "x", "reason"),
    [
        (
            "g (uint64[2] x) => (uint64[2] y) { y = ReduceProd<keepdims=0, noop_with_empty_axes=1>(x) }",
            np.uint64([2, 3]),
            "implementation",
        ),
        (
            "g (complex64[2] x) => (complex64[4] y) { y = Concat<axis=0>(x, x) }",
            np.complex64([1j, 2]),
            "no form for complex64",
        ),
    ],
    ids=["no kernel", "no form"],
)
def test_what_onnx_runtime_cannot_run_is_declined(graph, x, reason):
    session = bridged(model(graph), PREFERRED, optimize=False)
    (entry,) = session.placement
    assert (entry.provider, session.fallback_events) == ("cpu", [])
    assert reason in entry.declined["onnxruntime"]
    assert_equal(session.run({"x": x})["y"][:2], x)
    with pytest.raises(ferrule.Error, match=reason):
        bridged(model(graph), optimize=False)


def test_an_operator_that_nobody_has_is_named():
    with pytest.raises(ferrule.Error, match="Frobnicate"):
        bridged(model("g (float[2] x) => (float[2] y) { y = Frobnicate(x) }"), PREFERRED)


@pytest.mark.parametrize(
    ("node", "good", "bad"),
    [
        ("Gather(x, i)", [0, 1], [0, 9]),
        ("GatherElements(x, i)", [1, 0], [0, 9]),
        ("Add(x, i)", [1, 2], [1, 2, 3]),
        ("Reshape(x, i)", [2], [5]),
        ("Div(x, i)", [1, 2], [1, 0]),
    ],
)
@pytest.mark.parametrize("providers", [REQUIRED, PREFERRED], ids=["require", "auto"])
def test_bad_inputs_are_the_callers_and_cause_no_fallback(capfd, providers, node, good, bad):
    data = model(f"g (int64[a] x, int64[b] i) => (int64[c] y) {{ y = {node} }}")
    session, x = bridged(data, providers), np.array([4, 6])
    with pytest.raises(ferrule.Error) as raised:
        session.run({"x": x, "i": np.array(bad)})
    assert raised.value.code == "invalid_argument"
    inputs = {"x": x, "i": np.array(good)}
    assert_same(session.run(inputs)["y"], run_ort(data, inputs)[0])
    assert (session.provider, session.fallback_events, capfd.readouterr().err) == ("onnxruntime", [], "")


def test_options_reach_the_session(tmp_path):
    (tmp_path / "m.onnx").write_bytes(LAYER)
    load = "ferrule.Session('m.onnx', providers=ferrule.Require('onnxruntime'), {})"
    entries = {"onnxruntime": {"session.disable_prepacking": "1"}}
    options = f"intra_threads=3, parallel_execution=True, inter_threads=2, provider_options={entries}"
    records = recorded(load.format(options), tmp_path, ORT_DISABLE_TELEMETRY=None)
    assert records["library"] == {"api": "24", "ORT_DISABLE_TELEMETRY": "1", "telemetry": "no"}
    expected = {
        "intra_threads": "3",
        "inter_threads": "2",
        "optimize": "yes",
        "session.disable_prepacking": "1",
    }
    assert expected.items() <= records["session"].items()
    session = recorded(load.format("optimize=False, inter_threads=2"), tmp_path)["session"]
    assert (session["intra_threads"], session["optimize"], session.get("inter_threads")) == ("1", "no", None)


def test_an_option_that_would_be_ignored_is_refused():
    with pytest.raises(ferrule.Error, match="no option 'threads'"):
        bridged(LAYER, provider_options={"onnxruntime": {"threads": "2"}})


@pytest.mark.parametrize("order", ["theirs, ours", "ours, theirs"])
def test_it_works_beside_an_imported_onnxruntime(tmp_path, order):
    (tmp_path / "m.onnx").write_bytes(LAYER)
    code = f"""
        import numpy as np
        def theirs():
            import onnxruntime
            session = onnxruntime.InferenceSession("m.onnx")
            return lambda inputs: session.run(None, inputs)[0]
        def ours():
            session = ferrule.Session("m.onnx", providers=ferrule.Require("onnxruntime"))
            return lambda inputs: session.run(inputs)["y"]
        runs = [load() for load in ({order})]
        np.testing.assert_allclose(*(run({{"x": np.ones((2, 64), np.float32)}}) for run in runs), atol=1e-5)
    """
    assert python(code, tmp_path).stderr == ""


REASON = "print(*(each.reason for each in ferrule.providers() if each.name == 'onnxruntime'))"


@pytest.mark.parametrize(
    ("library", "words"),
    [
        ("/nowhere/libonnxruntime.so", "No such file"),
        (PLUGIN, "it has no OrtGetApiBase"),
        (DROP_IN, "Ferrule's own drop-in library"),
        (RECORDER, "is ONNX Runtime 1.23.2, and the bridge needs 1.24"),
    ],
    ids=["missing", "foreign", "drop-in", "old"],
)
def test_a_wrong_library_is_explained(library, words):
    result = python(REASON, ORT_DYLIB_PATH=library, RECORDER_VERSION="1.23.2")
    assert words in result.stdout
    assert "ORT_DYLIB_PATH" in result.stdout
    assert result.stderr == ""


def test_the_command_finds_the_wheel():
    command = [BUILD / "bin/ferrule", "providers", "--json"]
    listed = json.loads(subprocess.check_output(command))
    statuses = {each["name"]: each for each in listed["providers"]}
    assert statuses["onnxruntime"]["available"]
    assert str(LIBRARY) in statuses["rocm"]["reason"]


def test_a_session_that_does_not_use_it_does_not_load_it(tmp_path):
    (tmp_path / "m.onnx").write_bytes(LAYER)
    code = "ferrule.Session('m.onnx'); print(open('/proc/self/maps').read())"
    assert "libonnxruntime" not in python(code, tmp_path, CUDA_VISIBLE_DEVICES="").stdout
