"""`ferrule.ray` on a cluster of two nodes on loopback. An actor takes seconds to start, so jobs are few."""

import gc
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx.parser
import pyarrow as pa
import pytest
import ray
from ray.cluster_utils import Cluster

import ferrule
import ferrule.ray
from graphs import model

pytestmark = pytest.mark.unsanitized

ROOT = Path(__file__).parents[2]
NODE_CPUS = 2
DOUBLE = model("g (float[n, 2] x) => (float[n, 2] y) { y = Add(x, x) }")


@pytest.fixture(scope="module")
def cluster():
    # The path of a socket has at most 107 bytes, which is too few for pytest's own folders.
    with tempfile.TemporaryDirectory(prefix="ray") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # Or Ray writes one to the home folder.
        # Without these, Ray replaces 127.0.0.1 with the machine's outer address.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        # Even with the dashboard and the statistics off, this process queries the clouds' metadata services.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(
                    num_cpus=NODE_CPUS,
                    node_ip_address="127.0.0.1",
                    include_dashboard=False,
                    include_log_monitor=False,
                    no_monitor=True,
                )
            ray.init(address=nodes.address, log_to_driver=False)
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
            yield
        finally:
            ray.shutdown()
            nodes.shutdown()


def witness(folder, fatal_row):
    """An identity operator that logs each run, and kills the first actor to reach `fatal_row`."""
    sessions = []  # Each actor has its own copy. It keeps them alive, so that no two share an id.

    def kernel(inputs, _):
        (x,) = inputs
        (actor,) = [item for item in gc.get_objects() if issubclass(type(item), ferrule.ray._Inference)]
        sessions.append(actor.session)
        run = {
            "pid": os.getpid(),
            "node": ray.get_runtime_context().get_node_id(),
            "session": id(actor.session),
            "threads": actor.session.intra_threads,
            "rows": x[:, 0].astype(int).tolist(),
        }
        with (folder / f"{os.getpid()}.log").open("a") as log:
            print(json.dumps(run), file=log)
        # Or the actor that starts first might do the whole job.
        deadline = time.monotonic() + 120
        while len(list(folder.glob("*.log"))) < 2:
            assert time.monotonic() < deadline, "the second actor got no work"
            time.sleep(0.02)
        if fatal_row in run["rows"] and not (folder / "killed").exists():
            (folder / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return x

    return ferrule.CustomOperator("test", "Witness", lambda types, _: types[0], kernel)


def test_no_row_is_lost_or_doubled_when_an_actor_is_killed(cluster, tmp_path):
    data = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18, "test": 1]> '
        "g (float[n, 2] x) => (float[n, 2] y) { seen = test.Witness(x)  y = Mul(seen, seen) }"
    ).SerializeToString()
    rows = [{"id": i, "x": np.array([i, -i / 2], np.float32)} for i in range(240)]
    dataset = ray.data.from_items(rows, override_num_blocks=8)
    # Each batch leaves the actor at once, so the task that dies has already delivered some of its rows.
    dataset.context.target_max_block_size = 1
    fatal_row = 119  # The last of a block, which has four batches.

    done = ferrule.ray.map_batches(
        dataset,
        data,
        batch_size=8,
        num_cpus=NODE_CPUS,
        concurrency=2,
        custom_operators=[witness(tmp_path, fatal_row)],
    ).materialize()

    assert done.num_blocks() >= 8 * 4
    results = sorted(done.take_all(), key=lambda row: row["id"])
    assert [row["id"] for row in results] == list(range(240))
    assert all(list(row) == ["id", "y"] for row in results)
    np.testing.assert_array_equal([row["y"] for row in results], [row["x"] ** 2 for row in rows])

    runs = [json.loads(line) for log in tmp_path.glob("*.log") for line in log.read_text().splitlines()]
    assert {run["node"] for run in runs} == {node["NodeID"] for node in ray.nodes()}
    assert {run["threads"] for run in runs} == {NODE_CPUS}
    # Two actors and the one that replaced the killed one, with a session each.
    assert len({run["pid"] for run in runs}) == len({(run["pid"], run["session"]) for run in runs}) == 3
    killed = int((tmp_path / "killed").read_text())
    for row in (fatal_row, fatal_row - 8):
        assert sorted(run["pid"] == killed for run in runs if row in run["rows"]) == [False, True]


def test_the_example_in_the_docs(cluster, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/ray.md").read_text(), re.DOTALL)
    monkeypatch.chdir(ROOT)
    names = {}
    exec(example, names)
    session = ferrule.Session("examples/shapes/shapes.onnx")
    (expected,) = session.run({"image": np.zeros((1, 3, 32, 32), np.float32)})["probabilities"]
    assert sorted(row["id"] for row in names["rows"]) == list(range(20))
    for row in names["rows"]:
        assert list(row) == ["id", "probabilities"]
        np.testing.assert_allclose(row["probabilities"], expected, atol=1e-5)


def test_an_actor_checks_columns_that_the_driver_cannot_know(cluster):
    dataset = ray.data.from_items([{"id": 0}]).map_batches(lambda batch: batch, batch_size=1)
    results = ferrule.ray.map_batches(dataset, DOUBLE, batch_size=2, concurrency=(1, 1))
    with pytest.raises(Exception, match=r"input 'x' reads the column 'x', but the columns are \['id'\]"):
        results.take_all()


@pytest.fixture(scope="module")
def dataset(cluster):
    return ray.data.from_items([{"id": 0, "x": np.zeros(2, np.float32)}])


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"intra_thread": 2}, TypeError, "unknown option 'intra_thread'"),
        ({"intra_threads": -1}, ferrule.Error, "intra_threads is -1"),
        ({"profiling": "trace"}, ValueError, "would leave no trace"),
        ({"registry": ferrule.ProviderRegistry()}, ValueError, "cannot be sent"),
        ({"cuda": {"tf32": True}}, ValueError, "Set num_gpus"),
        ({"batch_size": 0}, ValueError, "batch_size is 0"),
        ({"num_cpus": -1}, ValueError, "num_cpus is -1"),
        ({"concurrency": (3, 2)}, ValueError, "concurrency is"),
        ({"input_columns": {"x": "z"}}, ValueError, "input 'x' reads the column 'z'"),
        ({"input_columns": {"z": "x"}}, ValueError, r"names 'z', but the inputs are \['x'\]"),
        ({"output_columns": {"z": "z"}}, ValueError, r"names 'z', but the outputs are \['y'\]"),
        ({"output_columns": {"y": "id"}}, ValueError, "would replace the column 'id'"),
        ({"output_columns": ["y"]}, TypeError, "must be a dict"),
        ({"output_columns": {}}, ValueError, "is empty"),
        ({"keep_columns": ["z"]}, ValueError, "keep_columns names 'z'"),
        ({"keep_columns": ["id", "id"]}, ValueError, "'id' twice"),
        ({"keep_columns": "id"}, TypeError, "must be a list"),
        ({"dimension_overrides": {"n": 4}}, ValueError, r"input 'x' has the shape \(4, 2\)"),
        ({"dimension_overrides": {"n": 1}}, ValueError, "unless batch_size is 1"),
        ({"model": "absent.onnx"}, ferrule.Error, "absent.onnx"),
        ({"model": 3}, TypeError, "a path or bytes"),
        ({"dataset": []}, TypeError, "must be a ray.data.Dataset"),
    ],
)
def test_the_driver_refuses_a_mistake(dataset, keywords, error, message):
    with pytest.raises(error, match=message):
        ferrule.ray.map_batches(**{"dataset": dataset, "model": DOUBLE, "batch_size": 4} | keywords)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("(float y) { y = ReduceSum<keepdims = 0>(x) }", "is a scalar"),
        ("(float[2, n] y) { y = Transpose(x) }", "has the shape"),
        ("(seq(float[n, 2]) y) { y = SequenceConstruct(x) }", "is a sequence"),
    ],
)
def test_the_driver_refuses_an_output_without_rows(dataset, output, message):
    with pytest.raises(ValueError, match=f"output 'y' {message}"):
        ferrule.ray.map_batches(dataset, model(f"g (float[n, 2] x) => {output}"), batch_size=4)


@pytest.fixture
def local_actor(dataset, monkeypatch):
    """Makes in this process what `map_batches` would have Ray make in an actor."""

    def construct(_, kind, *, fn_constructor_args, num_cpus, num_gpus, **__):
        context = SimpleNamespace(get_assigned_resources=lambda: {"CPU": num_cpus, "GPU": num_gpus})
        with monkeypatch.context() as patch:
            patch.setattr(ray, "get_runtime_context", lambda: context)
            return kind(*fn_constructor_args)

    monkeypatch.setattr(ray.data.Dataset, "map_batches", construct)
    monkeypatch.setattr(ray.data.Dataset, "schema", lambda *_, **__: None)
    return lambda data, **keywords: ferrule.ray.map_batches(dataset, data, batch_size=4, **keywords)


@pytest.mark.parametrize(
    ("cpus", "given", "threads"), [(0, None, 1), (0.5, None, 1), (2.9, None, 2), (3, None, 3), (3, 2, 2)]
)
def test_threads_follow_the_cpus_unless_given(local_actor, cpus, given, threads):
    assert local_actor(DOUBLE, num_cpus=cpus, intra_threads=given).session.intra_threads == threads


def test_an_idle_gpu_gets_a_warning(local_actor):
    with pytest.warns(UserWarning, match="has reserved a GPU, but the model runs on the CPU"):
        local_actor(DOUBLE, num_gpus=1, providers=ferrule.Require("cpu"))


def test_an_engine_that_the_cpu_cannot_load_is_left_to_the_actors(local_actor, tmp_path):
    (tmp_path / "model.onnx").write_bytes(DOUBLE)
    ferrule.compile(tmp_path / "model.onnx", tmp_path / "engine.onnx", target="openvino")
    actor = local_actor(tmp_path / "engine.onnx", providers=ferrule.Require("openvino"))
    assert actor.session.provider == "openvino"


def test_columns_are_mapped_and_kept_as_they_are(local_actor):
    data = model(
        "g (float[n, 1, 2] x, string[n] s) => (float[n, 1, 2] y, string[n] t, float total) "
        "{ y = Neg(x)  t = Identity(s)  total = ReduceSum<keepdims = 0>(x) }"
    )
    lists = pa.array([[[1, 2]], [[3, 4]]], pa.list_(pa.list_(pa.float32())))
    batch = pa.table({"id": [2**60 + 1, None], "lists": lists, "s": ["a", "b"], "other": [0, 0]})
    result = local_actor(
        data, input_columns={"x": "lists"}, output_columns={"t": "t", "y": "lists"}, keep_columns=["s", "id"]
    )(batch)
    assert result.column_names == ["s", "id", "t", "lists"]
    assert result.select(["s", "id"]) == batch.select(["s", "id"])
    assert result["t"].to_pylist() == ["a", "b"]
    np.testing.assert_array_equal(result["lists"].to_pylist(), [[[-1, -2]], [[-3, -4]]])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2], None], "the column 'x' has nulls"),
        ([[1, 2], [3, None]], "the column 'x' has nulls"),
        ([[1, 2], [3]], r"both the shapes \(1,\) and \(2,\)"),
        ([[1, 2, 3], [4, 5, 6]], r"output 'y' has the shape \(3, 2\) for 2 rows"),
    ],
)
def test_an_actor_refuses_a_bad_batch(local_actor, rows, message):
    actor = local_actor(model("g (float[n, m] x) => (float[m, n] y) { y = Transpose(x) }"))
    with pytest.raises(ValueError, match=message):
        actor(pa.table({"x": pa.array(rows, pa.list_(pa.float32()))}))


def test_ray_is_optional():
    script = "import sys, ferrule; assert 'ray' not in sys.modules; sys.modules['ray'] = None; "
    done = subprocess.run(
        [sys.executable, "-c", script + "import ferrule.ray"], capture_output=True, text=True, check=False
    )
    assert done.stderr.endswith("Run: pip install 'ray[data]'\n")
