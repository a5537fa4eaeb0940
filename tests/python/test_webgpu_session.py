"""Sessions on the WebGPU provider: options, reports, limits, threads and tensors on the device."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrule
import ferrule.ort
import gpu_networks as networks
from graphs import assert_same, model, random
from webgpu_backends import BOTH, CPU, WEBGPU, status

RELU = model("g (float[n] x) => (float[n] y) { y = Relu(x) }")


def test_a_software_adapter_must_be_allowed(lavapipe):
    refused = status(device_id=lavapipe["device_id"])
    assert not refused.available
    assert "webgpu.allow_software" in refused.reason
    session = ferrule.Session(RELU, providers=BOTH, webgpu={"device_id": lavapipe["device_id"]})
    assert (session.provider, [event.provider for event in session.fallback_events]) == ("cpu", ["webgpu"])


def test_reports_name_the_adapter(webgpu):
    session, found = ferrule.Session(RELU, providers=WEBGPU, webgpu=webgpu), status(**webgpu)
    assert session.hardware == {"webgpu": found.hardware}
    assert found.hardware
    assert found.device == session.steps[0].device == f"webgpu:{webgpu['device_id']}"


@pytest.mark.parametrize("device_id", [-1, 99])
def test_an_adapter_that_does_not_exist_gets_the_list(lavapipe, device_id):
    with pytest.raises(
        ferrule.Error, match=f"device_id is {device_id}, which is no adapter: 0 is .*llvmpipe"
    ):
        ferrule.Session(RELU, providers=WEBGPU, webgpu={"device_id": device_id})


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("g (double[4] x) => (double[4] y) { y = Neg(x) }", "WGSL has no float64"),
        ("g (uint8[4,2] x) => (uint8[2,4] y) { y = Transpose(x) }", "WGSL has no uint8"),
        ("g (int64[4] x) => (int64[4] y) { y = Add(x, x) }", "WGSL has no int64"),
        ("g (float[4] x) => (int64[4] y) { y = Cast<to=7>(x) }", "to int64, which WGSL lacks"),
        ("g (float[4] x) => (float[4] y) { y = Sum(x, x, x, x, x, x, x, x) }", "more than 7 inputs"),
        ("g (float[n,600000000] x) => (float[n,?] y) { y = Relu(x) }", "past the adapter's limit of"),
    ],
)
def test_a_node_is_declined_with_the_reason(webgpu, graph, reason):
    (node,) = ferrule.Session(model(graph), providers=BOTH, webgpu=webgpu).placement
    assert node.provider == "cpu"
    assert reason in node.declined["webgpu"]


@pytest.mark.parametrize(
    ("op_type", "count", "message"),
    [("Relu", 2**25 + 1, "a tensor of 134217732 bytes is past"), ("ReduceMax", 2**24 + 9, "a loop of")],
)
def test_a_limit_that_only_a_run_shows_is_a_fallback(lavapipe, op_type, count, message):
    data, x = model(f"g (float[n] x) => (float[m] y) {{ y = {op_type}(x) }}"), np.zeros(count, np.float32)
    x[-1] = 3
    required = ferrule.Session(data, providers=WEBGPU, webgpu=lavapipe)
    with pytest.raises(ferrule.Error, match=message) as caught:
        required.run({"x": x})
    assert caught.value.code == "provider_failure"
    assert required.run({"x": x[-(2**24) + 1000 :]})["y"][-1] == 3
    session = ferrule.Session(data, providers=BOTH, webgpu=lavapipe)
    assert session.run({"x": x})["y"][-1] == 3
    assert (session.provider, message in session.fallback_events[0].error) == ("cpu", True)


def test_results_stay_on_the_device_for_another_session(webgpu):
    device, x = f"webgpu:{webgpu['device_id']}", random(7)
    first = ferrule.Session(RELU, providers=WEBGPU, webgpu=webgpu)
    held = first.run({"x": x}, output_device=device)["y"]
    del first
    second = ferrule.Session(
        model("g (float[n] x) => (float[n] y) { y = Neg(x) }"), providers=WEBGPU, webgpu=webgpu
    )
    np.testing.assert_array_equal(second.run({"x": held})["y"], -np.maximum(x, 0))
    second.run_into({"x": held}, {"y": held})
    other, host = ferrule.DeviceArray.empty([7], np.float32, device), np.empty(7, np.float32)
    for source, destination in ((held, other), (other, other), (other, host)):
        ferrule.copy_into(source, destination)
    np.testing.assert_array_equal(host, -np.maximum(x, 0))
    with pytest.raises(BufferError, match="no addresses"):
        held.__dlpack__()


def test_threads_share_sessions_and_sessions_share_the_device(webgpu):
    data = networks.bert(networks.Network("float32"))
    sessions = [ferrule.Session(data, providers=WEBGPU, webgpu=webgpu) for _ in range(2)]
    feeds = [networks.tokens(1 + seed % 2, 5 + seed, seed) for seed in range(12)]
    expected = [sessions[0].run(feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: sessions[i % 2].run(feeds[i]), range(len(feeds)))
        np.testing.assert_equal(list(results), expected)


@pytest.mark.parametrize("parallel", [False, True])
def test_host_steps_see_every_download(webgpu, parallel):
    data = model("""g (float[n] x, float[m] none) => (float[n] y, float[m] z) {
        a = Exp(x)  b = Neg(x)  e = Abs(none)  c = Sin(a)  d = Cos(b)  z = Sin(e)  y = Add(c, d) }""")
    session = ferrule.Session(
        data, providers=BOTH, webgpu=webgpu, parallel_execution=parallel, inter_threads=2
    )
    for seed in range(3):
        x = random(999, seed=seed)
        assert_same(session.run({"x": x, "none": random(seed)})["y"], np.sin(np.exp(x)) + np.cos(-x))


def test_a_deadline_that_passes_in_a_submission_is_an_error(lavapipe):
    session = ferrule.Session(
        model("g (float[768,768] x) => (float[?,?] y) { y = MatMul(x, x) }"),
        providers=WEBGPU,
        webgpu=lavapipe,
    )
    given = {"x": random(768, 768)}
    session.run(given)
    with pytest.raises(ferrule.Error, match="deadline"):
        session.run(given, timeout=0.002)


def test_a_loop_runs_its_body_there(webgpu):
    data = model("""g (int64 n, float[3] x) => (float[3] y) { y = Loop(n, , x) <body =
        b (int64 i, bool go, float[3] v) => (bool again, float[3] w) {
        again = Identity(go)  w = Add(v, v) }> }""")
    session = ferrule.Session(data, providers=BOTH, webgpu=webgpu)
    assert_same(session.run({"n": np.array(5), "x": random(3)})["y"], 32 * random(3))
    assert {node.op_type: node.provider for node in session.placement}["Add"] == "webgpu"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_falls_back(lavapipe):
    session = ferrule.Session(RELU, providers=BOTH, webgpu=lavapipe)
    session.run({"x": random(3)})
    if (child := os.fork()) == 0:
        is_right = False
        try:
            is_right = (
                session.run({"x": np.float32([2])})["y"] == 2 and "forked" in session.fallback_events[0].error
            )
        finally:
            os._exit(0 if is_right else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_it_is_a_target_of_compile(webgpu, tmp_path):
    (tmp_path / "in.onnx").write_bytes(networks.resnet(networks.Network("float32")))
    given = {"x": random(1, 3, 32, 32)}
    report = ferrule.compile(
        tmp_path / "in.onnx", tmp_path / "out.onnx", "webgpu", inputs=given, webgpu=webgpu
    )
    assert (report.provider, report.format) == ("webgpu", "optimized_onnx")
    (actual,) = ferrule.Session(tmp_path / "out.onnx", providers=WEBGPU, webgpu=webgpu).run(given).values()
    assert_same(actual, *ferrule.Session(tmp_path / "in.onnx", providers=CPU).run(given).values())


def test_onnx_runtimes_name_selects_it(webgpu):
    options = {**webgpu, "preferredLayout": "NHWC"}
    session = ferrule.ort.InferenceSession(RELU, providers=[("WebGpuExecutionProvider", options)])
    assert session.get_providers()[0] == "WebGpuExecutionProvider"
    np.testing.assert_array_equal(session.run(None, {"x": np.float32([-1, 2])}), [[0, 2]])
