"""`ferrule.compile` for the CPU: what it checks, what it refuses, and what it leaves behind."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from graphs import assert_same, model, random, run_ort

LAYER = """g (float[batch,16] x) => (float[batch,32] y) {
    w = Transpose(t)
    product = MatMul(x, w)
    same = Identity(product)
    biased = Add(same, b)
    y = Relu(biased)
    unread = Neg(y)
}"""
WEIGHTS = {"t": random(32, 16), "b": random(32)}
PROBED = (
    '<ir_version: 10, opset_import: ["": 18, "test": 1]> g (float[2] x) => (float[2] y) { y = test.Probe(x) }'
)


@pytest.fixture
def destination(tmp_path):
    """A name in an empty folder."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "compiled.onnx"


@pytest.fixture
def save(tmp_path):
    def write(data):
        (tmp_path / "source.onnx").write_bytes(data)
        return tmp_path / "source.onnx"

    return write


@pytest.fixture
def layer(save):
    return save(model(LAYER, WEIGHTS))


def probe(kernel):
    return [
        ferrule.CustomOperator(
            "test", "Probe", lambda types, _: types[0], lambda values, _: kernel(values[0])
        )
    ]


def probed_model():
    return onnx.parser.parse_model(PROBED).SerializeToString()


def files_beside(destination):
    return sorted(path.name for path in destination.parent.iterdir())


def test_the_result_is_simplified_standard_onnx(layer, destination):
    report = ferrule.compile(layer, destination, target="CPU")
    assert (report.provider, report.format, report.external_data) == ("cpu", "optimized_onnx", None)
    assert files_beside(destination) == ["compiled.onnx"]

    written = onnx.load(destination)
    onnx.checker.check_model(written, full_check=True)
    # A session fuses these three into one private operator.
    assert [node.op_type for node in written.graph.node] == ["MatMul", "Add", "Relu"]
    inputs = {"x": random(3, 16)}
    expected = ferrule.Session(layer).run(inputs)["y"]
    np.testing.assert_array_equal(ferrule.Session(destination).run(inputs)["y"], expected)
    assert_same(run_ort(str(destination), inputs)[0], expected)


def test_the_format_is_recorded(layer, destination):
    ferrule.compile(layer, destination, target="cpu")
    assert ferrule.Session(destination).info.metadata == {
        "ferrule.format": "optimized_onnx",
        "ferrule.format_version": "1",
        "ferrule.target": "cpu",
        "ferrule.version": ferrule.__version__,
    }


def test_a_file_of_format_version_1_still_opens():
    """Release 0.1.0 compiled it from LAYER and WEIGHTS. It is never written again."""
    session = ferrule.Session(Path(__file__).with_name("compiled_v1.onnx"))
    assert session.info.metadata["ferrule.format_version"] == "1"
    x = random(3, 16)
    assert_same(session.run({"x": x})["y"], np.maximum(x @ WEIGHTS["t"].T + WEIGHTS["b"], 0))


def test_dimension_overrides_are_stored(layer, destination):
    ferrule.compile(layer, destination, target="cpu", dimension_overrides={"batch": 5}, intra_threads=2)
    assert ferrule.Session(destination).prepare().outputs["y"].shape == (5, 32)


def test_the_result_needs_none_of_the_sources_files(tmp_path, destination):
    source = tmp_path / "source.onnx"
    onnx.save(
        onnx.load_from_string(model(LAYER, WEIGHTS)),
        source,
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
    )
    ferrule.compile(source, destination, target="cpu")
    (tmp_path / "weights").unlink()
    assert ferrule.Session(destination.read_bytes()).run({"x": random(1, 16)})["y"].shape == (1, 32)


def test_optimized_onnx_can_be_compiled_again(layer, destination):
    ferrule.compile(layer, destination, target="cpu")
    ferrule.compile(destination, destination.with_name("again.onnx"), target="cpu")
    assert destination.with_name("again.onnx").read_bytes() == destination.read_bytes()


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("nowhere")])
def test_an_existing_destination_is_refused(layer, destination, make):
    make(destination)
    before = destination.lstat()
    with pytest.raises(ferrule.Error, match="already exists"):
        ferrule.compile(layer, destination, target="cpu")
    assert destination.lstat() == before


def test_a_destination_that_appears_meanwhile_is_kept(save, destination):
    def kernel(x):
        destination.write_text("mine")
        return x

    with pytest.raises(ferrule.Error, match="already exists"):
        ferrule.compile(save(probed_model()), destination, target="cpu", custom_operators=probe(kernel))
    assert (files_beside(destination), destination.read_text()) == (["compiled.onnx"], "mine")


def test_a_missing_folder_is_named(layer, destination):
    with pytest.raises(ferrule.Error, match=r"cannot write .*absent/x\.onnx.*No such file"):
        ferrule.compile(layer, destination.parent / "absent" / "x.onnx", target="cpu")


ENGINE = """<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]>
    g (float[2] x) => (float[2] y) { y = com.microsoft.EPContext<source="Other", ep_cache_context="?">(x) }"""
PICKY = "g (float[n] x) => (float[3,7] y) { shape = Constant<value_ints=[3,7]>() y = Reshape(x, shape) }"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (onnx.parser.parse_model(ENGINE).SerializeToString(), {}, "is compiled already"),
        (b"not a model", {}, "cannot load"),
        (probed_model(), {}, "test::Probe"),
        (model(PICKY), {}, "does not run on made-up inputs"),
        (model(PICKY), {"inputs": {"x": np.zeros(21)}}, "input 'x' is float64"),
        (model(LAYER, WEIGHTS), {"target": "abacus"}, "abacus"),
        (model(LAYER, WEIGHTS), {"target": "cuda", "cuda": {"device_id": -1}}, "CUDA"),
        (model(LAYER, WEIGHTS), {"cpu": {"max_isa": "mmx"}}, "mmx"),
        (model(LAYER, WEIGHTS), {"dimension_overrides": {"depth": 2}}, "depth"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_leaves_nothing(save, destination, data, options, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.compile(save(data), destination, **{"target": "cpu", **options})
    assert files_beside(destination) == []


def test_given_inputs_are_used_and_the_others_made_to_fit(save, destination):
    graph = PICKY.replace("float[n] x", "float[n] a, float[n] b").replace("y = R", "x = Add(a, b) y = R")
    ferrule.compile(save(model(graph)), destination, target="cpu", inputs={"a": random(21)})
    assert destination.exists()


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[1,4] x, int64[n] i) => (float[n,4] y) { y = Gather(x, i) }",
        "g (float[1,1,h,w] x) => (float[1,1,?,?] y) { y = MaxPool<kernel_shape=[7,7]>(x) }",
        "g (int32[n] a, int32[n] b) => (int32[n] y) { y = Div(a, b) }",
        "g (seq(float[2]) s, optional(string[n]) o) => (float[?] y, bool z) "
        "{ y = ConcatFromSequence<axis=0>(s) z = OptionalHasElement(o) }",
        "g (float16[4] x) => (float16[4] y) { minus = Neg(x) y = Log(minus) }",
        'g (bool go, float[2] x) => (float[2] y) { y = Loop("", go, x)'
        "<body = b (int64 i, bool c, float[2] v)"
        "=> (bool d, float[2] w) { d = Identity(c) w = Neg(v) }> }",
    ],
    ids=["index", "image", "divisor", "containers", "nan", "flag"],
)
def test_inputs_are_made_up(save, destination, graph):
    assert ferrule.compile(save(model(graph)), destination, target="cpu").provider == "cpu"


def test_random_outputs_need_only_types_and_ranks(save, destination):
    graph = """g (float[1000] x) => (float[1000] noise, int64[1,?] where) {
        noise = RandomNormalLike(x)
        positive = Relu(noise)
        where = NonZero(positive)
    }"""
    ferrule.compile(save(model(graph)), destination, target="cpu")
    session = ferrule.Session(destination)
    first, second = (session.run({"x": random(1000)})["noise"] for _ in range(2))
    assert not np.array_equal(first, second)


def test_a_kill_while_the_result_is_checked_leaves_nothing(save, destination):
    """The operator's first call is the source's, and its second that of the model which has been written."""
    script = """if True:
        import itertools, os, signal, sys
        import ferrule
        calls = itertools.count(1)
        def kernel(values, _):
            if next(calls) == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            return values[0]
        probe = ferrule.CustomOperator("test", "Probe", lambda types, _: types[0], kernel)
        ferrule.compile(sys.argv[1], sys.argv[2], target="cpu", custom_operators=[probe])
    """
    source = save(probed_model())
    killed = subprocess.run([sys.executable, "-c", script, source, destination], check=False)
    assert (killed.returncode, destination.exists()) == (-signal.SIGKILL, False)
    assert [
        path for path in destination.parent.iterdir() if not path.name.startswith(".ferrule-compile-")
    ] == []
    ferrule.compile(source, destination, target="cpu", custom_operators=probe(lambda x: x))
    assert destination.exists()
