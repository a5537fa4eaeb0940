"""What the `ferrule` command takes and says about providers."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import ferrule
from command_line import call, report
from graphs import assert_same, model, random

X, W = random(2, 3), random(3, 3)
CHAIN = """g (float[n,3] x) => (float[n,3] y) {
    [first] a = MatMul(x, w) [wave] b = Sin(a) [second] c = MatMul(b, w) [third] y = MatMul(c, c_weight)
}"""
Y = np.sin(X @ W) @ W @ W.T
SPLIT = "--providers openvino,cpu --placement manual:MatMul=openvino"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(model(CHAIN, {"w": W, "c_weight": W.T}))
    np.save("x.npy", X)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("explain m.onnx --placement gpu", "expected by-priority, cpu-only"),
        ("explain m.onnx --placement by-size:-1", "at least 0"),
        ("explain m.onnx --placement manual", "OPERATOR=PROVIDER"),
        ("explain m.onnx --placement manual:Sin=cpu,Cos", "not 'Cos'"),
        ("explain m.onnx --placement manual:Sin=cpu,Sin=cuda", "'Sin' is listed twice"),
        ("explain m.onnx --parallel-execution --inter-threads -1", "at least 0"),
        ("explain m.onnx --inter-threads 2", "requires --parallel-execution"),
        ("explain m.onnx --provider-options p.k=1 --provider-options p.k=2", "'p.k' is given twice"),
        ("explain m.onnx --cuda-device-id first", "fits 32 bits"),
        ("explain m.onnx --cuda-tf32=perhaps", "--cuda-tf32"),
        ("explain m.onnx --provider-options key=1", "PROVIDER.KEY=VALUE"),
        ("explain m.onnx --provider-options openvino.key", "PROVIDER.KEY=VALUE"),
        ("explain m.onnx --custom mine", "NAME=PROVIDER"),
        ("explain m.onnx --custom mine=P", "does not select it"),
        ("explain m.onnx --require mine --custom mine=P@gpu", "'gpu' is no device"),
        ("explain m.onnx --require mine --custom mine=@cpu", "or a --plugin"),
        ("providers --custom mine=P --custom MINE=Q", "defined twice"),
        ("providers --plugin mine.so", "NAME=LIBRARY"),
        ("providers m.onnx", "ferrule providers --help"),
        ("compile m.onnx --target cpu", "--output"),
        ("compile m.onnx -o out.onnx", "--target"),
        ("compile m.onnx -o out.onnx --target cpu --target openvino", "--target"),
        ("compile m.onnx -o out.onnx --target cpu --providers cpu", "ferrule compile --help"),
    ],
)
def test_a_wrong_call_exits_with_2(words, advice):
    assert advice in call(words, 2).stderr
    assert report(words, 2)["error"]["code"] == "usage"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("run m.onnx --random --require nobody", "no provider named 'nobody'"),
        ("explain m.onnx --require openvino --placement cpu-only", "CpuOnly"),
        ("explain m.onnx --require openvino --placement by-size", "BySize"),
        ("bench m.onnx --require cpu --cpu-precision f8", "f8"),
        ("inspect m.onnx --provider-options nobody.key=a=b,c", "nobody"),
        ("providers --plugin mine=absent.so", "absent.so"),
        ("compile m.onnx -o x.npy --target cpu", "x.npy"),
    ],
)
def test_a_failure_exits_with_1(words, advice):
    assert advice in call(words, 1).stderr
    assert advice in report(words, 1)["error"]["message"]


def test_providers():
    listed = report("providers --custom Mine=NoSuchProvider@rocm:1")["providers"]
    assert listed[:-1] == [vars(status) for status in ferrule.providers()]
    assert (listed[-1]["name"], listed[-1]["device"], listed[-1]["available"]) == ("mine", "rocm:1", False)
    result = call("providers")
    usable, others = result.stdout.split("Not available\n")
    assert re.search(r"cpu +on cpu:0", usable)
    assert all(
        status["reason"].splitlines()[0] in others for status in listed[:-1] if not status["available"]
    )
    assert result.stderr == ""


def test_run_says_where_it_ran():
    words = "run m.onnx -i x=x.npy"
    quiet = f"{words} --tensorrt-workspace-bytes -1 --cuda-device-id -1"
    assert call(quiet).stderr == "note: ran on cpu.\n"
    assert report(quiet)["fallback_events"]

    warning, note = call(f"{words} --providers coreml,cpu").stderr.splitlines()
    assert "CoreML" in warning
    assert note == "note: ran on cpu, without coreml."

    assert call(f"{words} {SPLIT} -o .").stderr == "note: ran on openvino (3 nodes) and cpu (1 node).\n"
    assert_same(np.load("y.npy"), Y)
    assert report(f"{words} {SPLIT}")["nodes_by_provider"] == {"openvino": 3, "cpu": 1}


def test_explain_shows_regions_and_why_a_graph_is_not_used():
    text = call(f"explain m.onnx {SPLIT}").stdout
    assert re.search(r"Regions\n +0 +openvino on \S+ +1 node +MatMul 1\n +2 .* 2 nodes +MatMul 2\n", text)
    explained = report(f"explain m.onnx {SPLIT}")
    assert [step["inputs"][0]["step"] for step in explained["steps"]] == [None, 0, 1]
    assert [step["graph_outputs"] for step in explained["steps"]] == [[], [], ["y"]]
    assert not explained["cuda_graph"]["in_use"]
    assert f"not in use: {explained['cuda_graph']['reason']}" in text


def test_explain_gives_the_reasons_for_declining():
    Path("m.onnx").write_bytes(
        model("g (string[2] x) => (string[2] y) { [join] y = StringConcat(x, x) }", opset=20)
    )
    words = "explain m.onnx --providers openvino,cpu"
    (node,) = report(words)["placement"]
    reason = re.escape(node["declined"]["openvino"].splitlines()[0])
    assert re.search(f"Declined\n +openvino +StringConcat +join +{reason}", call(words).stdout)


def statements(dot):
    """The boxes by identifier, as (label, the other attributes), and the arrows as (from, to, label)."""
    text = r'"((?:[^"\\]|\\.)*)"'
    boxes = {name: rest for name, *rest in re.findall(rf"^(\w+) \[label={text}(.*)\];$", dot, re.MULTILINE)}
    return boxes, re.findall(rf"^(\w+) -> (\w+) \[label={text}", dot, re.MULTILINE)


def test_dot_colours_steps_by_provider_and_joins_them():
    boxes, arrows = statements(call(f"explain m.onnx {SPLIT} --dot").stdout)
    colour = {name: re.search("#[0-9a-f]{6}|$", rest).group() for name, (_, rest) in boxes.items()}
    legend = {label: colour[name] for name, (label, _) in boxes.items() if name.startswith("p")}
    assert [colour[f"s{index}"] for index in range(3)] == [
        legend["openvino"],
        legend["cpu"],
        legend["openvino"],
    ]
    assert legend["openvino"] != legend["cpu"]
    path = [boxes[name][0].split(r"\n")[0] for name in [arrows[0][0], *(arrow[1] for arrow in arrows)]]
    assert path == ["x", "0: Region", "1: Sin", "2: Region", "y"]
    assert {arrow[2] for arrow in arrows} == {" float32[n,3]"}
    assert "excludes" in call("explain m.onnx --dot --json", 2).stderr


def test_dot_frames_branches():
    graph = """g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Sin(x) },
                   else_branch = e () => (float[2] b) { b = Neg(x) }>
    }"""
    Path("m.onnx").write_bytes(model(graph))
    dot = call("explain m.onnx --dot").stdout
    inside, _ = statements(re.search(r"subgraph cluster_0 \{(.*?)\}", dot, re.DOTALL).group(1))
    assert {name for name in inside if name.startswith("s")} == {"s1", "s2"}


def test_names_stay_text_in_dot():
    name = b'"];\\N&lt;\n\xff\\'
    data = model(
        f"g (float[2] {'X' * len(name)}) => (float[2] {'Y' * 99}) {{ {'Y' * 99} = Neg({'X' * len(name)}) }}"
    )
    Path("m.onnx").write_bytes(data.replace(b"X" * len(name), name))
    boxes, _ = statements(call("explain m.onnx --dot").stdout)
    assert boxes["v0"][0].lower() == r"\"];\\n&amp;lt;\\x0a\\xff\\"
    assert boxes["v1"][0] == "Y" * 44 + "..."


@pytest.mark.parametrize(("words", "prepared"), [("", False), ("--dimension-overrides n=2", True)])
def test_bench_prepares_fixed_shapes_and_names_providers(words, prepared):
    measured = report(f"bench m.onnx --runs 2 {SPLIT} {words}")
    assert measured["prepared"] == prepared
    assert {(entry["provider"], entry["calls"]) for entry in measured["operators"]} == {
        ("openvino", 2),
        ("cpu", 1),
    }
    assert measured["transfers"] == []


def test_bench_fills_prepared_buffers_with_the_inputs():
    graph = "g (string[1] s, int64[1] i, int64[1] k) => (string[1] y) { j = Add(i, k) y = Gather(s, j) }"
    Path("m.onnx").write_bytes(model(graph, {"k": np.int64([7])}))
    Path("i.json").write_text("[-3]")
    Path("k.json").write_text("[3]")
    # The index is out of range if either input is left out.
    assert report("bench m.onnx --runs 2 -i i=i.json -i k=k.json")["prepared"]


def test_parallel_execution():
    branches = " ".join(f"p{index} = MatMul(x, w{index})" for index in range(4))
    graph = f"g (float[256,256] x) => (float[256,256] y) {{ {branches} y = Max(p0, p1, p2, p3) }}"
    Path("m.onnx").write_bytes(
        model(graph, {f"w{index}": random(256, 256, seed=index) for index in range(4)})
    )
    words = "m.onnx --require cpu --intra-threads 1 --parallel-execution --inter-threads 2"
    assert report(f"run {words} --random --top 1") == report(
        "run m.onnx --require cpu --intra-threads 1 --random --top 1"
    )
    operators = report(f"bench {words} --runs 8")["operators"]
    assert sum(entry["flops"] for entry in operators) == 4 * 2 * 256**3


@pytest.mark.parametrize(("target", "form"), [("cpu", "optimized_onnx"), ("openvino", "ep_context")])
def test_compile(target, form):
    compiled = report(
        f"compile m.onnx -o out.onnx --target {target.upper()} --dimension-overrides n=2 -i x=x.npy"
    )
    assert compiled == {"provider": target, "format": form, "file": "out.onnx", "external_data": None}
    assert ferrule.inspect("out.onnx").info.inputs[0].shape == (2, 3)
    ran = report(f"run out.onnx --require {target} -i x=x.npy")
    assert_same(np.float32(ran["outputs"][0]["value"]), Y)
    assert form in call(f"compile m.onnx -o again.onnx --target {target}").stdout


def test_compile_checks_with_the_given_inputs():
    Path("m.onnx").write_bytes(model("g (int64[1] i) => (float[1,3] y) { y = Gather(w, i) }", {"w": W}))
    Path("i.json").write_text(json.dumps([9]))
    assert "Gather" in call("compile m.onnx -o out.onnx --target cpu -i i=i.json", 1).stderr
    assert not Path("out.onnx").exists()


def test_compile_makes_up_the_other_inputs_as_the_library_does():
    # The command's own rules would take m as 1, which does not fit.
    text = """g (float[n,3] x, float[m] z) => (float[n,3] y, float[2] pair) {
        y = Relu(x) pair = Reshape(z, two)
    }"""
    Path("m.onnx").write_bytes(model(text, {"two": np.array([2])}))
    assert call("compile m.onnx -o out.onnx --target cpu -i x=x.npy").stderr == ""
