"""A process that stays up: its memory, its threads, signals and forks."""

import os
import time

import numpy as np
import pytest

import ferrule
from command_line import call
from graphs import assert_same, model, random
from processes import in_new_process

OUTER = "g (float[n,1] a, float[1,m] b) => (y) { p = Mul(a, b) s = Softmax(p) y = ReduceMax<keepdims=0>(s) }"
GROWING = """g (int64 n, float[k] x) => (y) {
    y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool c, float[] w) {
        w = Concat<axis=0>(v, v)
    }>
}"""
COLLECTING = """g (int64 n, float[k] x) => (y) {
    y = Loop(n, "") <body = b (int64 i, bool c) => (bool c, float[] w) { w = Neg(x) }>
}"""
ENDLESS = """g (float[1] x) => (y) {
    y = Loop("", "", x) <body = b (int64 i, bool c, float[1] v) => (bool c, float[1] w) { w = Neg(v) }>
}"""


def sides(n, m):
    return {"a": np.ones((n, 1), np.float32), "b": np.ones((1, m), np.float32)}


@pytest.mark.parametrize("options", [{}, {"parallel_execution": True, "inter_threads": 2}])
def test_a_run_past_the_memory_limit_is_an_error_and_the_next_works(options):
    session = ferrule.Session(model(OUTER), memory_limit=2**22, **options)
    for _ in range(2):
        with pytest.raises(ferrule.Error, match="memory_limit") as caught:
            session.run(sides(2048, 1024))
        assert caught.value.code == "out_of_memory"
        assert_same(session.run(sides(256, 1024))["y"], np.float32(1 / 1024))


def test_what_earlier_runs_left_does_not_count_against_the_limit():
    data = model(
        "g (float[n] a, float[m] b) => (y) {"
        "c = Softmax(a) d = Softmax(b) e = ReduceMax(c) y = Concat<axis=0>(e, d) }"
    )
    session = ferrule.Session(data, memory_limit=2**22)
    large, small = np.zeros(3 * 2**17, np.float32), np.zeros(1, np.float32)
    kept = [session.run({"a": a, "b": b})["y"] for a, b in [(large, small), (small, large)] * 4]
    assert [len(y) for y in kept] == [2, len(large) + 1] * 4


@pytest.mark.parametrize("graph", [GROWING, COLLECTING])
def test_the_limit_holds_inside_loops(graph):
    session = ferrule.Session(model(graph), memory_limit=2**22)
    with pytest.raises(ferrule.Error, match="memory_limit"):
        session.run({"n": np.int64(10**6), "x": random(1024)})
    assert session.run({"n": np.int64(2), "x": random(1024)})["y"].size in (2048, 4096)


PICKS = ",".join(f"y{i}" for i in range(20)), " ".join(f"y{i} = SequenceAt(s, n)" for i in range(20))


@pytest.mark.parametrize(
    ("graph", "x", "n"),
    [
        ("g (float[k,0] x, int64 n) => (y) { y = SplitToSequence(x, n) }", (2**40, 0), 1),
        (COLLECTING, (1,), 10**5),
        ("g (float[1,4,1] x, int64 n) => (y) { y = DFT<onesided=1>(x, n) }", (1, 4, 1), 100003),
        (f"g (float[k] x, int64 n) => ({PICKS[0]}) {{ s = SequenceConstruct(x) {PICKS[1]} }}", (2**17,), 0),
    ],
    ids=["empty parts", "small results", "tables", "copies"],
)
def test_the_limit_counts_more_than_elements(graph, x, n):
    session = ferrule.Session(model(graph, opset=17), memory_limit=2**22, optimize=False)
    with pytest.raises(ferrule.Error, match="memory_limit"):
        session.run({"x": np.zeros(x, np.float32), "n": np.int64(n)})


def test_outputs_that_are_kept_make_no_run_start_again():
    session, kept, counts = ferrule.Session(model(COLLECTING), memory_limit=2**20), [], set()
    for _ in range(6):
        steps = []
        kept.append(session.run({"n": np.int64(8), "x": random(8192)}, on_step=steps.append))
        counts.add(len(steps))
    assert len(counts) == 1


def test_memory_that_grows_within_a_run_counts_once():
    data = model("""g (float[n] x, float[k] u) => (y) {
        a = Softmax(x) m = ReduceMax(a) z = NonZero(m) f = Cast<to=1>(z) h = Add(u, f) y = ReduceMax(h)
    }""")
    inputs = {"x": random(2**18), "u": random(2**18 + 64)}
    assert ferrule.Session(data, memory_limit=3 * 2**19).run(inputs)["y"].item() == inputs["u"].max()


def test_the_command_takes_a_memory_limit(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model(OUTER))
    words = f"run {tmp_path}/m.onnx --random --dimension-overrides n=1024,m=1024 --memory-limit"
    assert "memory_limit" in call(f"{words} 1000000", 1).stderr
    call(f"{words} 100000000")


MEASURED = '''
    data = model("""g (float[n,m,16] x) => (y) {
        h = MatMul(x, w)  t = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, t)  p = Softmax(scores)
        mixed = MatMul(p, h)  y = ReduceMax(mixed)
    }""", {"w": random(16, 512)})
    x = random(16 * 256 * 16)
    def run(n, m):
        session.run({"x": x[: n * m * 16].reshape(n, m, 16)})
    session = ferrule.Session(data)
    run(1, 1)
    start = status_bytes("RssAnon")
'''


@pytest.mark.unsanitized
def test_memory_follows_the_largest_shape_and_trim_gives_it_back():
    alone = int(in_new_process(MEASURED + '    run(16, 256); print(status_bytes("RssAnon") - start)'))
    code = """
    # Ever larger ones, since growing step by step is what would leave waste behind.
    ceilings = np.linspace([1, 16], [16, 256], 10_000)
    shapes = np.random.default_rng(0).random(ceilings.shape) ** 4 * ceilings
    for n, m in [*(shapes.astype(int) + 1), (16, 256), (3, 7)]:
        run(n, m)
    held = status_bytes("RssAnon") - start
    session.trim()
    print(held, status_bytes("RssAnon") - start)
    run(2, 2)
    """
    held, trimmed = map(int, in_new_process(MEASURED + code).split())
    assert alone > 2**23
    assert held < 1.25 * alone
    assert trimmed < 0.1 * alone


def test_trim_leaves_outputs_and_prepared_runs_alone():
    session = ferrule.Session(model("g (float[4] x) => (float[4] y) { e = Softmax(x) y = Neg(e) }"))
    prepared, before = session.prepare(), session.run({"x": np.zeros(4, np.float32)})["y"]
    session.trim()
    prepared.inputs["x"][...] = 0
    prepared.run()
    assert prepared.outputs["y"].tolist() == before.tolist() == [-0.25] * 4


def test_many_sessions_share_one_set_of_threads():
    code = """
    data = model("g (float[256,256] x) => (y) { y = MatMul(x, x) }")
    before = len(os.listdir("/proc/self/task"))
    sessions = [ferrule.Session(data, providers=ferrule.Require("cpu"), intra_threads=0) for _ in range(20)]
    for session in sessions:
        session.run({"x": random(256, 256)})
    print(len(os.listdir("/proc/self/task")) - before, sessions[0].intra_threads)
    """
    started, cores = map(int, in_new_process(code).split())
    assert started == cores - 1


@pytest.mark.parametrize("options", [{}, {"parallel_execution": True, "inter_threads": 2}])
@pytest.mark.parametrize("way", ["session.run(x)", "session.run_into(x, {'y': random(1)})"])
def test_ctrl_c_ends_an_endless_loop(way, options):
    code = f"""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    session, x = ferrule.Session(model({ENDLESS!r}), **{options}), {{"x": random(1)}}
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        {way}
    with pytest.raises(ferrule.Error) as caught:
        session.run(x, timeout=0.01)
    print(caught.value.code)
    """
    assert in_new_process(code) == "deadline_exceeded\n"


def test_the_time_in_the_queue_counts_against_a_timeout():
    endless, x = ferrule.Session(model(ENDLESS)), {"x": random(1)}
    blocking = ferrule.Cancellation()
    for _ in os.sched_getaffinity(0):
        endless.run_async(x, cancellation=blocking)
    late = ferrule.Session(model(OUTER)).run_async(sides(1, 1), timeout=0.05)
    time.sleep(0.1)
    blocking.cancel()
    assert late.exception().code == "deadline_exceeded"


@pytest.mark.unsanitized
@pytest.mark.parametrize(("first", "in_child"), [("openvino", "cpu"), ("onnxruntime", "onnxruntime")])
def test_another_runtime_does_not_hang_a_forked_child(first, in_child):
    code = f"""
    data = model("g (float[n,64] x) => (y) {{ y = MatMul(x, w) }}", {{"w": random(64, 256)}})
    session = ferrule.Session(data, providers=ferrule.Auto(["{first}", "cpu"]), intra_threads=2)
    x = {{"x": random(256, 64)}}
    expected = session.run(x)["y"]
    threading.Event().wait(0.3)  # Until the other runtime's threads sleep.
    if os.fork() == 0:
        signal.alarm(20)
        print(np.allclose(session.run(x)["y"], expected, atol=1e-4), session.provider, flush=True)
        del session
        os._exit(0)
    print(os.wait()[1], session.provider)
    """
    assert in_new_process(code) == f"True {in_child}\n0 {first}\n"


@pytest.mark.unsanitized
def test_a_child_that_is_forked_in_the_middle_of_runs_works():
    code = """
    data = model(
        "g (float[n,64] x) => (y, z) { y = MatMul(x, w) z = Dropout(y, ratio, trains) }",
        {"w": random(64, 256), "ratio": np.float32(0.5), "trains": np.array(True)},
    )
    session = ferrule.Session(data, intra_threads=2, profiling="never_written")
    x = {"x": random(64, 64)}
    expected = session.run(x)["y"]
    def keep_running():
        while True:
            session.run(x)
            session.run_async({"x": random(1, 64)}).result()
    for _ in range(2):
        threading.Thread(target=keep_running, daemon=True).start()
    statuses = set()
    for _ in range(40):
        if (child := os.fork()) == 0:
            signal.alarm(20)
            results = [session.run(x), session.run_async(x).result()]
            os._exit(0 if all(np.array_equal(result["y"], expected) for result in results) else 1)
        statuses.add(os.waitpid(child, 0)[1])
    print(statuses, flush=True)
    os._exit(0)
    """
    assert in_new_process(code) == "{0}\n"
