"""What the bridge tells ONNX Runtime for the providers whose hardware may not be here."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from bridge_doubles import BUILD, OPERANDS, PLUGIN, TAKEN, python, recorded, results_of_taken
from graphs import assert_same, model

TENSORRT, COREML = "TensorrtExecutionProvider", "CoreMLExecutionProvider"
NO_CPU = "session.disable_cpu_ep_fallback"
SHAPES = {"min_shapes": "a:1x3,b:0:1x3", "opt_shapes": "b:0:2x3,a:2x3", "max_shapes": "a:8x3,b:0:8x3"}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
    Path("m.onnx").write_bytes(TAKEN)
    np.savez("inputs.npz", **OPERANDS)


def header(name):
    """One of the headers of ONNX Runtime that the bridge was built against."""
    folder = re.search(r"^ORT_INCLUDE_DIR:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]
    return next(Path(folder).parent.rglob(name)).read_text()


def sent(provider, selection="Require('{}')", file="m.onnx", variables=None, **options):
    """Runs a model on the recording library, checks its outputs, and returns the records."""
    code = f"""
        import numpy as np
        session = ferrule.Session({file!r}, providers=ferrule.{selection.format(provider)}, **{options})
        np.savez("outputs.npz", **session.run(dict(np.load("inputs.npz"))))
        for step in session.steps:
            print("step", step.provider, step.device, sep="\\t")
        print("cuda_graph", session.cuda_graph.in_use, session.cuda_graph.reason, sep="\\t")
        del session
    """
    records = recorded(code, **variables or {})
    with np.load("outputs.npz") as outputs:
        for name, expected in results_of_taken().items():
            assert_same(outputs[name], expected)
    return records


def assert_documented_for_tensorrt(settings):
    fields = re.findall(
        r"^  (?:int|size_t|const char\*) (\w+)\{", header("tensorrt_provider_options.h"), re.MULTILINE
    )
    assert set(settings) <= set(fields)


def test_tensorrt_gets_the_defaults():
    records = sent("tensorrt")
    assert records[TENSORRT] == {
        "device_id": "0",
        "trt_fp16_enable": "0",
        "trt_max_workspace_size": str(4 << 30),
        "trt_builder_optimization_level": "3",
        "trt_auxiliary_streams": "-1",
        "trt_sparsity_enable": "1",
        "trt_cuda_graph_enable": "0",
    }
    assert records["session"][NO_CPU] == "1"
    assert records["step"] == {"tensorrt": "cuda:0"}
    assert records["cuda_graph"]["False"]
    assert records["capture_lock"] == {"setup": "exclusive", "run": "shared", "teardown": "exclusive"}


def test_tensorrt_gets_every_option():
    options = {
        "device_id": 2,
        "fp16": True,
        "tf32": False,
        "workspace_bytes": 1 << 20,
        "builder_optimization_level": 5,
        "auxiliary_streams": 0,
        "sparsity": False,
    }
    records = sent(
        "tensorrt", "Auto(['{}', 'cpu'])", variables={"NVIDIA_TF32_OVERRIDE": "0"}, tensorrt=options | SHAPES
    )
    assert records[TENSORRT] == {
        "device_id": "2",
        "trt_fp16_enable": "1",
        "trt_max_workspace_size": "1048576",
        "trt_builder_optimization_level": "5",
        "trt_auxiliary_streams": "0",
        "trt_sparsity_enable": "0",
        "trt_cuda_graph_enable": "0",
    } | {f"trt_profile_{name}": shapes for name, shapes in SHAPES.items()}
    assert_documented_for_tensorrt(records[TENSORRT])
    assert NO_CPU not in records["session"]
    assert records["step"] == {"tensorrt": "cuda:2"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device_id": -1}, "device_id is -1"),
        ({"workspace_bytes": 0}, "workspace_bytes is 0"),
        ({"builder_optimization_level": -1}, "from 0 to 5"),
        ({"builder_optimization_level": 6}, "from 0 to 5"),
        ({"auxiliary_streams": -2}, "auxiliary_streams is -2"),
        ({"tf32": False}, "NVIDIA_TF32_OVERRIDE is unset"),
        ({"min_shapes": "a:1", "max_shapes": "a:2"}, "all three or none"),
        *[
            (SHAPES | {"opt_shapes": text}, "opt_shapes has the entry")
            for text in [
                "",
                "a",
                ":2x3",
                "a:",
                "a:2x",
                "a:2X3",
                "a:-1x3",
                "a: 2",
                "a:2x3,",
                "a:4294967296",
                "a:1" + "x1" * 16,
            ]
        ],
        (SHAPES | {"opt_shapes": "a:2x3"}, "the same inputs"),
        (SHAPES | {"max_shapes": "a:8x3,b:0:8x3,a:9x3"}, "equally often"),
        (SHAPES | {"opt_shapes": "a:2,b:0:2x3"}, "ranks must agree"),
        (
            SHAPES | {"opt_shapes": "a:9x3,b:0:2x3"},
            "'a' is [9,3] in tensorrt.opt_shapes and [8,3] in max_shapes",
        ),
    ],
)
def test_a_bad_tensorrt_option_is_a_failure_to_start(options, words):
    with pytest.raises(ferrule.Error, match=re.escape(words)):
        ferrule.Session(TAKEN, providers=ferrule.Require("tensorrt"), tensorrt=options)
    session = ferrule.Session(TAKEN, providers=ferrule.Auto(["tensorrt", "cpu"]), tensorrt=options)
    assert session.provider == "cpu"
    assert words in session.fallback_events[0].error


@pytest.mark.parametrize(("tf32", "value"), [(True, "0"), (True, "1"), (True, ""), (False, "1")])
def test_tf32_must_agree_with_the_variable(monkeypatch, tf32, value):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", value)
    with pytest.raises(ferrule.Error, match=f"NVIDIA_TF32_OVERRIDE is '{value}'"):
        ferrule.Session(TAKEN, providers=ferrule.Require("tensorrt"), tensorrt={"tf32": tf32})


def test_coreml_gets_its_options_and_the_newer_format():
    records = sent("coreml", provider_options={"coreml": {"MLComputeUnits": "CPUAndGPU"}})
    assert records[COREML] == {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}
    assert set(records["capture_lock"].values()) == {"free"}
    documented = re.findall(r'kCoremlProviderOption_\w+ = "(\w+)"', header("coreml_provider_factory.h"))
    assert set(records[COREML]) <= set(documented)
    assert (records["session"][NO_CPU], records["step"]) == ("1", {"coreml": "coreml:0"})


@pytest.mark.parametrize(
    ("name", "provider", "device"),
    [
        ("directml", "DmlExecutionProvider", f"custom:{0x444D4C}:1"),
        ("rocm", "MIGraphXExecutionProvider", "rocm:1"),
    ],
)
def test_the_device_follows_device_id(name, provider, device):
    records = sent(name, provider_options={name: {"device_id": "1"}})
    assert (records[provider], records["step"]) == ({"device_id": "1"}, {name: device})
    assert ("memory_pattern" in records["session"]) == (name == "directml")
    with pytest.raises(ferrule.Error, match="device_id is '-1'"):
        ferrule.Session(TAKEN, providers=ferrule.Require(name), provider_options={name: {"device_id": "-1"}})


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("qnn", "onnxruntime_qnn/libonnxruntime_providers_qnn.so"),
        ("mlx", "onnxruntime_ep_mlx/libonnxruntime_mlx_ep.dylib"),
    ],
)
@pytest.mark.parametrize("environment_of", ["the program", "the package"])
def test_a_plugin_is_found_in_its_wheel(tmp_path, name, file, environment_of):
    packages = tmp_path / "lib/python3.12/site-packages"
    (packages / file).parent.mkdir(parents=True)
    shutil.copy(PLUGIN, packages / file)
    command, variables = BUILD / "bin/ferrule", dict(os.environ)
    if environment_of == "the program":
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/ferrule").symlink_to(command)
        command = tmp_path / "bin/ferrule"
    else:
        (packages / "ferrule/lib").mkdir(parents=True)
        for library in ("libferrule.so", "libferrule_ort.so"):
            (packages / "ferrule/lib" / library).symlink_to(BUILD / "lib" / library)
        variables["LD_LIBRARY_PATH"] = str(packages / "ferrule/lib")
    words = ["explain", "m.onnx", "--require", name, "--json"]
    steps = json.loads(subprocess.check_output([command, *words], env=variables))["steps"]
    assert [(step["provider"], step["device"]) for step in steps] == [(name, f"{name}:0")]


def compiled_for(target):
    records = recorded(
        f"assert ferrule.compile('m.onnx', 'out.onnx', target={target!r}).format == 'ep_context'"
    )
    assert [node.op_type for node in onnx.load("out.onnx").graph.node] == ["EPContext"]
    assert list(sent(target, "Auto(['cpu', '{}'])", "out.onnx")["step"]) == [target]
    return records


def test_tensorrt_exports_an_embedded_engine():
    settings = compiled_for("tensorrt")[TENSORRT]
    assert (settings["trt_dump_ep_context_model"], settings["trt_ep_context_embed_mode"]) == ("1", "1")
    assert not Path(settings["trt_ep_context_file_path"]).parent.exists()
    assert_documented_for_tensorrt(settings)


def test_coreml_exports_an_embedded_program():
    records = compiled_for("coreml")
    assert records[COREML] == {"ModelFormat": "MLProgram"}
    assert (records["session"]["ep.context_enable"], records["session"]["ep.context_embed_mode"]) == (
        "1",
        "1",
    )


def test_tensorrt_compiles_open_sizes_only_with_a_profile():
    Path("open.onnx").write_bytes(model("g (float[n] x) => (float[n] y) { y = Neg(x) }"))
    shapes = {"min_shapes": "x:1", "opt_shapes": "x:2", "max_shapes": "x:4"}
    code = f"""
        try:
            ferrule.compile("open.onnx", "out.onnx", target="tensorrt")
        except ferrule.Error as error:
            print("error", error.code, str(error).replace("\\n", " "), sep="\\t")
        ferrule.compile("open.onnx", "out.onnx", target="tensorrt", tensorrt={shapes})
    """
    (message,) = recorded(code)["error"].values()
    assert "Fix its sizes with dimension_overrides" in message


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("tensorrt", "onnxruntime-gpu"),
        ("coreml", "macOS only"),
        ("directml", "onnxruntime-directml"),
        ("rocm", "onnxruntime-migraphx"),
        ("qnn", "onnxruntime-qnn"),
        ("mlx", "onnxruntime-ep-mlx"),
    ],
)
def test_a_missing_provider_says_how_to_get_it(name, words):
    with pytest.raises(ferrule.Error, match=words):
        ferrule.Session(TAKEN, providers=ferrule.Require(name))


def test_without_a_gpu_tensorrt_says_so_and_the_default_runs_on_the_cpu():
    code = """
        try:
            ferrule.Session("m.onnx", providers=ferrule.Require("tensorrt"))
        except ferrule.Error as error:
            print(error)
        print(ferrule.Session("m.onnx").provider)
    """
    result = python(code, CUDA_VISIBLE_DEVICES="")
    assert "has no 'TensorrtExecutionProvider'" in result.stdout
    assert re.search("no NVIDIA driver|finds no GPU", result.stdout)
    assert (result.stdout.split()[-1], result.stderr) == ("cpu", "")
