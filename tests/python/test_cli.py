"""The `ferrule` command."""

import io
import json
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import ferrule
from command_line import EXECUTABLE, call, report
from graphs import assert_same, model, random

X, W = random(2, 3), random(3, 5)
DENSE = model("g (float[n,3] x) => (float[n,5] y) { [mm] h = MatMul(x, w) [act] y = Relu(h) }", {"w": W})
UNKNOWN = model("g (float[2] x) => (float[2] y) { y = Frobnicate(x) }")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(DENSE)
    np.save("x.npy", X)


def use_identity(declared):
    Path("m.onnx").write_bytes(model(f"g ({declared} x) => ({declared} x) {{}}"))


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def test_version():
    assert call("--version").stdout == f"ferrule {ferrule.__version__}\n"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("", "run, inspect, explain and bench"),
        ("walk m.onnx", "run, inspect, explain and bench"),
        ("runn m.onnx", "there is no command 'runn'"),
        ("run", "model"),
        ("run m.onnx --threads 2", "ferrule run --help"),
        ("run m.onnx -i x.npy", "NAME=FILE"),
        ("run m.onnx --seed 1", "--random"),
        ("run m.onnx --top 0", "at least 1"),
        ("bench m.onnx --runs -1", "at least 1"),
        ("bench m.onnx --seconds inf", "at least 0"),
        ("explain m.onnx --dimension-overrides n", "NAME=SIZE"),
        ("explain m.onnx --require cpu --providers cpu", "excludes"),
    ],
)
def test_a_wrong_call_exits_with_2(words, advice):
    assert advice in call(words, 2).stderr
    assert report(words, 2)["error"]["code"] == "usage"


@pytest.mark.parametrize(
    ("words", "code", "advice"),
    [
        ("inspect absent.onnx", "not_found", "absent.onnx"),
        ("explain x.npy", "invalid_model", "x.npy"),
        ("bench unknown.onnx", "unsupported", "Frobnicate"),
        ("run m.onnx", "invalid_argument", "-i x=FILE, or make it up with --random"),
        ("run m.onnx -i image=x.npy", "invalid_argument", "no input 'image'. It takes 'x'"),
        ("run m.onnx -i x=x.npy -i x=x.npy", "invalid_argument", "twice"),
        ("run m.onnx -i x=absent.npy", "not_found", "absent.npy"),
        ("run m.onnx -i x=.", "io", "directory"),
        ("run m.onnx -i x=x.npy -o x.npy", "io", "folder"),
        ("run m.onnx -i x=x.npy --dimension-overrides n=4", "invalid_argument", "float32[4,3]"),
    ],
)
def test_a_failure_exits_with_1(words, code, advice):
    Path("unknown.onnx").write_bytes(UNKNOWN)
    result = call(words, 1)
    assert (result.stdout, result.stderr[:7]) == ("", "error: ")
    assert advice in result.stderr
    assert report(words, 1)["error"]["code"] == code


CUBE = random(2, 3, 4)
FILES = {
    "plain.npy": npy(CUBE),
    "fortran.npy": npy(np.asfortranarray(CUBE)),
    "big-endian.npy": npy(CUBE.astype(">f4")),
    "version2.npy": npy(CUBE, (2, 0)),
    "version3.npy": npy(CUBE, (3, 0)),
    "a=b.NPY": npy(CUBE),
    "tensor.pb": onnx.numpy_helper.from_array(CUBE).SerializeToString(),
    "plain.json": json.dumps(CUBE.tolist()).encode(),
    "windows.json": json.dumps(CUBE.tolist(), indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", FILES)
def test_reads_every_form_of_file(name):
    use_identity("float[2,3,4]")
    Path(name).write_bytes(FILES[name])
    call(f"run -i x={name} m.onnx -o out")
    assert_same(np.load("out/x.npy"), CUBE, 0)


@pytest.mark.parametrize(
    ("declared", "array", "expected"),
    [
        ("int64", np.array(2**62 + 1, ">i8"), 2**62 + 1),
        ("bool[2]", np.array([True, False]), [True, False]),
        ("complex64[1]", np.array([1 - 2j], ">c8"), [{"real": 1, "imag": -2}]),
        ("string[2,2]", np.array([["", "é🙂"], ["a", "b"]], ">U3").T, [["", "a"], ["é🙂", "b"]]),
        ("string[1]", np.array([b"ab"], "S4"), ["ab"]),
        ("bfloat16[1]", np.array([1.5], ml_dtypes.bfloat16), [1.5]),
        ("float[n,3]", np.zeros((0, 3), np.float32, order="F"), []),
    ],
)
def test_reads_npy_of_other_types(declared, array, expected):
    use_identity(declared)
    np.save("x.npy", array)
    assert report("run m.onnx -i x=x.npy")["outputs"][0]["value"] == expected


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("float[4]", [0.1, "NaN", "Infinity", "-Infinity"]),
        ("double", 0.1 + 0.2),
        ("int64[2]", [-(2**63), 2**63 - 1]),
        ("uint64[1]", [2**64 - 1]),
        ("int4[3]", [-8, 7, -1]),
        ("bool[1,2]", [[True, False]]),
        ("string[2]", ["NaN", "é\x1b"]),
        ("complex128[1]", [{"real": 1.5, "imag": "NaN"}]),
        ("float[n,3]", []),
        ("seq(int32[n])", [[1, 2], []]),
        ("map(int64, float)", {"-3": 0.5, "7": 1.0}),
        ("optional(float[1])", None),
    ],
)
def test_json_comes_back_as_it_went_in(declared, value):
    use_identity(declared)
    Path("x.json").write_text(json.dumps(value))
    assert report("run m.onnx -i x=x.json")["outputs"][0]["value"] == value
    file = report("run m.onnx -i x=x.json -o out")["outputs"][0]["file"]
    assert report(f"run m.onnx -i x={file}")["outputs"][0]["value"] == value


@pytest.mark.parametrize(
    "name", [name for name, _ in onnx.TensorProto.DataType.items() if "FLOAT" in name[:-1]]
)
def test_small_floats_round_as_ml_dtypes_does(name):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name))
    with np.errstate(invalid="ignore"):
        exact = (
            np.arange(2 ** ml_dtypes.finfo(dtype).bits).astype(f"u{dtype.itemsize}").view(dtype).astype(float)
        )
    finite = np.unique(exact[np.isfinite(exact)])
    between = [finite[:-1] + np.diff(finite) * part for part in (0.25, 0.5, 0.75)]
    # Powers of two have no even neighbour, so nothing says which way their ties go.
    values = np.concatenate([finite] if name == "FLOAT8E8M0" else [finite, *between])
    use_identity(f"{name.lower()}[n]")
    Path("x.json").write_text(json.dumps(values.tolist()))
    actual = report("run m.onnx -i x=x.json")["outputs"][0]["value"]
    assert_same(np.float32(actual), values.astype(dtype).astype(np.float32), 0)


@pytest.mark.parametrize(
    ("declared", "name", "content", "advice"),
    [
        ("float[2,3]", "x.npy", npy(X)[:-1], "cut short"),
        ("float[2,3]", "x.npy", npy(X).replace(b"\n", b"\r\n"), "too long"),
        ("float[1]", "x.json", "[\u22121]".encode(), "long minus"),
        ("float[2]", "x.json", b"[1,07]", "thousands separator"),
        ("float[2,3]", "x.npy", npy(X)[:20], "cut short"),
        ("float[2,3]", "x.npy", npy(X).replace(b"shape", b"shake"), "damaged"),
        ("float[2,3]", "x.npy", b"PK\x03\x04", "numpy.save"),
        ("float[2,3]", "x.npy", npy(X.astype(float)), "float64[2,3]"),
        ("float[2,3]", "x.npy", npy(X.astype(object)), "pickled"),
        ("float[2,3]", "x.jpg", b"\xff\xd8", "not a .npy, .pb or .json"),
        ("float[2,3]", "x.json", b"", "empty"),
        ("float[2,3]", "x.json", b"[1, 2,\n]", "line 2"),
        ("float[2]", "x.json", b"[1,000]", "it is not valid JSON"),
        ("float[2]", "x.json", b"[1,050.25]", "it is not valid JSON"),
        ("float[1]", "x.json", b"[1.000.000]", "it is not valid JSON"),
        ("float[1]", "x.json", b"[1.0.5]", "it is not valid JSON"),
        ("float[2,3]", "x.json", b'{"x": [1]}', 'drop the wrapper {"x": ...}'),
        ("float[2]", "x.json", b"[1, 2, ]", "Remove the comma"),
        ("float[2]", "x.json", b"[1, Na]", "it is not valid JSON"),
        ("float[2]", "x.json", "[1, 2]".encode("utf-16"), "Save the file as UTF-8"),
        ("string[1]", "x.json", b'["caf\xe9"]', "Save the file as UTF-8"),
        ("float[2,2]", "x.json", b"[[1, 2], [3]]", "[1] is an array of 1, but must be an array of 2"),
        ("float[2,2]", "x.json", b"[[1, 2], [null, 4]]", "[1][0] is null"),
        ("float[]", "x.json", b"[" * 9999 + b"]" * 9999, "16"),
        ("float[1]", "x.json", b"[1e39]", "float32"),
        ("float16[1]", "x.json", b"[65520]", "float16"),
        ("int64[1]", "x.json", b"[1.5]", "[0] is 1.5"),
        ("int64[1]", "x.json", b"[9223372036854775808]", "int64"),
        ("uint8[1]", "x.json", b"[-1]", "uint8"),
        ("seq(float[2,3])", "x.npy", npy(X), ".json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_input_file_is_explained(declared, name, content, advice):
    use_identity(declared)
    Path(name).write_bytes(content)
    assert advice in call(f"run m.onnx -i x={name}", 1).stderr


@pytest.mark.parametrize(
    ("declared", "clean", "saved"),
    [
        ("float[n]", "[1, 2]", "\ufeff[1,\r\n\t2]\r\n"),
        ("float[n]", "[1, 2]", "[1,\r2]\r"),
        ("float", "5", "\ufeff+5"),
        ("float[n]", "[1, 0.5, 5, 7, -0.25, 1000, 0.01]", "[+1, .5, 5., 007, -.25, 1E+3, 1.e-02]"),
        ("float[n]", '["NaN", "Infinity", "-Infinity", "Infinity"]', "[nan, Infinity, -inf, +INF]"),
        ("int64[n]", "[3, 1000, 0, 9007199254740993]", "[3.0, 1e3, -0.0, 9007199254740993.0]"),
        ("string[n]", '["\\u002b1 .5 \\u0022 nan"]', '["+1 .5 \\" nan"]'),
    ],
)
def test_json_as_people_save_it_reads_like_clean_json(declared, clean, saved):
    use_identity(declared)
    values = []
    for text in (clean, saved):
        Path("x.json").write_bytes(text.encode())
        values.append(report("run m.onnx -i x=x.json")["outputs"][0]["value"])
    assert values == [json.loads(clean)] * 2


def test_long_work_shows_progress_on_a_terminal_only():
    Path("m.onnx").write_bytes(model("g (float[512,512] x) => (y) { y = MatMul(x, x) }"))
    words = "bench m.onnx --seconds 1"
    assert "\r" not in call(words).stderr
    screen, terminal = os.openpty()
    subprocess.run(
        [EXECUTABLE, *words.split()],
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
        check=True,
    )
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "Timing" in shown
    assert shown.endswith("\r\x1b[K")


def test_run_shows_a_glimpse_of_each_output():
    use_identity("float[n]")
    np.save("x.npy", np.arange(20, dtype=np.float32) / 2)
    expected = "x: float32[20]\n  0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, ...\n"
    assert call("run m.onnx -i x=x.npy").stdout == expected


def test_top_ranks_each_row():
    use_identity("float[2,4]")
    np.save("x.npy", np.float32([[1, 5, 5, 2], [3, 0, np.nan, 9]]))
    top = report("run m.onnx -i x=x.npy --top 2")["outputs"][0]["top"]
    assert [[(entry["index"], entry["value"]) for entry in row] for row in top] == [
        [(1, 5), (2, 5)],
        [(2, "NaN"), (3, 9)],
    ]
    assert call("run m.onnx -i x=x.npy --top 1").stdout == "x: float32[2,4]\n  row 0  1  5\n  row 1  2  NaN\n"


def test_random_inputs_follow_the_seed():
    first, again, other = (report(f"run m.onnx --random --seed {seed}") for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("words", "shape", "note"),
    [
        ("", [1, 1], "took m, n as 1"),
        ("-i x=x.npy", [2, 1], "took m as 1"),
        ("--dimension-overrides n=4,m=5", [4, 5], ""),
    ],
)
def test_random_inputs_take_their_sizes_from_what_is_known(words, shape, note):
    Path("m.onnx").write_bytes(model("g (float[n,3] x, int64[n,m] ids) => (int64[n,m] ids) {}"))
    result = call(f"run m.onnx --random --json {words}")
    (ids,) = json.loads(result.stdout)["outputs"]
    assert ids["shape"] == shape
    assert set(np.ravel(ids["value"])) <= {0, 1}
    assert result.stderr.removeprefix("note: ").partition(".")[0] == note


def test_output_files_stay_in_their_folder_and_apart():
    names = ["../up", "/tmp/root", "a/b", "a_b", "A_B", "a_b-2", "..", "n" * 300, "n" * 301]
    proto = onnx.load_from_string(model("g () => () {}", dict(zip(names, range(len(names)), strict=True))))
    proto.graph.output.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, []) for name in names
    )
    onnx.save(proto, "m.onnx")
    files = [Path(output["file"]) for output in report("run m.onnx -o deep/out")["outputs"]]
    assert set(files) == set(Path("deep").glob("**/*.npy")) == set(Path("deep/out").iterdir())
    assert len({file.name.lower() for file in files}) == len(names)
    assert [np.load(file) for file in files] == list(range(len(names)))
    assert files[names.index("a_b")].name == "a_b.npy"


@pytest.mark.parametrize("command", ["run --random", "inspect", "explain", "bench --runs 1"])
def test_names_from_a_model_stay_text(command):
    data = model("g (float[QQQQ] XXXX) => (float[QQQQ] YYYY) { [NNNN] YYYY = Relu(XXXX) }")
    for mark in (b"QQQQ", b"XXXX", b"YYYY", b"NNNN"):
        data = data.replace(mark, b"\x1b\xff\x07" + mark[:1])
    Path("m.onnx").write_bytes(data)
    result = call(f"{command} m.onnx")
    assert r"\x1b\xff\x07" in result.stdout.lower()
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    assert r"\u001b\ufffd\u0007" in json.dumps(report(f"{command} m.onnx"))


def test_inspect():
    summary = report("inspect m.onnx")
    assert summary["info"]["inputs"] == [
        {"name": "x", "kind": "tensor", "dtype": "float32", "shape": ["n", 3], "item": None}
    ]
    assert (summary["operators"], summary["weight_bytes"]) == ({"MatMul": 1, "Relu": 1}, 60)
    assert (summary["flops"], summary["refusal"]) == (30, None)
    text = call("inspect m.onnx").stdout
    for part in ("x  float32[n,3]", "15 values, 60 B", "30, taking n as 1", "It can run here."):
        assert part in text


def test_inspect_describes_a_model_that_cannot_run():
    Path("m.onnx").write_bytes(UNKNOWN)
    assert "Frobnicate" in report("inspect m.onnx")["refusal"]
    text = call("inspect m.onnx").stdout
    assert "It cannot run here" in text
    assert "unknown; the model cannot run here" in text


@pytest.mark.parametrize(("words", "nodes"), [("", [["mm", "act"]]), ("--no-optimize", [["mm"], ["act"]])])
def test_explain_shows_what_was_fused(words, nodes):
    assert [step["nodes"] for step in report(f"explain m.onnx {words}")["steps"]] == nodes
    assert " + ".join(nodes[0]) + "\n" in call(f"explain m.onnx {words}").stdout


def test_explain_shows_lost_providers():
    words = "explain --providers coreml,cpu m.onnx --intra-threads 2 --cpu-max-isa portable"
    explained = report(words)
    (event,) = explained["fallback_events"]
    assert (explained["provider"], explained["intra_threads"], event["provider"]) == ("cpu", 2, "coreml")
    assert event["error"] in call(words).stdout


def test_external_data_folders():
    Path("data").mkdir()
    onnx.save(
        onnx.load("m.onnx"), "data/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    Path("model").mkdir()
    Path("data/m.onnx").replace("model/m.onnx")
    Path("model/w.bin").symlink_to("../data/w.bin")
    assert "w.bin" in call("run model/m.onnx -i x=x.npy", 1).stderr
    call("run --external-data-folders data model/m.onnx -i x=x.npy -o .")
    assert_same(np.load("y.npy"), np.maximum(X @ W, 0))


@pytest.mark.parametrize("command", ["run --random", "bench --runs 1"])
def test_profiling_writes_a_trace(command):
    trace = Path(report(f"{command} m.onnx --profiling steps")["trace"])
    assert trace.name.startswith("steps")
    assert json.loads(trace.read_text())["traceEvents"]


def test_bench():
    measured = report("bench m.onnx --runs 20 --dimension-overrides n=8")
    latencies = [measured["latency_seconds"][name] for name in ("min", "p50", "p90", "p99", "max")]
    assert (measured["runs"], latencies) == (20, sorted(latencies))
    assert min(latencies[0], measured["load_seconds"], measured["first_run_seconds"]) > 0
    # AddressSanitizer's own memory counts too, and grows with the library. There only a difference tells.
    assert measured["peak_memory_bytes"] > 2**20
    assert measured["peak_memory_bytes"] < 2**26 or "ASAN_OPTIONS" in os.environ
    larger = report(f"bench m.onnx --runs 1 --dimension-overrides n={2**19}")
    assert 2**23 < larger["peak_memory_bytes"] - measured["peak_memory_bytes"] < 2**26
    (product,) = measured["operators"]
    assert (product["calls"], product["share"], product["flops"]) == (1, 1, 2 * 8 * 3 * 5)
    assert product["gflops_per_second"] == pytest.approx(product["flops"] / product["seconds"] / 1e9)
    assert "Latency over 1 run\n" in call("bench m.onnx --seconds 0").stdout


def test_bench_counts_the_time_in_a_branch_once():
    graph = """g (bool c, float[512,512] x) => (float[512,512] y) {
        y = If(c) <then_branch = t () => (float[512,512] a) { a = MatMul(x, x) },
                   else_branch = e () => (float[512,512] b) { b = Neg(x) }>
    }"""
    Path("m.onnx").write_bytes(model(graph))
    Path("c.json").write_text("true")
    product, branch = report("bench m.onnx -i c=c.json --runs 20")["operators"]
    assert (product["flops"], branch["flops"], branch["op_type"]) == (2 * 512**3, 0, "If")
    assert product["share"] > 0.5 > branch["share"] >= 0
