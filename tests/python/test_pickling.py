"""Sessions pickle as their model and options."""

import copy
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import ferrule
from graphs import assert_same, model, random

W, X = random(8, 4), {"x": random(2, 8)}
DENSE = "g (float[n,8] x) => (float[n,4] y) { y = MatMul(x, w) }"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model(DENSE, {"w": W}))
    return tmp_path / "m.onnx"


def predict(session):
    return session.run(X)["y"], session.intra_threads, session.info.inputs[0].shape


@pytest.mark.parametrize("kind", [Path, str, Path.read_bytes])
def test_another_process_gets_the_model_and_its_options(path, kind):
    overrides = {"n": 2}
    session = ferrule.Session(kind(path), intra_threads=2, dimension_overrides=overrides)
    overrides["n"] = 3
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        y, threads, shape = pool.submit(predict, session).result()
    assert_same(y, X["x"] @ W)
    assert (threads, shape) == (2, (2, 8))


@pytest.mark.parametrize(
    "options",
    [
        {"providers": ferrule.Require("openvino")},
        {"providers": ferrule.Auto(["openvino", "cpu"]), "placement": ferrule.Manual({"MatMul": "cpu"})},
        {"providers": ferrule.Auto(["cpu"]), "placement": ferrule.BySize(gpu_threshold_bytes=8)},
        {"placement": ferrule.ByCost(), "cpu": {"max_isa": "portable"}},
        {"placement": ferrule.CpuOnly(), "optimize": False},
        {"placement": ferrule.ByPriority(), "registry": ferrule.ProviderRegistry()},
    ],
)
def test_a_copy_is_placed_like_the_original(path, options):
    session = ferrule.Session(path, **options)
    for twin in (pickle.loads(pickle.dumps(session)), copy.deepcopy(session)):
        assert (twin.placement, twin.steps, twin.hardware) == (
            session.placement,
            session.steps,
            session.hardware,
        )


def test_a_relative_path_survives_a_change_of_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    session = ferrule.Session("m.onnx")
    monkeypatch.chdir("/")
    assert_same(pickle.loads(pickle.dumps(session)).run(X)["y"], X["x"] @ W)


def test_another_model_at_the_path_is_never_taken_for_it(path):
    os.utime(path, (2, 2))
    session, late = ferrule.Session(path), ferrule.Session(path)
    data = pickle.dumps(session)
    os.utime(path, (1, 1))
    assert_same(pickle.loads(data).run(X)["y"], X["x"] @ W)
    path.write_bytes(model(DENSE, {"w": -W}))
    os.utime(path, (2, 2))
    with pytest.raises(ferrule.Error, match="is not the model"):
        pickle.loads(data)
    with pytest.raises(ferrule.Error, match="has changed"):
        pickle.dumps(late)
    path.unlink()
    with pytest.raises(ferrule.Error) as caught:
        pickle.loads(data)
    assert caught.value.code == "not_found"


def test_a_buffer_that_may_have_changed_is_refused(path):
    with pytest.raises(TypeError, match="from a path or from bytes"):
        pickle.dumps(ferrule.Session(bytearray(path.read_bytes())))
