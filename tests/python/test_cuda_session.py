"""Sessions on the CUDA provider: CUDA graphs, memory, device tensors and failures."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrule
import gpu_networks as networks
from cuda_backends import CPU, CUDA, ROUNDED, assert_matches, has_gpu
from graphs import assert_same, model, random

AUTO = ferrule.Auto(["cuda", "cpu"])
WEIGHTS = random(8, 8)
X = random(2, 8)
FIXED = {"dimension_overrides": {"n": 2}}
LAYER = model("g (float[n,8] x) => (float[n,8] y) { p = MatMul(x, w)  y = Softmax(p) }", {"w": WEIGHTS})


def layer(x):
    scores = np.exp(x @ WEIGHTS)
    return scores / scores.sum(-1, keepdims=True)


def check_layer(session, x=X):
    assert_same(session.run({"x": x})["y"], layer(x), ROUNDED)


def test_replays_follow_their_inputs(gpu):
    session = ferrule.Session(LAYER, providers=CUDA, **FIXED)
    prepared = session.prepare()
    assert not prepared.inputs["x"].any()
    for seed in range(4):
        x = random(2, 8, seed=seed)
        check_layer(session, x)
        prepared.inputs["x"][...] = -x
        prepared.run()
        assert_same(prepared.outputs["y"], layer(-x), ROUNDED)
    assert (session.cuda_graph.in_use, session.cuda_graph.reason) == (True, "")


def test_a_replay_is_one_launch_between_pinned_copies(double):
    prepared = ferrule.Session(LAYER, providers=CUDA, **FIXED).prepare()
    events = ("capture", "replay", "launch", "upload", "download", "pageable copy", "allocate", "synchronize")
    assert double.during(prepared.run, "capture", "replay") == (1, 0)
    assert double.during(prepared.run, *events) == (0, 1, 0, 1, 1, 0, 0, 1)


RESHAPED = "g (float[2,8] x, int64[2] s) => (float[2,8] y) { t = Abs(s)  r = Reshape(x, t)  y = Add(r, x) }"


@pytest.mark.parametrize(
    ("data", "options", "reason"),
    [
        (LAYER, {"cuda": {"cuda_graph": False}, **FIXED}, "cuda.cuda_graph is off"),
        (LAYER, {}, "'x' is float32[n,8], and shapes must be fixed"),
        (LAYER, {"providers": AUTO, **FIXED}, "not required"),
        (LAYER, {"parallel_execution": True, "inter_threads": 2, **FIXED}, "parallel_execution is on"),
        (LAYER, {"providers": CPU, **FIXED}, "no step keeps its values on a device"),
        (model(RESHAPED), {}, "several segments"),
        (
            model("g (float[2,8] x) => (float[2,8] y, int64[2] s) { y = Abs(x)  s = Shape(x) }"),
            {},
            "needs the host",
        ),
        (model("g (float[0,8] x) => (float[0,8] y) { y = Abs(x) }"), {}, "fixed and positive"),
    ],
    ids=["off", "open", "auto", "parallel", "cpu", "segments", "host step", "empty"],
)
def test_a_session_says_why_it_has_no_graph(double, data, options, reason):
    session = ferrule.Session(data, **{"providers": CUDA, **options})
    assert not session.cuda_graph.in_use
    assert reason in session.cuda_graph.reason
    given = {"x": X[:0] if "positive" in reason else X, "s": np.array([-2, 8])}
    inputs = {value.name: given[value.name] for value in session.info.inputs}
    expected = ferrule.Session(data, providers=CPU).run(inputs)
    assert double.during(
        lambda: [assert_matches(session.run(inputs), expected, ROUNDED) for _ in range(3)], "capture"
    ) == (0,)


def test_a_graph_is_captured_again_when_a_value_that_shapes_it_changes(gpu):
    data = model("g (float[2,8] x, int64[1] a, int64[1] b) => (float[1,8] y) { y = Slice(x, a, b) }")
    session = ferrule.Session(data, providers=CUDA)
    for row in (0, 0, 1, 1, 0):
        np.testing.assert_array_equal(
            session.run({"x": X, "a": np.array([row]), "b": np.array([row + 1])})["y"], X[row : row + 1]
        )
    assert session.cuda_graph.in_use


@pytest.mark.parametrize("event", ["captured launch", "capture"])
def test_a_failed_capture_runs_uncaptured_and_says_so(double, capfd, event):
    session = ferrule.Session(LAYER, providers=CUDA, **FIXED)
    double.fail_at(event)
    assert double.during(
        lambda: [check_layer(session, random(2, 8, seed=seed)) for seed in range(3)], "replay"
    ) == (0,)
    assert not session.cuda_graph.in_use
    assert "the capture failed" in session.cuda_graph.reason
    assert f"fail at this {event}" in session.cuda_graph.reason
    assert capfd.readouterr().err.count("without a CUDA graph") == 1


def test_sessions_load_capture_and_replay_at_once(gpu):
    data = networks.bert(networks.Network("float32"))
    inputs = [networks.tokens(2, 9, seed) for seed in range(5)]
    expected = [ferrule.Session(data, providers=CPU).run(given) for given in inputs]

    def load():
        return ferrule.Session(data, providers=CUDA, dimension_overrides={"batch": 2, "length": 9})

    def work(session):
        for turn in range(400 if gpu == "hardware" else 10):
            assert_matches(session.run(inputs[turn % 5]), expected[turn % 5], ROUNDED)
        assert session.cuda_graph.in_use

    shared = load()
    jobs = [lambda: work(shared)] * 2 + [lambda: [work(load()) for _ in range(3)]] * 2
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: job(), jobs))


def test_a_profile_times_each_step_and_shows_transfers(gpu, tmp_path):
    session = ferrule.Session(LAYER, providers=CUDA, profiling=tmp_path / "p", **FIXED)
    check_layer(session)
    events = [event["args"] for event in json.loads(session.end_profiling().read_text())["traceEvents"]]
    assert [(event["kernel"], event["bytes"]) for event in events] == [
        ("upload", 64),
        ("cublaslt", 0),
        ("softmax", 0),
        ("download", 64),
    ]
    assert {event["device"] for event in events} == {"cuda:0"}


def test_weights_go_up_once_and_all_memory_comes_back(double):
    blocks = double.live_blocks()
    session = ferrule.Session(networks.resnet(networks.Network("float32")), providers=CUDA)
    for batch in (1, 3, 2):
        assert double.during(
            lambda batch=batch, run=session.run: run({"x": random(batch, 3, 32, 32)}), "upload", "download"
        ) == (1, 1)
    del session
    assert double.live_blocks() == blocks


def test_only_fixed_shapes_are_timed_and_equal_layers_only_once(double):
    n = networks.Network("float32")
    data = n.finish(n.linear(n.linear(n.input("x", ["n", 128]), 128, 128), 128, 128))
    for overrides, counts in (({}, (1, 0)), ({"n": 64}, (0, 1))):
        session = ferrule.Session(data, providers=CUDA, dimension_overrides=overrides)
        assert (
            double.during(lambda session=session: session.run({"x": random(64, 128)}), "plan", "timed plan")
            == counts
        )


def test_tf32_is_used_only_if_it_is_allowed(gpu):
    data = model("g (float[256,256] a, float[256,256] b) => (float[256,256] y) { y = MatMul(a, b) }")
    inputs = {"a": random(256, 256), "b": random(256, 256, seed=1)}
    exact = inputs["a"].astype(np.float64) @ inputs["b"]
    errors = [
        np.abs(ferrule.Session(data, providers=CUDA, cuda={"tf32": tf32}).run(inputs)["y"] - exact).max()
        for tf32 in (False, True)
    ]
    assert errors[0] < 2e-4 < 2e-3 < errors[1]


def test_device_id_picks_the_gpu(double):
    session = ferrule.Session(LAYER, providers=CUDA, cuda={"device_id": 1})
    assert {step.device for step in session.steps} == {"cuda:1"}
    check_layer(session)


@pytest.mark.parametrize("device_id", [-1, 99])
def test_a_bad_device_id_is_a_failure_to_start(gpu, device_id):
    with pytest.raises(ferrule.Error, match=f"cuda.device_id is {device_id}"):
        ferrule.Session(LAYER, providers=CUDA, cuda={"device_id": device_id})
    session = ferrule.Session(LAYER, providers=AUTO, cuda={"device_id": device_id})
    assert (session.provider, [event.provider for event in session.fallback_events]) == ("cpu", ["cuda"])


def test_device_tensors_go_in_and_out(gpu):
    session = ferrule.Session(LAYER, providers=CUDA, **FIXED)
    first = session.run({"x": X}, output_device="cuda")["y"]
    assert (first.shape, first.dtype, first.device) == ((2, 8), np.float32, "cuda:0")
    with pytest.raises(TypeError):
        np.asarray(first)
    second = session.run({"x": first}, output_device="cuda")["y"]
    session.run_into({"x": second}, {"y": first})
    session.run_into({"x": first}, {"y": first})
    del session
    expected = layer(layer(layer(layer(layer(X)))))
    assert_same(ferrule.Session(LAYER, providers=CUDA).run({"x": first})["y"], expected, ROUNDED)
    with pytest.raises(ferrule.Error, match="is on cuda:0, but the session runs on the CPU"):
        ferrule.Session(LAYER, providers=CPU).run({"x": first})


def test_device_tensors_never_visit_the_host_unless_it_needs_them(double):
    session = ferrule.Session(LAYER, providers=CUDA)
    x = session.run({"x": X}, output_device="cuda")["y"]
    assert double.during(lambda: session.run({"x": x}, output_device="cuda"), "upload", "download") == (0, 0)
    assert double.during(lambda: session.run({"x": x}), "await")[0] > 0
    mixed = ferrule.Session(
        model("g (float[2,8] x) => (float[2,8] y) { a = Atan(x)  b = Abs(a)  y = Tan(b) }"), providers=AUTO
    )
    assert_same(
        session.run({"x": mixed.run({"x": x}, output_device="cuda")["y"]})["y"], layer(layer(X)), ROUNDED
    )


@pytest.mark.hardware
def test_pytorch_tensors_go_in_and_out_on_hardware():
    if not has_gpu():
        pytest.skip("this machine has no NVIDIA GPU")
    import torch

    session = ferrule.Session(LAYER, providers=CUDA, **FIXED)
    busy = torch.randn(8192, 8192, device="cuda")
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            source, x, y = (
                torch.from_numpy(X).cuda(),
                torch.zeros(17, device="cuda")[1:].view(2, 8),
                torch.empty(2, 8, device="cuda"),
            )
            # The input is written only after a long product, for which the session must wait.
            _ = busy @ busy
            x.copy_(source)
            session.run_into({"x": x}, {"y": y})
            assert_same(y.cpu().numpy(), layer(X), ROUNDED)
            assert torch.equal(torch.from_dlpack(session.run({"x": x}, output_device="cuda")["y"]), y)


def test_a_loop_on_the_cpu_drives_a_body_on_the_gpu(gpu):
    data = model(
        """g (float[2,8] x, int64 count) => (float[2,8] y) {
            y = Loop(count, , x) <body = b (int64 i, bool go, float[2,8] v) => (bool on, float[2,8] r) {
                on = Identity(go)  p = MatMul(v, w)  r = Softmax(p) }> }""",
        {"w": WEIGHTS},
    )
    session = ferrule.Session(data, providers=AUTO)
    assert {node.op_type: node.provider for node in session.placement}.items() >= {
        "Loop": "cpu",
        "MatMul": "cuda",
    }.items()
    assert_same(session.run({"x": X, "count": np.array(3)})["y"], layer(layer(layer(X))), ROUNDED)


@pytest.mark.parametrize(
    "event", ["start", "allocate", "plan", "upload", "launch", "download", "synchronize"]
)
def test_any_failure_is_an_error_under_require_and_a_fallback_under_auto(double, event):
    def load_and_run(providers):
        session = ferrule.Session(LAYER, providers=providers)
        check_layer(session)
        return session

    for occurrence in range(1, double.during(lambda: load_and_run(CUDA), event)[0] + 1):
        double.fail_at(event, occurrence)
        with pytest.raises(ferrule.Error, match=f"fail at this {event}"):
            load_and_run(CUDA)
        double.fail_at(event, occurrence)
        session = load_and_run(AUTO)
        assert (session.provider, [lost.provider for lost in session.fallback_events]) == ("cpu", ["cuda"])


def test_running_out_of_memory_leaves_the_session_usable(gpu, request):
    # Each part is 8 GB, and all are needed twice: for their maximum, and then with that maximum.
    n = networks.Network("float32")
    total = n.op("Expand", n.input("x", [1]), n.input("shape", [1], np.int64))
    parts = [n.op("Add", total, i + 0.5) for i in range(40)]
    for op_type in ("Max", "Min"):
        for part in parts:
            total = n.op(op_type, total, part)
    data = n.finish(n.op("ReduceMin", total))
    session = ferrule.Session(data, providers=CUDA)
    small = {"x": np.float32([1]), "shape": np.array([4])}
    if gpu == "double":
        request.getfixturevalue("double").fail_at("allocate")
    with pytest.raises(ferrule.Error) as caught:
        session.run({**small, "shape": np.array([2_000_000_000])})
    assert caught.value.code == "out_of_memory"
    assert_matches(session.run(small), ferrule.Session(data, providers=CPU).run(small))


def test_a_tensor_past_the_limit_is_refused(double):
    data = model("g (float[1] x, int64[1] shape) => (float[1] y) { e = Expand(x, shape)  y = ReduceMin(e) }")
    with pytest.raises(ferrule.Error, match="past the CUDA provider's limit"):
        ferrule.Session(data, providers=CUDA).run({"x": np.float32([1]), "shape": np.array([2**31])})


def test_a_model_compiled_for_cuda_is_plain_onnx(gpu, tmp_path):
    source, compiled = tmp_path / "source.onnx", tmp_path / "compiled.onnx"
    source.write_bytes(networks.resnet(networks.Network("float32")))
    report = ferrule.compile(source, compiled, target="cuda", dimension_overrides={"batch": 1})
    assert (report.provider, report.format) == ("cuda", "optimized_onnx")
    inputs = {"x": random(1, 3, 32, 32)}
    expected = ferrule.Session(source, providers=CPU).run(inputs)
    for providers in (CUDA, CPU):
        assert_matches(ferrule.Session(compiled, providers=providers).run(inputs), expected, ROUNDED)


def test_require_lists_what_is_declined(double):
    data = model("g (double[4] x, float[4] z) => (double[4] y, float[4] t) { y = Abs(x)  t = Atan(z) }")
    with pytest.raises(
        ferrule.Error, match=r"(?s)Abs is not implemented for float64.*Atan is not implemented"
    ):
        ferrule.Session(data, providers=CUDA)


def test_an_operator_that_expands_to_itself_is_declined_once(double):
    data = model("g (int64[3] i, int64 n, float[2] v) => (float[3,?] y) { y = OneHot(i, n, v) }")
    with pytest.raises(ferrule.Error, match="OneHot is not implemented"):
        ferrule.Session(data, providers=CUDA)


@pytest.mark.parametrize("policy", [ferrule.BySize(0), ferrule.Manual({"MatMul": "cuda", "Softmax": "cuda"})])
def test_a_cpu_that_the_policy_passed_over_takes_over(double, policy):
    session = ferrule.Session(LAYER, providers=ferrule.Auto(["cpu", "cuda"]), placement=policy)
    double.fail_at("launch")
    check_layer(session)
    assert [event.provider for event in session.fallback_events] == ["cuda"]


def test_a_request_that_no_provider_can_serve_moves_nothing(double):
    session = ferrule.Session(
        model("g (float[1] x, int64[1] n) => (float[?] y) { y = Expand(x, n) }"), providers=AUTO
    )
    with pytest.raises(ferrule.Error):
        session.run({"x": random(1), "n": np.array([2**50])})
    assert (session.provider, session.fallback_events) == ("cuda", [])


def test_a_fallback_runs_the_model_once(double):
    data = model(
        "g (float[4] x) => (float[4] y) { a = Relu(x)  r = RandomUniformLike<seed=1.0>(a)  y = Add(a, r) }"
    )
    session = ferrule.Session(data, providers=AUTO)
    double.fail_at("launch")
    assert_matches(session.run({"x": random(4)}), ferrule.Session(data, providers=CPU).run({"x": random(4)}))
    assert session.provider == "cpu"


def test_the_default_of_an_input_goes_up_once(double):
    session = ferrule.Session(
        model(
            "g (float[2,8] x, float[8,8] w) => (float[2,8] y) { p = MatMul(x, w)  y = Softmax(p) }",
            {"w": WEIGHTS},
        ),
        providers=CUDA,
    )
    assert double.during(lambda: check_layer(session), "upload") == (1,)
    assert_same(session.run({"x": X, "w": 0 * WEIGHTS})["y"], np.full((2, 8), 1 / 8, np.float32))
    check_layer(session)


def test_no_graph_is_claimed_while_a_profile_records(double, tmp_path):
    session = ferrule.Session(LAYER, providers=CUDA, profiling=tmp_path / "trace", **FIXED)
    assert "profile" in session.cuda_graph.reason
    session.end_profiling()
    assert session.cuda_graph.in_use


def test_a_deadline_ends_the_wait_for_a_turn(double):
    session = ferrule.Session(LAYER, providers=CUDA)
    codes = set()

    def queue_behind(_event):
        with ThreadPoolExecutor(1) as pool:
            codes.add(pool.submit(session.run, {"x": X}, timeout=0.01).exception().code)

    session.run({"x": X}, on_step=queue_behind)
    assert codes == {"deadline_exceeded"}


def test_attention_leaves_the_nodes_of_another_provider(double):
    data = networks.vit(networks.Network("float32"))
    session = ferrule.Session(data, providers=AUTO, placement=ferrule.Manual({"Gather": "cuda"}))
    gathers = [step.provider for step in session.steps if step.op_type == "Gather"]
    assert len(gathers) >= 3
    assert set(gathers) == {"cuda"}
