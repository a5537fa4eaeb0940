"""The `ferrule` command on stand-ins for a GPU and for providers of ONNX Runtime."""

import os
import re
from pathlib import Path

import pytest

from bridge_doubles import BUILD, LIBRARY, PLUGIN, RECORDER, TAKEN
from command_line import call, report
from graphs import model

CHAIN = model("g (float[2,3] x) => (float[2,3] y) { [neg] h = Neg(x) [exp] y = Exp(h) }")
SPLIT = "--providers cuda,cpu --placement manual:Neg=cuda"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(CHAIN)
    Path("plugin.so").symlink_to(PLUGIN)


@pytest.fixture
def _gpu(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", f"{os.environ.get('LD_PRELOAD', '')} {BUILD}/tests/libcuda_double.so")


@pytest.mark.usefixtures("_gpu")
def test_explain_shows_transfers():
    words = f"explain m.onnx {SPLIT} --cuda-device-id 1"
    assert report(words)["transfers"] == [
        {"step": 0, "value": "x", "type": "float32[2,3]", "from": "cpu:0", "to": "cuda:1"},
        {"step": 2, "value": "h", "type": "float32[2,3]", "from": "cuda:1", "to": "cpu:0"},
    ]
    assert "Transfers\n  0  cpu:0 -> cuda:1  x  float32[2,3]\n  2  cuda:1 -> cpu:0  h" in call(words).stdout
    assert re.findall(r"^(s\d) .*hexagon", call(f"{words} --dot").stdout, re.MULTILINE) == ["s0", "s2"]


@pytest.mark.usefixtures("_gpu")
def test_bench_counts_the_bytes_of_transfers():
    words = f"bench m.onnx --runs 8 {SPLIT}"
    assert [(entry["calls"], entry["bytes"]) for entry in report(words)["transfers"]] == [(1, 24)] * 2
    assert re.search(r"Transfers, per run\n +cpu:0 -> cuda:0 +x +float32\[2,3\] +24 B", call(words).stdout)


@pytest.mark.usefixtures("_gpu")
def test_cuda_options_reach_the_provider():
    words = "bench m.onnx --runs 1 --require cuda"
    assert re.search("CUDA graph +in use", call(words).stdout)
    assert not report(f"{words} --no-cuda-cuda-graph")["cuda_graph"]["in_use"]
    assert "parallel" in report(f"{words} --parallel-execution")["cuda_graph"]["reason"]
    assert "device_id is -1" in call(f"{words} --cuda-device-id -1", 1).stderr
    for threshold, provider in [(24, "cuda"), (25, "cpu")]:
        ran = report(f"run m.onnx --random --providers cuda,cpu --placement by-size:{threshold}")
        assert ran["nodes_by_provider"] == {provider: 2}


def test_tensorrt_options_reach_onnx_runtime(monkeypatch):
    variables = {"ORT_DYLIB_PATH": RECORDER, "RECORDER_LIBRARY": LIBRARY, "RECORDER_PLUGIN": PLUGIN}
    for name, value in (variables | {"NVIDIA_TF32_OVERRIDE": 0}).items():
        monkeypatch.setenv(name, str(value))
    Path("m.onnx").write_bytes(TAKEN)
    output = call("""explain m.onnx --require tensorrt --tensorrt-device-id 2 --tensorrt-fp16
        --no-tensorrt-tf32 --no-tensorrt-sparsity
        --tensorrt-workspace-bytes 1024 --tensorrt-builder-optimization-level 5
        --tensorrt-auxiliary-streams 0 --tensorrt-min-shapes a:1x3,b:1x3 --tensorrt-opt-shapes a:2x3,b:2x3
        --tensorrt-max-shapes a:8x3,b:8x3""").stdout
    sent = dict(re.findall(r"^TensorrtExecutionProvider\t(.*)\t(.*)", output, re.MULTILINE))
    assert sent.items() >= {
        ("device_id", "2"),
        ("trt_fp16_enable", "1"),
        ("trt_sparsity_enable", "0"),
        ("trt_max_workspace_size", "1024"),
        ("trt_builder_optimization_level", "5"),
        ("trt_auxiliary_streams", "0"),
        ("trt_profile_min_shapes", "a:1x3,b:1x3"),
        ("trt_profile_opt_shapes", "a:2x3,b:2x3"),
        ("trt_profile_max_shapes", "a:8x3,b:8x3"),
    }


def test_a_plugin_takes_its_configuration_from_the_custom_provider_of_its_name():
    plugin = "--plugin toy=plugin.so --custom TOY=Toy@custom:7"
    assert report(f"providers {plugin}")["providers"][-1] == {
        "name": "toy",
        "device": "custom:7:0",
        "available": True,
        "reason": "",
        "hardware": "",
    }
    Path("m.onnx").write_bytes(TAKEN)
    assert report(f"compile m.onnx -o out.onnx {plugin} --target toy")["provider"] == "toy"


def test_a_device_is_not_credited_with_what_onnx_runtime_runs_on_its_cpu():
    words = "m.onnx --plugin toy=plugin.so --custom toy=Toy@custom:7 --providers toy,cpu"
    assert report(f"run {words} --random")["nodes_by_provider"] == {"toy": 1, "onnxruntime": 1}
    assert "2 nodes, with 1 node on onnxruntime" in call(f"explain {words}").stdout
    assert "1 node on onnxruntime" in call(f"explain {words} --dot").stdout


def test_a_provider_that_fails_in_a_run_is_not_credited():
    words = (
        "m.onnx --plugin toy=plugin.so --custom toy=Toy --providers toy,cpu --provider-options toy.fail=run"
    )
    assert call(f"run {words} --random").stderr.endswith("note: ran on cpu, without toy.\n")
    measured = report(f"bench {words} --runs 2")
    assert [event["provider"] for event in measured["fallback_events"]] == ["toy"]
    assert {entry["provider"] for entry in measured["operators"]} == {"cpu"}


def test_a_custom_provider_goes_by_its_name():
    ran = report("run m.onnx --random --custom theirs=CPUExecutionProvider --require Theirs")
    assert ran["nodes_by_provider"] == {"theirs": 2}
