"""Independent steps at once. The dispatcher and the memory plan have their own tests in tests/runtime."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrule
from graphs import model, random
from random_blocks import BLOCKS
from random_graphs import generate

PARALLEL = {"parallel_execution": True, "inter_threads": 2}
BRANCHES = model(
    """g (float[n, 256] x) => (float[n, 256] y) {
        a = MatMul(x, u)  b = Tanh(a)  c = MatMul(b, v)
        d = MatMul(x, v)  e = Erf(d)  f = MatMul(e, u)
        y = Max(c, f)
    }""",
    {"u": random(256, 256) / 16, "v": random(256, 256, seed=1) / 16},
)
X = {"x": random(256, 256)}


def bits(outputs):
    return {name: (value.shape, value.tobytes()) for name, value in outputs.items()}


def run_until_shared(session):
    """The threads of the first run in which a worker woke in time to take a step."""
    for _ in range(1000):
        events = []
        session.run(X, on_step=events.append)
        if len(threads := {event.thread for event in events}) > 1:
            return threads
    return {0}


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_keeps_its_bits(seed):
    data, feeds = generate(seed, BLOCKS)
    for optimize in (False, True):
        in_order = ferrule.Session(data, optimize=optimize)
        parallel = ferrule.Session(
            data, optimize=optimize, parallel_execution=True, inter_threads=3, intra_threads=1 + seed % 2
        )
        for run in (0, 0, 1, 0):
            assert bits(parallel.run(feeds[run])) == bits(in_order.run(feeds[run]))


def test_branches_run_on_two_threads():
    assert run_until_shared(ferrule.Session(BRANCHES, **PARALLEL)) == {0, 1}


@pytest.mark.parametrize("options", [{"inter_threads": 2}, {"parallel_execution": True}])
def test_it_takes_both_options(options):
    session, events = ferrule.Session(BRANCHES, **options), []
    for _ in range(10):
        session.run(X, on_step=events.append)
    assert {event.thread for event in events} == {0}


def test_on_step_stays_on_the_calling_thread_and_may_run_the_session():
    session, threads, steps = ferrule.Session(BRANCHES, **PARALLEL), set(), []
    expected = bits(ferrule.Session(BRANCHES).run(X))

    def on_step(event):
        threads.add(threading.get_ident())
        steps.append(event.step)
        assert bits(session.run(X)) == expected

    assert bits(session.run(X, on_step=on_step)) == expected
    assert threads == {threading.get_ident()}
    assert sorted(steps) == list(range(len(session.steps)))


def test_a_trace_has_a_track_for_each_thread(tmp_path):
    session = ferrule.Session(BRANCHES, profiling=str(tmp_path / "trace"), **PARALLEL)
    run_until_shared(session)
    assert {event["tid"] for event in json.loads(session.end_profiling().read_text())["traceEvents"]} == {
        0,
        1,
    }


def test_callers_may_run_at_once():
    session = ferrule.Session(BRANCHES, intra_threads=2, **PARALLEL)
    feeds = [{"x": random(rows, 256)} for rows in (1, 64, 200, 0) * 4]
    with ThreadPoolExecutor(3) as callers:
        results = list(callers.map(session.run, feeds))
    assert list(map(bits, results)) == list(map(bits, map(ferrule.Session(BRANCHES).run, feeds)))


def test_loops_and_data_dependent_shapes_beside_branches():
    data = model(
        """g (float[64, 64] x, int64 trips) => (float[64, 64] y, int64[2, n] places) {
            a = MatMul(x, x)  b = Relu(x)  places = NonZero(b)  c = Tanh(a)  d = Sin(x)
            e = Loop(trips, "", d) <body = turn (int64 i, bool go, v) => (bool on, w) {
                on = Identity(go)  p = MatMul(v, x)  q = MatMul(x, v)  r = Max(p, q)  w = Tanh(r)
            }>
            y = Add(c, e)
        }"""
    )
    in_order, parallel = ferrule.Session(data), ferrule.Session(data, **PARALLEL)
    for seed in range(4):
        feed = {"x": random(64, 64, seed=seed), "trips": np.array(3 * seed)}
        assert bits(parallel.run(feed)) == bits(in_order.run(feed))


def test_an_error_names_its_node_and_the_session_goes_on():
    data = model(
        """g (float[64, 64] x, int64[1] i) => (float[64, 64] y) {
            a = MatMul(x, x)  b = Tanh(x)  [pick] c = Gather(b, i)  y = Add(a, c)
        }"""
    )
    session, x = ferrule.Session(data, **PARALLEL), random(64, 64)
    with pytest.raises(ferrule.Error, match=r"node 'pick' \(Gather\)"):
        session.run({"x": x, "i": np.array([64])})
    feed = {"x": x, "i": np.array([3])}
    assert bits(session.run(feed)) == bits(ferrule.Session(data).run(feed))
