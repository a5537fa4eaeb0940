"""Loading a model, its options, and what a session says about itself."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from graphs import assert_same, model, random

RELU = model("g (float[n,3] x) => (float[n,3] y) { [act] y = Relu(x) }")
BRANCH = model(
    """g (bool c, float[3] x) => (float[3] y) {
        y = If(c) <then_branch = t () => (float[3] a) { a = Relu(x) },
                   else_branch = e () => (float[3] b) { b = Neg(x) }>
    }"""
)
X = random(2, 3)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "modèle.onnx").write_bytes(RELU)
    return tmp_path / "modèle.onnx"


@pytest.mark.parametrize("form", [str, Path])
def test_loads_a_path(path, form):
    assert_same(ferrule.Session(form(path)).run({"x": X})["y"], np.maximum(X, 0))


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview])
def test_loads_bytes(form):
    assert_same(ferrule.Session(form(RELU)).run({"x": X})["y"], np.maximum(X, 0))


def test_keeps_no_reference_to_its_bytes():
    data = bytearray(model("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }", {"w": X}))
    session = ferrule.Session(data)
    data[:] = bytes(len(data))
    data.clear()
    assert_same(session.run({"x": X})["y"], X + X)


def test_a_model_proto_is_told_to_serialize():
    with pytest.raises(TypeError, match="SerializeToString"):
        ferrule.Session(onnx.load_from_string(RELU))


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (None, "not_found", "model.onnx"),
        (b"", "invalid_model", "empty"),
        (b"<!DOCTYPE html><html></html>", "invalid_model", "HTML"),
        (RELU[:30], "invalid_model", "cut short"),
        (model("g (float[2] x) => (float[2] y) { y = Frobnicate(x) }"), "unsupported", "Frobnicate"),
    ],
    ids=["missing", "empty", "html", "truncated", "unknown operator"],
)
def test_a_model_that_cannot_load_says_why(tmp_path, content, code, words):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ferrule.Error, match=words) as raised:
        ferrule.Session(tmp_path / "model.onnx")
    assert raised.value.code == code


def test_errors_survive_pickling():
    with pytest.raises(ferrule.Error) as raised:
        ferrule.Session(b"")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.code, str(copy)) == (ferrule.Error, "invalid_model", str(raised.value))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"threads": 2}, TypeError, "unknown option 'threads'.*intra_threads"),
        ({"cpu": {"isa": "avx2"}}, TypeError, "unknown cpu option 'isa'.*max_isa"),
        ({"cpu": "avx2"}, TypeError, "must be a dict"),
        ({"providers": ["cpu"]}, TypeError, r"ferrule\.Auto"),
        ({"providers": ferrule.Auto([1])}, TypeError, r"ferrule\.Auto"),
        ({"intra_threads": 1.5}, TypeError, "integer"),
        ({"intra_threads": 2**31}, TypeError, "32 bits"),
        ({"optimize": "no"}, TypeError, "True or False"),
        ({"profiling": True}, TypeError, "path"),
        ({"external_data_folders": "/data"}, TypeError, "list of paths"),
        ({"intra_threads": -1}, ferrule.Error, "intra_threads"),
        ({"dimension_overrides": {"n": 0}}, ferrule.Error, "positive"),
        ({"dimension_overrides": {"batch": 2}}, ferrule.Error, "batch"),
        ({"cpu": {"max_isa": "mmx"}}, ferrule.Error, "mmx"),
        ({"providers": ferrule.Require("abacus")}, ferrule.Error, "abacus"),
        ({"providers": ferrule.Auto([])}, ferrule.Error, "provider"),
    ],
)
def test_a_wrong_option_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        ferrule.Session(RELU, **options)


def test_auto_does_not_take_a_name_for_a_list_of_letters():
    with pytest.raises(TypeError, match=r"Auto\(\['cpu'\]\)"):
        ferrule.Auto("cpu")


@pytest.mark.parametrize("providers", [None, ferrule.Require("CPU"), ferrule.Auto(["cpu"])])
def test_reports_where_nodes_run(providers):
    session = ferrule.Session(RELU, providers=providers, cpu={"max_isa": "portable"})
    assert (session.provider, session.intra_threads) == ("cpu", 1)
    assert [event.provider for event in session.fallback_events] == (
        [] if providers else ["tensorrt", "cuda"]
    )
    assert session.placement == [
        ferrule.NodePlacement(node="act", op_type="Relu", provider="cpu", declined={})
    ]
    (step,) = session.steps
    assert (step.provider, step.device, step.nodes) == ("cpu", "cpu:0", ["act"])
    assert (step.outputs, step.shape_only, step.parent) == (["float32[n,3]"], False, None)


def test_a_provider_that_cannot_start_leaves_an_event():
    session = ferrule.Session(RELU, providers=ferrule.Auto(["coreml", "cpu"]))
    (event,) = session.fallback_events
    assert (session.provider, event.provider) == ("cpu", "coreml")
    assert event.error


def test_steps_in_a_branch_name_their_owner():
    steps = ferrule.Session(BRANCH, optimize=False).steps
    owners = {step.op_type: step.parent is not None and steps[step.parent].op_type for step in steps}
    assert owners == {"If": False, "Relu": "If", "Neg": "If"}


def test_external_data_folders_serve_a_model_given_as_bytes(tmp_path):
    proto = onnx.load_from_string(model("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }", {"w": X}))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    session = ferrule.Session((tmp_path / "m.onnx").read_bytes(), external_data_folders=[tmp_path])
    assert_same(session.run({"x": X})["y"], X + X)


@pytest.mark.parametrize(
    ("declared", "dtype", "shape"),
    [
        ("float[n,3,?]", np.float32, ("n", 3, None)),
        ("int64", np.int64, ()),
        ("bool[]", np.bool_, None),
        ("string[2]", object, (2,)),
    ],
)
def test_info_has_the_declared_types(declared, dtype, shape):
    info = ferrule.Session(model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}")).info
    assert info.inputs == [
        ferrule.ValueInfo(name="x", kind="tensor", dtype=np.dtype(dtype), shape=shape, item=None)
    ]


def test_info_has_what_the_model_says_of_itself():
    proto = onnx.load_from_string(model("g (float[2,3] x, float[2,3] w) => (y) { y = Add(x, w) }", {"w": X}))
    proto.producer_name, proto.model_version, proto.doc_string = "exporter", 7, "Adds."
    onnx.helper.set_model_props(proto, {"labels": "cat,dog"})
    info = ferrule.Session(proto.SerializeToString()).info
    names = [
        [value.name for value in values] for values in (info.inputs, info.overridable_inputs, info.outputs)
    ]
    assert names == [["x"], ["w"], ["y"]]
    assert (info.opsets, info.metadata) == ({"ai.onnx": 18}, {"labels": "cat,dog"})
    assert (info.ir_version, info.model_version, info.graph_name) == (10, 7, "g")
    assert (info.producer_name, info.description) == ("exporter", "Adds.")


def test_dimension_overrides_reach_the_outputs():
    session = ferrule.Session(RELU, dimension_overrides={"n": 5})
    assert session.info.outputs[0].shape == (5, 3)
    assert repr(session) == "<ferrule.Session (x: float32[5,3]) -> (y: float32[5,3]) on cpu>"


def test_names_that_are_not_utf8_come_back_as_they_were():
    data = model("g (float[2,3] XXXX) => (float[2,3] YYYY) { [NNNN] YYYY = Relu(XXXX) }")
    for mark, name in [(b"XXXX", b"in\xff\x00"), (b"YYYY", b"\xc3out"), (b"NNNN", b"\x1b[2\xfe")]:
        data = data.replace(mark, name)
    session = ferrule.Session(data)
    assert list(session.run({session.info.inputs[0].name: X})) == ["\udcc3out"]
    assert session.placement[0].node == session.steps[0].nodes[0] == "\x1b[2\udcfe"
    assert repr(session).isprintable()


def test_inspect_counts_work_and_weights(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(model("g (float[n,3] x) => (float[n,5] y) { y = MatMul(x, w) }", {"w": random(3, 5)}))
    summary = ferrule.inspect(path)
    assert (summary.operators, summary.weight_elements, summary.weight_bytes) == ({"MatMul": 1}, 15, 60)
    assert (summary.flops, summary.open_dimensions, summary.refusal) == (30, ["n"], None)
    assert ferrule.inspect(path, dimension_overrides={"n": 4}).flops == 120


def test_inspect_describes_a_model_that_cannot_run(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model("g (float[2] x) => (float[2] y) { y = Frobnicate(x) }"))
    summary = ferrule.inspect(tmp_path / "m.onnx")
    assert summary.info.inputs[0].name == "x"
    assert "Frobnicate" in summary.refusal


def test_profiling_writes_a_trace_of_every_run(tmp_path):
    session = ferrule.Session(RELU, profiling=tmp_path / "trace")
    for _ in range(3):
        session.run({"x": X})
    path = session.end_profiling()
    assert (path.parent, path.name[:5]) == (tmp_path, "trace")
    events = json.loads(path.read_text())["traceEvents"]
    assert sum(event["ph"] == "X" and "Relu" in json.dumps(event) for event in events) == 3


def test_end_profiling_needs_the_option():
    with pytest.raises(ferrule.Error, match="profiling"):
        ferrule.Session(RELU).end_profiling()


def test_ml_dtypes_is_imported_only_when_needed(path):
    script = f"""
import sys, numpy, ferrule
session = ferrule.Session({os.fspath(path)!r})
session.run({{session.info.inputs[0].name: numpy.ones((1, 3), "float32")}})
print("ml_dtypes" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("False\n", "")


def test_losing_a_provider_that_manual_lists_is_warned_of(capfd):
    ferrule.Session(
        model("g (float[2] x) => (float[2] y) { y = Relu(x) }"), placement=ferrule.Manual({"Relu": "cuda"})
    )
    assert capfd.readouterr().err.count("warning: the CUDA provider cannot start") == 1


@pytest.mark.parametrize("device", ["mlx", "cpu:3"])
def test_outputs_cannot_go_to_another_host(device):
    session = ferrule.Session(model("g (float[2] x) => (float[2] y) { y = Relu(x) }"))
    with pytest.raises(ferrule.Error, match="output_device"):
        session.run({"x": np.zeros(2, np.float32)}, output_device=device)
