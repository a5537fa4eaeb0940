"""Models past the limits, and machines that run out of memory or disk."""

import subprocess

import numpy as np
import onnx
import pytest

import ferrule
from command_line import EXECUTABLE
from graphs import model, random
from processes import in_new_process
from wire import field

EMPTY = model("g (float[1] x) => (float[1] x) {}")
GRAPH, NODE, INITIALIZER, INPUT, ATTRIBUTE = 7, 1, 5, 1, 5
NO_FLOATS = field(1, 0) + field(2, 1)


def expanded(count):
    return model("g () => (y) { y = ConstantOfShape(s) }", {"s": np.int64(count)})


def doubled(times):
    nodes = " ".join(f"v{i + 1} = Concat<axis=0>(v{i}, v{i})" for i in range(times))
    return model(f"g () => (v{times}) {{ {nodes} }}", {"v0": random(4)})


PAST_A_LIMIT = {
    "nodes": (lambda: EMPTY + field(GRAPH, field(NODE, b"") * 10**7), "1000000 nodes"),
    "initializers": (
        lambda: EMPTY + field(GRAPH, field(INITIALIZER, NO_FLOATS) * 10**7),
        "1000000 initializers",
    ),
    "names": (lambda: EMPTY + field(GRAPH, field(NODE, field(INPUT, b"") * 10**7)), "8000000 inputs"),
    "attributes": (
        lambda: EMPTY + field(GRAPH, field(NODE, field(ATTRIBUTE, b"") * 10) * 10**6),
        "1000000 attributes",
    ),
    "one node": (lambda: EMPTY + field(GRAPH, field(NODE, field(ATTRIBUTE, b"") * 10**7)), "on one node"),
    "rank": (lambda: expanded([1] * 17), "16"),
    "bytes": (lambda: expanded([2**21, 2**21]), "4 TiB"),
    "overflow": (lambda: expanded([2**40, 2**40]), "too many elements"),
    "doubling": (lambda: doubled(80), "63 bits"),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_model_past_a_limit_is_refused_within_a_cap(tmp_path, name):
    make, words = PAST_A_LIMIT[name]
    (tmp_path / "m.onnx").write_bytes(make())
    code = """
    cap_memory(2**30)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    with pytest.raises(ferrule.Error) as caught:
        ferrule.Session(sys.argv[1], providers=ferrule.Require("cpu")).run({})
    print(caught.value)
    """
    assert words in in_new_process(code, tmp_path / "m.onnx")


@pytest.mark.unsanitized
@pytest.mark.parametrize("fill", ["Expand(c{}, s)", "DequantizeLinear(narrow, c{})"])
def test_folding_stops_before_a_small_file_takes_much_memory(tmp_path, fill):
    count = 2000
    fills = "narrow = Expand(one, s) "
    fills += " ".join(f"v{i} = {fill.format(i)} w{i + 1} = Add(w{i}, v{i})" for i in range(count))
    weights = {"s": np.int64([10**6]), "one": np.int8(1), **{f"c{i}": np.float32(i) for i in range(count)}}
    (tmp_path / "m.onnx").write_bytes(model(f"g (float[1] w0) => (w{count}) {{ {fills} }}", weights))
    code = """
    session = ferrule.Session(sys.argv[1], providers=ferrule.Require("cpu"))
    print(status_bytes("VmHWM"))
    """
    assert int(in_new_process(code, tmp_path / "m.onnx")) < 2.5 * 2**30


@pytest.fixture
def large(tmp_path):
    """A folder with a model of 64 MiB."""
    data = model("g (float[n,1024] x) => (y) { y = MatMul(x, w) }", {"w": np.ones((1024, 16384), np.float32)})
    (tmp_path / "m.onnx").write_bytes(data)
    return tmp_path


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "attempt",
    [
        'ferrule.Session("m.onnx", providers=cpu, intra_threads=2)',
        "session.run(x)",
        'ferrule.compile("m.onnx", "out.onnx", target="cpu", pack_weights=True)',
    ],
)
def test_running_out_of_memory_is_an_error_that_leaves_nothing(large, attempt):
    code = f"""
    cpu, x = ferrule.Require("cpu"), {{"x": random(1024, 1024)}}
    session = ferrule.Session("m.onnx", providers=cpu)
    before, files = status_bytes("VmSize"), len(os.listdir("/proc/self/fd"))
    for mebibytes in range(4, 2000, 12):
        cap_memory(mebibytes << 20)
        try:
            {attempt}
            break
        except ferrule.Error as error:
            assert error.code == "out_of_memory", error
        cap_memory(None)
        assert os.listdir() == ["m.onnx"] and len(os.listdir("/proc/self/fd")) == files
        assert status_bytes("VmSize") < before + (16 << 20)
    print(mebibytes)
    """
    assert 40 < int(in_new_process(code, cwd=large)) < 1000


@pytest.mark.parametrize("limit", [0, 2**20, 2**26 + 2**13])
def test_running_out_of_disk_is_an_error_that_leaves_nothing(large, limit):
    """Packing pads the last, narrow weight, so the largest limit is met by the packed file alone."""
    proto = onnx.load(large / "m.onnx")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(random(1024, 1), "v"))
    proto.graph.node.append(onnx.helper.make_node("MatMul", ["x", "v"], ["z"]))
    proto.graph.output.add(name="z")
    onnx.save(proto, large / "m.onnx")
    code = f"""
    resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, -1))
    with pytest.raises(ferrule.Error) as caught:
        ferrule.compile("m.onnx", "out.onnx", target="cpu", pack_weights=True)
    print(caught.value.code, os.listdir())
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    ferrule.compile("m.onnx", "out.onnx", target="cpu", pack_weights=True)
    """
    assert in_new_process(code, cwd=large) == "io ['m.onnx']\n"
    assert ferrule.Session(large / "out.onnx").packed_weights.in_use


@pytest.mark.parametrize("words", ["run m.onnx --random -o .", "compile m.onnx -o c.onnx --target cpu"])
def test_the_command_loses_nothing_on_a_full_disk(tmp_path, words):
    (tmp_path / "m.onnx").write_bytes(model("g (float[1] x) => (y) { y = Add(x, w) }", {"w": random(4096)}))
    (tmp_path / "y.npy").write_text("earlier")
    command = ["sh", "-c", f'ulimit -f 4 && exec "$0" {words}', EXECUTABLE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "cannot write" in done.stderr) == (1, True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.onnx", "y.npy"]
    assert (tmp_path / "y.npy").read_text() == "earlier"
