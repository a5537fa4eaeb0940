"""Plugins and custom providers: who is credited with a node, failures, and engines."""

import shutil

import numpy as np
import onnx
import pytest

import ferrule
from bench import wheels
from bridge_doubles import OPERANDS, PLUGIN, TAKEN, results_of_taken
from graphs import assert_same, model, random

X = random(2, 3)
PARTLY_TAKEN = model("g (float[2,3] x) => (float[2,3] y) { [neg] h = Neg(x) [exp] y = Exp(h) }")
REQUIRED, PREFERRED = ferrule.Require("toy"), ferrule.Auto(["toy", "cpu"])


def registry_with(provider="Toy", options=None, device="custom:7", path=PLUGIN):
    registry = ferrule.ProviderRegistry()
    registry.load_plugin(path, ferrule.Custom("toy", provider, options or {}, device))
    return registry


def on_plugin(data, providers=REQUIRED, fail=None, **options):
    return ferrule.Session(
        data, providers=providers, registry=registry_with(options=fail and {"fail": fail}), **options
    )


def providers_of(session):
    return {entry.node: entry.provider for entry in session.placement}


def assert_runs_taken(session):
    outputs = session.run(OPERANDS)
    for name, expected in results_of_taken().items():
        assert_same(outputs[name], expected)


@pytest.fixture(scope="module")
def ggml():
    path = wheels.unpacked("onnxruntime-ggml==0.2.0") / "onnxruntime_ggml/lib/libonnxruntime_ggml.so"
    registry = ferrule.ProviderRegistry()
    registry.load_plugin(path, ferrule.Custom("ggml", options={"device": "cpu", "weights": "f32"}))
    return registry


W, B = random(64, 32), random(32)
DENSE = model(
    "g (float[n,64] x) => (float[n,32] y) { m = MatMul(x, w) h = Add(m, b) y = Tanh(h) }", {"w": W, "b": B}
)


def test_a_published_plugin_runs_a_model(ggml):
    session = ferrule.Session(DENSE, providers=ferrule.Require("ggml"), registry=ggml)
    assert set(providers_of(session).values()) == {"ggml"}
    x = random(5, 64) / 8
    assert_same(session.run({"x": x})["y"], np.tanh(x @ W + B))


def test_a_plugin_without_engines_compiles_to_plain_onnx(ggml, tmp_path):
    (tmp_path / "m.onnx").write_bytes(DENSE)
    report = ferrule.compile(tmp_path / "m.onnx", tmp_path / "out.onnx", target="ggml", registry=ggml)
    assert (report.provider, report.format) == ("ggml", "optimized_onnx")


def test_a_plugin_runs_on_the_device_that_its_config_names():
    session = on_plugin(TAKEN)
    assert session.provider == "toy"
    assert [(step.provider, step.device, step.kernel) for step in session.steps] == [
        ("toy", "custom:7:0", "Toy")
    ]
    assert_runs_taken(session)


def test_a_library_with_one_provider_needs_no_name_however_often_it_was_loaded(tmp_path):
    path = shutil.copy(PLUGIN, tmp_path)
    for provider in ("", "Second", ""):
        assert_runs_taken(
            ferrule.Session(TAKEN, providers=REQUIRED, registry=registry_with(provider, path=path))
        )


def test_a_loaded_plugin_can_be_selected_as_custom():
    registry_with()
    session = ferrule.Session(
        TAKEN, providers=ferrule.Require(ferrule.Custom("mine", "toyexecutionprovider"))
    )
    assert session.provider == "mine"
    assert_runs_taken(session)


def test_a_built_in_provider_can_be_selected_as_custom():
    session = ferrule.Session(
        TAKEN, providers=ferrule.Require(ferrule.Custom("mine", "CPUExecutionProvider"))
    )
    assert set(providers_of(session).values()) == {"mine"}
    assert_runs_taken(session)


@pytest.mark.parametrize(
    ("custom", "words"),
    [
        (
            ferrule.Custom("mine", "NoSuchExecutionProvider"),
            "has no 'NoSuchExecutionProvider', only .*CPUExecutionProvider",
        ),
        (ferrule.Custom("mine", "CPU", device="webgpu"), "runs on cpu:0, and not on webgpu:0"),
        (ferrule.Custom("mine", "Toy", device="custom:7:1"), "ordinals end at 0"),
        (ferrule.Custom("mine", "Toy", {"fail": "a\0b"}), "null character"),
        (ferrule.Custom("mine", "CUDAExecutionProvider"), "CUDA"),
        (ferrule.Custom("mine", "NvTensorRTRTX"), "TensorRT"),
    ],
)
def test_a_wrong_custom_provider_is_explained(custom, words):
    registry_with()
    with pytest.raises(ferrule.Error, match=words):
        ferrule.Session(TAKEN, providers=ferrule.Require(custom))


def test_the_report_does_not_credit_the_device_with_what_ran_on_the_cpu():
    session = on_plugin(PARTLY_TAKEN, PREFERRED)
    assert providers_of(session) == {"neg": "toy", "exp": "onnxruntime"}
    assert "on its CPU" in session.placement[1].declined["toy"]
    assert_same(session.run({"x": X})["y"], np.exp(-X))


def test_nodes_that_onnx_runtime_merged_are_not_credited_either():
    graph = (
        "g (float[2,64] x) => (float[2,32] y) { [neg] n = Neg(x) [mm] m = MatMul(n, w) [add] y = Add(m, b) }"
    )
    session = on_plugin(model(graph, {"w": W, "b": B}), PREFERRED)
    assert providers_of(session) == {"neg": "toy", "mm": "onnxruntime", "add": "onnxruntime"}


def test_require_names_the_nodes_that_would_run_on_the_cpu():
    with pytest.raises(ferrule.Error, match=r"on its CPU:\s+node 'exp' \(Exp\)"):
        on_plugin(PARTLY_TAKEN)


def test_manual_placement_is_not_handed_over():
    session = on_plugin(PARTLY_TAKEN, PREFERRED, placement=ferrule.Manual({"Neg": "toy"}))
    assert providers_of(session) == {"neg": "toy", "exp": "cpu"}
    session = on_plugin(PARTLY_TAKEN, PREFERRED, placement=ferrule.Manual({"Neg": "toy", "Exp": "toy"}))
    assert "node 'exp'" in session.fallback_events[0].error


def test_require_allows_shapes_to_be_computed_on_the_cpu():
    graph = """g (float[n] x) => (float[n] y) {
        [shape] s = Shape(x) [cast] count = Cast<to=1>(s) [sub] y = Sub(x, count)
    }"""
    session = on_plugin(model(graph))
    assert providers_of(session)["sub"] == "toy"
    assert "toy" not in (providers_of(session)["shape"], providers_of(session)["cast"])
    assert_same(session.run({"x": np.float32([5])})["y"], np.float32([4]))


def test_a_device_that_takes_nothing_is_lost_with_an_event():
    session = on_plugin(model("g (float[2,3] x) => (float[2,3] y) { y = Exp(x) }"), PREFERRED)
    (event,) = session.fallback_events
    assert (session.provider, event.provider) == ("cpu", "toy")
    assert "takes none of the nodes" in event.error


@pytest.mark.parametrize(
    ("fail", "words"), [("start", "cannot start.*device is busy"), ("run", "device is lost")]
)
def test_a_failure_is_an_event_under_auto_and_an_error_under_require(fail, words):
    session = on_plugin(TAKEN, PREFERRED, fail)
    assert_runs_taken(session)
    assert (session.provider, [event.provider for event in session.fallback_events]) == ("cpu", ["toy"])
    with pytest.raises(ferrule.Error, match=words) as raised:
        on_plugin(TAKEN, REQUIRED, fail).run(OPERANDS)
    assert raised.value.code == "provider_failure"


def test_a_plugin_that_finds_no_device_loads_and_cannot_start():
    session = ferrule.Session(TAKEN, providers=PREFERRED, registry=registry_with("Absent"))
    assert "finds no device" in session.fallback_events[0].error


def test_a_plugin_of_another_name_is_explained():
    with pytest.raises(ferrule.Error, match="has 'Fixed'"):
        registry_with("Stubborn")


def test_two_libraries_cannot_have_one_provider(tmp_path):
    registry_with()
    with pytest.raises(ferrule.Error, match="already has a provider 'Toy'"):
        registry_with(path=shutil.copy(PLUGIN, tmp_path))


def test_a_file_that_is_no_plugin_is_explained(tmp_path):
    (tmp_path / "libtext.so").write_text("text")
    with pytest.raises(ferrule.Error, match=r"libtext\.so"):
        registry_with("Text", path=tmp_path / "libtext.so")


@pytest.mark.parametrize(("provider", "file"), [("Green", "libgreen.so"), ("Innocent", "libtensorrt_ep.so")])
def test_a_plugin_may_not_be_nvidias(tmp_path, provider, file):
    with pytest.raises(ferrule.Error, match="CUDA or TensorRT under another name"):
        registry_with(provider, path=shutil.copy(PLUGIN, tmp_path / file))
    with pytest.raises(ferrule.Error, match=f"has no '{provider}'"):
        ferrule.Session(TAKEN, providers=ferrule.Require(ferrule.Custom("mine", provider)))


@pytest.fixture
def compiled(tmp_path):
    (tmp_path / "m.onnx").write_bytes(TAKEN)
    report = ferrule.compile(
        tmp_path / "m.onnx", tmp_path / "out.onnx", target="toy", registry=registry_with()
    )
    assert (report.provider, report.format) == ("toy", "ep_context")
    return onnx.load(tmp_path / "out.onnx")


def test_an_engine_is_embedded_and_reloads(compiled):
    (node,) = compiled.graph.node
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    assert (node.op_type, attributes["source"], attributes["embed_mode"]) == ("EPContext", b"Toy", 1)
    assert attributes["ep_sdk_version"].startswith(b"Toy 0.7.0 in ONNX Runtime 1.")
    session = on_plugin(compiled.SerializeToString(), ferrule.Auto(["cpu", "onnxruntime", "toy"]))
    assert session.provider == "toy"
    assert_runs_taken(session)


def test_a_stale_engine_names_both_versions(compiled):
    for attribute in compiled.graph.node[0].attribute:
        attribute.s = (
            attribute.s.replace(b"format-1", b"format-0").replace(b"0.7.0", b"0.6.0")
            if attribute.s
            else attribute.s
        )
    with pytest.raises(ferrule.Error, match=r"from Toy 0\.6\.0.* and Toy 0\.7\.0"):
        on_plugin(compiled.SerializeToString(), PREFERRED)
