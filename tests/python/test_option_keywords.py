"""How Python's keywords and classes become options, and what Python is told about providers."""

import copy
import pickle
import re

import numpy as np
import pytest

import ferrule
from ferrule import Auto, ByPriority, BySize, CpuOnly, Custom, Manual, Require
from graphs import assert_same, model, random

X = random(2, 3)
NEG = model("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"placement": "cpu"}, "option 'placement' must be ferrule.ByPriority()"),
        ({"placement": CpuOnly}, "option 'placement' must be"),
        ({"placement": BySize(1.5)}, "BySize.gpu_threshold_bytes must be an integer"),
        ({"placement": Manual({"Neg": 0})}, "Manual.providers must be a dict"),
        ({"parallel_execution": 1}, "must be True or False"),
        ({"inter_threads": 2**31}, "fits 32 bits"),
        ({"cpu": {"precision": 32}}, "cpu option 'precision' must be a name"),
        ({"cuda": True}, "must be a dict"),
        ({"cuda": {"device": 0}}, "unknown cuda option 'device'. Choose from: device_id, tf32, cuda_graph."),
        ({"cuda": {"device_id": "0"}}, "cuda option 'device_id' must be an integer"),
        ({"cuda": {"tf32": "no"}}, "must be True or False"),
        ({"tensorrt": {"workspace_bytes": 1e9}}, "must be an integer"),
        ({"tensorrt": {"min_shapes": {"x": [1]}}}, "such as 'images:1x3x640x640"),
        ({"provider_options": {"openvino": {"key": 1}}}, "dicts of strings"),
        ({"provider_options": {"openvino": "key=1"}}, "dicts of strings"),
        ({"registry": ["cpu"]}, "must be a ferrule.ProviderRegistry"),
        ({"providers": Auto(["cpu", 1])}, "option 'providers' must be"),
        ({"providers": Require(Custom("a", None))}, "Custom.provider must be a string"),
        ({"providers": Require(Custom("a", "B", {"key": 1}))}, "Custom.options must be a dict of strings"),
        ({"providers": Require(Custom("a", "B", device=0))}, "Custom.device must be a name"),
    ],
)
def test_a_wrong_type_is_a_type_error(options, message):
    with pytest.raises(TypeError, match=re.escape(message)):
        ferrule.Session(NEG, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"placement": BySize(-1)}, "gpu_threshold_bytes is -1"),
        ({"providers": Require("openvino"), "placement": CpuOnly()}, "CpuOnly"),
        ({"providers": Require("openvino"), "placement": BySize()}, "BySize"),
        (
            {"providers": Require("cpu"), "placement": Manual({"Neg": "openvino"})},
            "Manual puts nodes on 'openvino'",
        ),
        ({"providers": Require("cpu"), "cpu": {"precision": "f8"}}, "f8"),
        ({"inter_threads": -1}, "inter_threads"),
        ({"provider_options": {"nobody": {}}}, "nobody"),
        (
            {"providers": Require(Custom("a", "B", device="gpu"))},
            "Custom.device is 'gpu', which is no device",
        ),
        ({"providers": Auto([Custom("fast", "CUDAExecutionProvider"), "cpu"])}, "another name"),
    ],
)
def test_a_wrong_value_is_a_ferrule_error(options, message):
    with pytest.raises(ferrule.Error, match=re.escape(message)):
        ferrule.Session(NEG, **options)


@pytest.mark.parametrize("number", [-7, 2**31, 2**70, -(2**70), np.int64(-7)])
def test_a_gpu_setting_out_of_range_never_blocks_the_cpu(number):
    numbers = ("device_id", "workspace_bytes", "builder_optimization_level", "auxiliary_streams")
    tensorrt = {**dict.fromkeys(numbers, number), "min_shapes": "?", "opt_shapes": None}
    session = ferrule.Session(NEG, cuda={"device_id": number}, tensorrt=tensorrt)
    assert session.provider == "cpu"
    assert_same(session.run({"x": X})["y"], -X)


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("cpu", "cpu:0"),
        (" Metal ", "mlx:0"),
        ("rocm:2", "rocm:2"),
        ("custom:7", "custom:7:0"),
        ("custom:7:1", "custom:7:1"),
    ],
)
def test_a_custom_provider_is_listed_with_its_device(name, device):
    *_, status = ferrule.providers(providers=Auto([Custom("Mine", "NoSuchProvider", device=name)]))
    assert (status.name, status.device, status.available) == ("mine", device, False)
    assert status.reason


def test_selections_and_policies_are_values():
    for value in (
        Auto([Custom("a", "B", {"k": "v"}), "cpu"]),
        ByPriority(),
        BySize(1),
        Manual({"Neg": "cpu"}),
    ):
        assert {value: 1}[pickle.loads(pickle.dumps(value))] == 1
    assert ByPriority() != CpuOnly()
    with pytest.raises(TypeError, match="list"):
        Auto(Custom("a", "B"))


def test_the_registry_orders_a_session_that_selects_nothing():
    registry = ferrule.ProviderRegistry()
    before = copy.copy(registry)
    order = [registry.find("CoreML"), registry.find("cpu")]
    registry.set_priority(order)
    assert registry.priority() == order != before.priority()
    assert "in the order coreml, cpu" in repr(registry)
    assert [event.provider for event in ferrule.Session(NEG, registry=registry).fallback_events] == ["coreml"]


def test_the_registry_lists_what_providers_does():
    registry = ferrule.ProviderRegistry()
    statuses = ferrule.providers()
    assert [registry.get(index).name for index in range(len(registry))] == [
        status.name for status in statuses
    ]
    assert statuses[0] == ferrule.ProviderStatus(name="cpu", device="cpu:0", available=True, reason="")
    assert all(status.available != bool(status.reason) for status in statuses)
    assert registry.get(registry.find("tensorrt")) == ferrule.ProviderEntry(
        name="tensorrt", device="cuda:0", plugin=None
    )
    assert registry.find("nobody") is None


def test_the_registry_refuses_bad_arguments():
    registry = ferrule.ProviderRegistry()
    for wrong in (-1, len(registry), 2**32):
        with pytest.raises(ferrule.Error, match=f"no provider has the id {wrong}"):
            registry.get(wrong)
        with pytest.raises(ferrule.Error, match=f"no provider has the id {wrong}"):
            registry.set_priority([0, wrong])
    with pytest.raises(TypeError, match="Custom"):
        registry.load_plugin("absent.so", "name")
    with pytest.raises(ferrule.Error, match="absent"):
        registry.load_plugin("absent.so", Custom("name"))
    assert repr(registry) == repr(ferrule.ProviderRegistry())


def test_decide_placement():
    gpu = ferrule.decide_placement("Relu", None, ByPriority())
    assert (gpu != "cpu") == ferrule.is_gpu_capable("Relu")
    assert [ferrule.decide_placement("Relu", size, BySize(16)) for size in (15, 16, None)] == [
        "cpu",
        gpu,
        gpu,
    ]
    assert ferrule.decide_placement("Relu", None, CpuOnly()) == "cpu"
    assert ferrule.decide_placement("Relu", 1, Manual({"Relu": "OpenVINO"})) == "openvino"
    assert not ferrule.is_gpu_capable("Frobnicate")
    with pytest.raises(TypeError, match="policy must be"):
        ferrule.decide_placement("Relu", 1, "cpu")


def test_reports_of_a_session_on_the_cpu():
    session = ferrule.Session(NEG, providers=Require("cpu"))
    assert not session.cuda_graph
    assert session.cuda_graph.reason
    assert ferrule.CudaGraphStatus(in_use=True, reason="")
    (step,) = session.steps
    assert step.inputs == [ferrule.StepInput(name="x", type="float32[2,3]", step=None)]
    assert step.graph_outputs == ["y"]
    events = []
    session.run({"x": X}, on_step=events.append)
    assert [(event.bytes, event.thread) for event in events] == [(0, 0)]


def test_compile_takes_one_target_and_the_options_that_it_honours(tmp_path):
    source, destination = tmp_path / "m.onnx", tmp_path / "out.onnx"
    source.write_bytes(model("g (int64[n] i) => (float[n,3] y) { y = Gather(w, i) }", {"w": X}))
    for target in (None, ["cpu"], Auto(["cpu"])):
        with pytest.raises(TypeError, match="target must be one provider"):
            ferrule.compile(source, destination, target)
    for name in ("providers", "placement", "optimize", "profiling"):
        with pytest.raises(TypeError, match=f"unknown compile option '{name}'"):
            ferrule.compile(source, destination, "cpu", **{name: None})
    with pytest.raises(ferrule.Error, match="Gather"):
        ferrule.compile(source, destination, "cpu", inputs={"i": [9]})

    report = ferrule.compile(
        source, destination, target="CPU", inputs={"i": [1]}, dimension_overrides={"n": 1}
    )
    assert report == ferrule.CompileReport(provider="cpu", format="optimized_onnx", external_data=None)
    assert ferrule.inspect(destination).info.inputs[0].shape == (1,)
