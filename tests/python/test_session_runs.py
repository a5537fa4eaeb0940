"""`run`, `run_into` and `prepare`: their options, their errors, and threads."""

import gc
import math
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import ferrule
from graphs import assert_same, model, random

PAIR = model("g (float[n,3] x) => (float[n,3] z, float[n,3] a) { a = Relu(x) z = Neg(x) }")
X = random(2, 3)
W = random(256, 256)
PRODUCT = model("g (float[n,256] x) => (float[n,256] y) { h = MatMul(x, w) y = MatMul(h, w) }", {"w": W})


@pytest.fixture
def session():
    """A session that must still work after the test, whatever that did to it."""
    session = ferrule.Session(PAIR)
    yield session
    assert_same(session.run({"x": X})["z"], -X)


@pytest.mark.parametrize(("outputs", "names"), [(None, ["z", "a"]), (["a"], ["a"]), (("a", "z"), ["a", "z"])])
def test_outputs_come_in_order(session, outputs, names):
    assert list(session.run({"x": X}, outputs)) == names


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"inputs": {"image": X}}, "'image'.*'x'"),
        ({"inputs": {"x": X, "extra": object()}}, "'extra'"),
        ({"inputs": {}}, "'x'"),
        ({"inputs": {"x": X.astype(np.float64)}}, r"float64\[2,3\].*float32\[n,3\].*[Cc]ast"),
        ({"inputs": {"x": X[0]}}, r"float32\[3\].*float32\[n,3\]"),
        ({"inputs": {"x": X.T}}, r"float32\[3,2\].*float32\[n,3\]"),
        ({"inputs": {"x": X}, "outputs": ["logits"]}, "'logits'.*'z'"),
        ({"inputs": {"x": X}, "timeout": -1}, "timeout"),
        ({"inputs": {"x": X}, "timeout": math.nan}, "timeout"),
    ],
)
def test_a_wrong_call_says_what_the_model_takes(session, arguments, words):
    with pytest.raises(ferrule.Error, match=f"(?s){words}") as raised:
        session.run(**arguments)
    assert raised.value.code == "invalid_argument"


def test_an_input_may_replace_a_default():
    session = ferrule.Session(model("g (float[2,3] x, float[2,3] w) => (y) { y = Sub(x, w) }", {"w": X}))
    assert_same(session.run({"x": X, "w": -X})["y"], 2 * X)
    assert_same(session.run({"x": X})["y"], 0 * X)


def test_cancellation_stops_a_run_between_steps():
    session, cancellation, seen = ferrule.Session(PRODUCT), ferrule.Cancellation(), []
    assert not cancellation.is_cancelled

    def cancel(event):
        seen.append(event.step)
        cancellation.cancel()

    with pytest.raises(ferrule.Error) as raised:
        session.run({"x": W}, cancellation=cancellation, on_step=cancel)
    assert (raised.value.code, len(seen), cancellation.is_cancelled) == ("cancelled", 1, True)


def test_a_timeout_stops_a_run(session):
    with pytest.raises(ferrule.Error) as raised:
        session.run({"x": X}, timeout=0)
    assert raised.value.code == "deadline_exceeded"


@pytest.mark.parametrize("timeout", [60, 1e30, math.inf])
def test_a_distant_timeout_stops_nothing(session, timeout):
    assert_same(session.run({"x": X}, timeout=timeout)["z"], -X)


def test_on_step_reports_time_and_work():
    session, events = ferrule.Session(PRODUCT), []
    session.run({"x": W[:8]}, on_step=events.append)
    assert [session.steps[event.step].outputs for event in events] == [["float32[n,256]"]] * 2
    assert [event.flops for event in events] == [2 * 8 * 256 * 256] * 2
    assert all(0 < event.seconds < 10 for event in events)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_in_on_step_reaches_the_caller(session, error):
    def fail(_):
        raise error

    with pytest.raises(error):
        session.run({"x": X}, on_step=fail)


def test_run_into_writes_the_buffers_that_it_is_given(session):
    a = np.empty_like(X)
    assert session.run_into({"x": X}, {"a": a}) is None
    assert_same(a, np.maximum(X, 0))


def test_run_into_may_overwrite_its_input(session):
    x, a = X.copy(), np.empty_like(X)
    session.run_into({"x": x}, {"z": a, "a": x})
    assert_same(a, -X)
    assert_same(x, np.maximum(X, 0))


BAD_BUFFERS = {
    "float64": np.zeros((2, 3)),
    r"float32\[3,3\]": np.zeros((3, 3), np.float32),
    "not contiguous": np.zeros((3, 2), np.float32).T,
    "read-only": np.frombuffer(bytes(24), np.float32).reshape(2, 3),
    "not aligned": np.frombuffer(bytearray(25), np.float32, offset=1).reshape(2, 3),
    "byte order": np.zeros((2, 3), ">f4"),
    "'list' object": [[0.0] * 3] * 2,
}


@pytest.mark.parametrize("words", BAD_BUFFERS)
@pytest.mark.parametrize(("good", "bad"), [("z", "a"), ("a", "z")])
def test_run_into_checks_every_buffer_before_it_writes_any(session, good, bad, words):
    untouched = np.full_like(X, 7)
    with pytest.raises(ferrule.Error, match=f"'{bad}'.*{words}"):
        session.run_into({"x": X}, {good: untouched, bad: BAD_BUFFERS[words]})
    assert_same(untouched, np.full_like(X, 7))


COPIED_TYPES = [("string", np.array(["a", "", "é"], object)), ("int4", np.array([-8, 7, 1], ml_dtypes.int4))]


@pytest.mark.parametrize(("name", "x"), COPIED_TYPES)
def test_buffers_work_for_types_that_must_be_copied(name, x):
    session = ferrule.Session(model(f"g ({name}[3] x) => ({name}[3] y) {{ y = Identity(x) }}", opset=21))
    y, prepared = np.empty_like(x), session.prepare()
    session.run_into({"x": x}, {"y": y})
    prepared.inputs["x"][...] = x
    prepared.run()
    assert y.tolist() == prepared.outputs["y"].tolist() == x.tolist()


def test_prepared_buffers_persist():
    prepared = ferrule.Session(PAIR, dimension_overrides={"n": 2}).prepare()
    gc.collect()
    x, z = prepared.inputs["x"], prepared.outputs["z"]
    assert_same(x, np.zeros_like(X))
    x[...] = X
    for _ in range(2):
        z.fill(0)
        prepared.run()
        assert_same(z, -X)
    assert repr(prepared) == "<ferrule.PreparedRun (x: float32[2,3]) -> (z: float32[2,3], a: float32[2,3])>"
    del prepared
    assert_same(x, X)


def test_a_prepared_buffer_cannot_be_replaced():
    with pytest.raises(TypeError):
        ferrule.Session(PAIR, dimension_overrides={"n": 2}).prepare().inputs["x"] = X


def test_prepare_names_the_open_dimension(session):
    with pytest.raises(ferrule.Error, match=r"(?s)'n'.*dimension_overrides"):
        session.prepare()


@pytest.mark.parametrize("intra_threads", [1, 2])
def test_threads_share_a_session(intra_threads):
    session = ferrule.Session(PRODUCT, intra_threads=intra_threads)
    batches = [random(1 + 7 * index % 50, 256, seed=index) for index in range(100)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run({"x": x})["y"], batches))
    for x, y in zip(batches, results, strict=True):
        assert_same(y, session.run({"x": x})["y"], 0)


@pytest.mark.parametrize("work", ["load", "run"])
def test_the_gil_is_released(work):
    session, go, ran = ferrule.Session(PRODUCT), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only if this one lets go by itself.
    try:
        other.start()
        go.set()
        for _ in range(1000):
            if ran:
                break
            ferrule.Session(PRODUCT) if work == "load" else session.run({"x": W})
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_session_works_on_both_sides_of_a_fork():
    session = ferrule.Session(PRODUCT, intra_threads=2)
    expected = session.run({"x": W})["y"]

    def run_again():
        assert_same(session.run({"x": W})["y"], expected, 0)

    child = multiprocessing.get_context("fork").Process(target=run_again, daemon=True)
    child.start()
    run_again()
    child.join(60)
    assert child.exitcode == 0


def test_run_async_gives_a_future():
    session = ferrule.Session(model("g (float x) => (float y) { y = Neg(x) }"))
    futures = [session.run_async({"x": float(x)}, ["y"], timeout=60) for x in range(20)]
    assert [future.result()["y"] for future in futures] == [-x for x in range(20)]
    assert session.run_async({}).exception().code == "invalid_argument"
