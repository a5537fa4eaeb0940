"""Weights that `compile` packs: mapped where they fit, and packed again with a warning anywhere else."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from command_line import call, report
from graphs import assert_same, model, random, run_ort

NETWORK = """g (float[batch,32,12,12] x) => (float[batch,10] y) {
    wide = Conv<pads=[1,1,1,1]>(x, w3, b)
    active = Relu(wide)
    each = Conv<group=32>(active, depthwise)
    mixed = Conv(each, w1)
    pooled = GlobalAveragePool(mixed)
    flat = Flatten(pooled)
    y = Gemm<transB=1>(flat, dense)
}"""
WEIGHTS = {
    "w3": random(32, 32, 3, 3),
    "b": random(32),
    "depthwise": random(32, 1, 3, 3),
    "w1": random(48, 32, 1, 1),
    "dense": random(10, 48),
}
X = {"x": random(2, 32, 12, 12)}


def compiled(folder, data, **options):
    folder.mkdir(exist_ok=True)
    (folder / "source.onnx").write_bytes(data)
    result = ferrule.compile(
        folder / "source.onnx", folder / "m.onnx", target="cpu", pack_weights=True, **options
    )
    assert result.packed_weights == folder / "m.onnx.packed"
    (folder / "source.onnx").unlink()
    return folder / "m.onnx"


@pytest.fixture
def path(tmp_path):
    return compiled(tmp_path, model(NETWORK, WEIGHTS))


def bytes_of(weights):
    return np.random.default_rng(0).integers(0, 256, weights, np.uint8)


KERNELS = {
    "convolutions": (model(NETWORK, WEIGHTS), X, {}),
    "portable": (model(NETWORK, WEIGHTS), X, {"cpu": {"max_isa": "portable"}}),
    "float16": (
        model("g (float16[2,64] x) => (y) { y = MatMul(x, w) }", {"w": np.float16(random(64, 80))}),
        {"x": np.float16(random(2, 64))},
        {},
    ),
    "int8": (
        model(
            "g (uint8[2,64] x) => (y) { y = MatMulInteger(x, w) }", {"w": bytes_of((64, 80)).view(np.int8)}
        ),
        {"x": bytes_of((2, 64))},
        {},
    ),
    "transposed": (
        model(
            "g (float[1,8,5,5] x) => (y) { y = ConvTranspose<strides=[2,2]>(x, w) }",
            {"w": random(8, 16, 2, 2)},
        ),
        {"x": random(1, 8, 5, 5)},
        {},
    ),
    "lstm": (
        model(
            "g (float[3,1,8] x) => (y) { y = LSTM<hidden_size=16>(x, w, r) }",
            {"w": random(1, 64, 8), "r": random(1, 64, 16)},
        ),
        {"x": random(3, 1, 8)},
        {},
    ),
    "branches": (
        model(
            """g (bool c, float[2,16] x) => (y) { y = If(c) <
                then_branch = t () => (float[2,32] a) { a = MatMul(x, v) },
                else_branch = e () => (float[2,32] b) { b = MatMul(x, w) }> }""",
            {"v": random(16, 32), "w": random(16, 32, seed=1)},
        ),
        {"c": np.array(False), "x": random(2, 16)},
        {},
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_mapped_weights_give_the_same_bits(tmp_path, capfd, name):
    data, inputs, options = KERNELS[name]
    session = ferrule.Session(compiled(tmp_path, data, **options), intra_threads=2, **options)
    assert session.packed_weights.in_use
    assert_same(session.run(inputs)["y"], ferrule.Session(data, **options).run(inputs)["y"], 0)
    assert capfd.readouterr().err == ""


def test_the_file_is_mapped_until_the_session_ends(path):
    session = ferrule.Session(path)
    assert f"{path}.packed" in Path("/proc/self/maps").read_text()
    del session
    assert f"{path}.packed" not in Path("/proc/self/maps").read_text()


def test_a_session_outlives_both_files_being_replaced(path, tmp_path):
    session = ferrule.Session(path)
    expected = session.run(X)["y"]
    other = compiled(tmp_path / "other", model(NETWORK, {**WEIGHTS, "dense": -WEIGHTS["dense"]}))
    for suffix in ("", ".packed"):
        Path(f"{other}{suffix}").replace(f"{path}{suffix}")
    assert_same(session.run(X)["y"], expected, 0)
    assert_same(ferrule.Session(path).run(X)["y"], -expected)


def test_onnx_runtime_opens_the_model_without_the_packed_file(path):
    expected = ferrule.Session(path).run(X)["y"]
    Path(f"{path}.packed").unlink()
    onnx.checker.check_model(path, full_check=True)
    assert_same(run_ort(str(path), X)[0], expected)


def test_the_format_is_as_documented(path):
    data = Path(f"{path}.packed").read_bytes()
    first, *lines, rest = data.split(b"\n", 6)
    header = dict(line.decode().split(": ") for line in lines)
    assert first == b"ferrule packed weights 1"
    assert list(header) == ["model", "build", "processor", "options", "blocks"]
    assert ferrule.Session(path).info.metadata["ferrule.packed_weights"] == f"{header['model']} m.onnx.packed"
    end = len(data) - len(rest)
    for size in header["blocks"].split():
        end += -end % 64 + int(size)
    assert data[end:] == b"." * 64


def with_line(line):
    key = line.partition(":")[0]
    return lambda data: re.sub(f"{key}: .*".encode(), line.encode(), data, count=1)


def assert_packed_again(capfd, source, reason, expected, **options):
    session = ferrule.Session(source, **options)
    assert not session.packed_weights.in_use
    assert reason in session.packed_weights.reason
    assert session.packed_weights.reason in capfd.readouterr().err
    assert_same(session.run(X)["y"], expected, 1e-4)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (with_line("build: 0.0.1 (00)"), "build '0.0.1 (00)'"),
        (with_line("processor: abacus"), "processor 'abacus'"),
        (with_line("model: 0"), "another model"),
        (with_line("blocks: 64"), "does not fit"),
        (with_line("blocks: 18446744073709551615"), "cut short"),
        (with_line("blocks: many"), "damaged"),
        (lambda data: data.replace(b"weights 1", b"weights 2", 1), "another release"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[: len(data) // 2].ljust(len(data), b"\0"), "cut short"),
        (lambda data: data[:40], "damaged"),
        (lambda data: b"", "empty"),
        (lambda data: b"notes", "another kind of file"),
    ],
)
def test_a_file_that_does_not_fit_is_passed_over(path, capfd, change, reason):
    packed = Path(f"{path}.packed")
    packed.write_bytes(change(packed.read_bytes()))
    assert_packed_again(capfd, path, reason, run_ort(str(path), X)[0])


def test_other_options_and_a_missing_file_are_explained(path, capfd):
    (expected,) = run_ort(str(path), X)
    assert_packed_again(capfd, path, "processor", expected, cpu={"max_isa": "portable"})
    assert_packed_again(capfd, path, "not optimized", expected, optimize=False)
    assert_packed_again(capfd, path, "batch=2", expected, dimension_overrides={"batch": 2})
    assert_packed_again(capfd, path.read_bytes(), "external_data_folders", expected)
    assert ferrule.Session(path.read_bytes(), external_data_folders=[path.parent]).packed_weights.in_use
    Path(f"{path}.packed").unlink()
    assert_packed_again(capfd, path, "no file of that name", expected)


def test_a_model_that_was_edited_gets_its_new_weights(path, capfd):
    (before,) = run_ort(str(path), X)
    proto = onnx.load(path)
    (dense,) = (tensor for tensor in proto.graph.initializer if tensor.name == "dense")
    dense.CopyFrom(onnx.numpy_helper.from_array(-WEIGHTS["dense"], "dense"))
    onnx.save(proto, path)
    assert_packed_again(capfd, path, "another program", -before)


def test_both_files_may_move_and_the_model_may_be_renamed(path, tmp_path):
    (tmp_path / "moved").mkdir()
    shutil.move(f"{path}.packed", tmp_path / "moved")
    assert ferrule.Session(path.rename(tmp_path / "moved" / "new.onnx")).packed_weights.in_use


def test_the_packed_file_is_not_taken_for_a_model(path):
    with pytest.raises(ferrule.Error, match=r"Open the \.onnx file"):
        ferrule.Session(f"{path}.packed")


def test_compiling_again_drops_the_old_reference(path, tmp_path, capfd):
    assert ferrule.compile(path, tmp_path / "plain.onnx", target="cpu").packed_weights is None
    session = ferrule.Session(tmp_path / "plain.onnx")
    assert "ferrule.packed_weights" not in session.info.metadata
    assert "not compiled with pack_weights" in session.packed_weights.reason
    assert capfd.readouterr().err == ""


def test_nothing_is_replaced_and_only_the_cpu_packs(path, tmp_path):
    (tmp_path / "next.onnx.packed").write_text("mine")
    with pytest.raises(ferrule.Error, match="exists"):
        ferrule.compile(path, tmp_path / "next.onnx", target="cpu", pack_weights=True)
    with pytest.raises(ferrule.Error, match="pack_weights"):
        ferrule.compile(path, tmp_path / "other.onnx", target="openvino", pack_weights=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.onnx", "m.onnx.packed", "next.onnx.packed"]
    assert (tmp_path / "next.onnx.packed").read_text() == "mine"


def test_the_command_packs_and_says_what_is_used(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    assert report("compile m.onnx -o c.onnx --target cpu --pack-weights")["packed_weights"] == "c.onnx.packed"
    assert report("explain c.onnx")["packed_weights"]["in_use"]
    assert "packed again" in call("run c.onnx --random --cpu-max-isa portable").stderr


def test_a_file_with_packed_weights_of_version_1_still_opens(capfd):
    """Release 0.1.0 compiled it from these weights, on AVX-512. It is never written again."""
    session = ferrule.Session(Path(__file__).with_name("packed_v1.onnx"))
    assert "packed again" in capfd.readouterr().err
    assert "for the build '0.1.0" in session.packed_weights.reason
    x = random(3, 16)
    assert_same(session.run({"x": x})["y"], x @ random(16, 32))
