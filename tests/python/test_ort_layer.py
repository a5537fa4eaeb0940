"""What ferrule.ort does that ONNX Runtime has no like for: taking its place, and translating its settings."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import ferrule
from bridge_doubles import OPERANDS, PLUGIN, TAKEN, python, recorded
from ferrule import ort
from ferrule.ort.capi import onnxruntime_pybind11_state as errors
from ferrule.ort.transformers.io_binding_helper import TypeHelper
from graphs import assert_same, model, random

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
X = random(2, 3)
NEG = model("g (float[2,3] x) => (float[2,3] y, float[2,3] z) { y = Neg(x) z = Relu(x) }")
REAL_LIBRARIES = "[line for line in open('/proc/self/maps') if 'onnxruntime/capi' in line]"


def options_with(**entries):
    options = ort.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    return options


def launch(*arguments, cwd=None):
    command = [sys.executable, "-m", "ferrule.ort", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def test_nothing_happens_without_asking():
    python("import sys, ferrule.ort; assert 'onnxruntime' not in sys.modules")


@pytest.mark.parametrize("is_installed", [True, False])
def test_install_takes_the_name(is_installed):
    python(f"""
        import sys
        if not {is_installed}:
            sys.path = [entry for entry in sys.path if "site-packages" not in entry]
        import ferrule.ort
        ferrule.ort.install()
        ferrule.ort.install()
        import importlib.metadata, importlib.util
        import onnxruntime.capi.onnxruntime_pybind11_state
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        assert onnxruntime is ferrule.ort
        assert onnxruntime.capi.onnxruntime_pybind11_state.Fail is ferrule.ort._errors.Fail
        assert importlib.util.find_spec("onnxruntime")
        assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
        assert "onnxruntime" in importlib.metadata.packages_distributions()
        assert importlib.util.find_spec("onnxruntime.quantization") is None
        assert not {REAL_LIBRARIES}
    """)


def test_installing_too_late_is_warned_of():
    result = python(
        "import onnxruntime, ferrule.ort; ferrule.ort.install(); import onnxruntime as o; print(o.__name__)"
    )
    assert result.stdout == "ferrule.ort\n"
    assert "has been imported already" in result.stderr


@pytest.mark.parametrize(("start", "folder"), [(["app/tool.py"], "."), (["-m", "tool"], "app")])
def test_the_launcher_runs_a_program_as_python_would(tmp_path, start, folder):
    (app := tmp_path / "app").mkdir()
    (app / "neighbour.py").write_text("from onnxruntime import __name__ as runtime")
    (app / "tool.py").write_text(
        "import sys, neighbour\nprint(__name__, neighbour.runtime, *sys.argv[1:])\nsys.exit(7)"
    )
    result = launch(*start, "--help", "-m", cwd=tmp_path / folder)
    assert (result.returncode, result.stdout) == (7, "__main__ ferrule.ort --help -m\n")


CHILDREN = """
import multiprocessing, subprocess, sys

def runtime():
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail
    import onnxruntime
    return onnxruntime.__name__

if __name__ == "__main__":
    if sys.argv[1:]:
        import ferrule.ort
        ferrule.ort.install()
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(runtime), flush=True)
    subprocess.run([sys.executable, "-c", "import onnxruntime; print(onnxruntime.__name__)"], check=True)
"""


def test_children_that_start_afresh(tmp_path):
    (script := tmp_path / "parent.py").write_text(CHILDREN)
    assert launch(script).stdout.split() == ["ferrule.ort"] * 3
    installed = subprocess.check_output([sys.executable, script, "install"], text=True)
    assert installed.split() == ["ferrule.ort", "ferrule.ort", "onnxruntime"]


def test_the_cpus_own_options():
    session = ort.InferenceSession(NEG, providers=[(CPU, {"max_isa": "best", "precision": "bf16"})])
    assert_same(session.run(["y"], {"x": X})[0], -X)
    for key in ("max_isa", "precision"):
        with pytest.raises(errors.EPFail, match=f"cpu.{key} is 'other'"):
            ort.InferenceSession(NEG, providers=[(CPU, {key: "other"})])


def test_the_bridge_by_its_name():
    python(f"""
        import ferrule.ort as ort
        session = ort.InferenceSession({NEG!r}, providers=["onnxruntime"])
        assert session.get_providers() == ["onnxruntime", "CPUExecutionProvider"]
        assert session.ferrule_session.provider == "onnxruntime"
    """)


@pytest.mark.parametrize(
    ("arguments", "advice"), [(("y", {"x": X}), r"such as \['y'\]"), ((None, [X]), "must be a dict")]
)
def test_a_wrong_call_is_explained(arguments, advice):
    with pytest.raises(TypeError, match=advice):
        ort.InferenceSession(NEG).run(*arguments)


def test_the_launchers_own_arguments():
    assert "no module named 'absent.tool'" in launch("-m", "absent.tool").stderr
    assert launch().returncode == launch("--frobnicate").returncode == 2
    assert "no script at 'absent.py'" in launch("absent.py").stderr
    assert launch("--library-folder").stdout == f"{ort.library_folder()}\n"
    assert (ort.library_folder() / "libonnxruntime.so.1").is_file()


@pytest.mark.parametrize("order", ["onnxruntime, ferrule.ort", "ferrule.ort, onnxruntime"])
def test_side_by_side_with_the_real_package_and_the_bridge(order):
    python(f"""
        import ctypes, numpy as np, {order}
        drop_in = ctypes.CDLL(ferrule.ort.library_folder() / "libonnxruntime.so.1", ctypes.RTLD_GLOBAL)
        data, x = {NEG!r}, np.ones((2, 3), np.float32)
        real, ours = onnxruntime.InferenceSession(data), ferrule.ort.InferenceSession(data)
        bridged = ferrule.Session(data, providers=ferrule.Require("onnxruntime"))
        for _ in range(2):
            assert (real.run(None, {{"x": x}})[0] == -1).all() and (ours.run(None, {{"x": x}})[0] == -1).all()
            assert (bridged.run({{"x": x}})["y"] == -1).all()
        assert (ours.ferrule_session.provider, bridged.provider) == ("cpu", "onnxruntime")
        assert any("capi/libonnxruntime.so" in line for line in {REAL_LIBRARIES})
    """)


def test_a_registered_plugin_runs_through_the_bridge():
    lists = {name: x.tolist() for name, x in OPERANDS.items()}
    python(f"""
        import numpy as np
        import ferrule.ort as ort
        ort.register_execution_provider_library("toy", {str(PLUGIN)!r})
        session = ort.InferenceSession({TAKEN!r}, providers=["toy"])
        assert session.get_providers() == [{PLUGIN.stem!r}, "CPUExecutionProvider"]
        assert session.ferrule_session.provider == "toy"
        feed = {{name: np.float32(x) for name, x in {lists}.items()}}
        assert (session.run(["z"], feed)[0] == -feed["b"]).all()
    """)


def test_session_options_reach_the_session():
    options = ort.SessionOptions()
    assert (
        ort.InferenceSession(NEG, options).ferrule_session.intra_threads
        == ferrule.Session(NEG, intra_threads=0).intra_threads
    )
    options.intra_op_num_threads = 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(
        model("g (float x) => (float y) { h = Identity(x) y = Neg(h) }"), options
    ).ferrule_session
    assert (session.intra_threads, [step.op_type for step in session.steps]) == (3, ["Identity", "Neg"])


def test_a_profile_that_is_never_ended_is_written_when_the_session_goes(tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, tmp_path / "p"
    ort.InferenceSession(NEG, options).run(None, {"x": X})
    gc.collect()
    assert len(list(tmp_path.glob("p*.json"))) == 1


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"sess_options": options_with(**{"ep.context_enable": "1"})}, "ep.context_enable"),
        ({"sess_options": options_with(**{"session.load_model_format": "ORT"})}, "session.load_model_format"),
        ({"providers": [(CUDA, {"user_compute_stream": 1234})]}, "user_compute_stream"),
        ({"providers": [("TensorrtExecutionProvider", {"trt_int8_enable": True})]}, "trt_int8_enable"),
        ({"providers": [("OpenVINOExecutionProvider", {"load_config": "{}"})]}, "load_config"),
        ({"read_config_from_model": 1}, "read_config_from_model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_supported_is_refused_by_name(arguments, name):
    with pytest.raises(errors.NotImplemented, match=name):
        ort.InferenceSession(NEG, **arguments)


def test_other_refusals(tmp_path):
    with pytest.raises(errors.InvalidArgument, match="'device_id' of CUDAExecutionProvider is 'first'"):
        ort.InferenceSession(NEG, providers=[(CUDA, {"device_id": "first"})])
    with pytest.raises(errors.InvalidProtobuf, match=r"\.ort"):
        ort.InferenceSession(b"\x14\0\0\0ORTM" + bytes(64))
    with pytest.raises(errors.NotImplemented, match="register_custom_ops_library"):
        ort.SessionOptions().register_custom_ops_library("ops.so")
    with pytest.raises(errors.NotImplemented, match="lora_config"):
        ort.RunOptions().add_run_config_entry("qnn.lora_config", "a.txt")
    options = ort.SessionOptions()
    options.optimized_model_filepath = tmp_path / "model.ort"
    with pytest.raises(errors.NotImplemented, match=r"\.ort format"):
        ort.InferenceSession(NEG, options)


def test_the_optimized_model_goes_through_a_link_and_replaces_no_pipe(tmp_path):
    (tmp_path / "real.onnx").touch()
    (tmp_path / "link.onnx").symlink_to("real.onnx")
    os.mkfifo(tmp_path / "pipe")
    options = ort.SessionOptions()
    options.optimized_model_filepath = tmp_path / "link.onnx"
    ort.InferenceSession(NEG, options)
    assert (tmp_path / "link.onnx").is_symlink()
    assert len(ferrule.Session(tmp_path / "real.onnx").info.outputs) == 2
    options.optimized_model_filepath = tmp_path / "pipe"
    with pytest.raises(errors.InvalidArgument, match="no regular file"):
        ort.InferenceSession(NEG, options)
    assert (tmp_path / "pipe").is_fifo()


def test_packed_types_are_not_bound_by_address():
    memory = np.zeros(3, np.uint8)
    with pytest.raises(RuntimeError, match="int4 elements cannot be bound"):
        ort.InferenceSession(NEG).io_binding().bind_output("y", "cpu", 0, 22, [2, 3], memory.ctypes.data)


def test_an_unknown_provider_is_left_out_aloud(capfd):
    with pytest.warns(UserWarning, match="XnnpackExecutionProvider"):
        session = ort.InferenceSession(NEG, providers=["XnnpackExecutionProvider", CPU, CPU])
    assert session.get_providers() == [CPU]
    assert "no provider 'XnnpackExecutionProvider'" in capfd.readouterr().err


def test_openvino_is_used_if_it_is_asked_for():
    request = ("OpenVINOExecutionProvider", {"device_type": "CPU_FP32", "num_streams": 1, "cache_dir": "."})
    session = ort.InferenceSession(NEG, providers=[request])
    assert session.ferrule_session.provider == "openvino"
    assert session.get_provider_options() == {
        request[0]: {key: str(value) for key, value in request[1].items()},
        CPU: {},
    }
    assert_same(session.run(["y"], {"x": X})[0], -X)


def test_tensorrts_options_arrive():
    records = recorded(f"""
        import ferrule.ort as ort
        options = {{"trt_fp16_enable": True, "trt_max_workspace_size": 1024, "trt_engine_cache_enable": True}}
        ort.InferenceSession({TAKEN!r}, providers=[("TensorrtExecutionProvider", options)])
    """)
    sent = next(options for options in records.values() if "trt_fp16_enable" in options)
    assert (sent["trt_fp16_enable"], sent["trt_max_workspace_size"], sent["trt_sparsity_enable"]) == (
        "1",
        "1024",
        "0",
    )


def test_cuda_is_available_and_used_where_it_starts(double):
    assert (ort.get_available_providers(), ort.get_device()) == ([CUDA, CPU], "GPU")
    session = ort.InferenceSession(NEG, providers=[(CUDA, {"device_id": 0, "gpu_mem_limit": 2**30})])
    assert (session.get_providers(), session.ferrule_session.provider) == ([CUDA, CPU], "cuda")
    assert ort.InferenceSession(NEG).ferrule_session.provider == "cpu"
    double.fail_at("launch")
    assert_same(session.run(["y"], {"x": X})[0], -X)
    assert session.get_providers() == [CPU]


def test_fallback_can_be_disabled(double):
    session = ort.InferenceSession(NEG, providers=[CUDA])
    session.disable_fallback()
    double.fail_at("launch")
    with pytest.raises(errors.EPFail, match="fail at this launch"):
        session.run(None, {"x": X})
    no_cpu = options_with(**{"session.disable_cpu_ep_fallback": "1"})
    with pytest.raises(errors.NotImplemented, match="NonZero"):
        ort.InferenceSession(model("g (float[3] x) => (int64[1,?] y) { y = NonZero(x) }"), no_cpu, [CUDA])
    with pytest.raises(errors.InvalidArgument, match="disable_cpu_ep_fallback"):
        ort.InferenceSession(NEG, no_cpu)


def test_bound_values_stay_on_the_gpu(double):
    session = ort.InferenceSession(NEG, providers=[CUDA])
    x = ort.OrtValue.ortvalue_from_numpy(X, "cuda", 0)
    y = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32, "cuda", 0)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, [2, 3], x.data_ptr())
    binding.bind_ortvalue_output("y", y)
    assert double.during(lambda: session.run_with_iobinding(binding), "upload", "download") == (0, 0)
    assert_same(y.numpy(), -X)

    x.update_inplace(-X)
    binding.bind_output("z", "cuda")
    assert double.during(lambda: session.run_with_iobinding(binding), "upload", "download") == (0, 0)
    assert [value.device_name() for value in binding.get_outputs()] == ["cuda", "cuda"]
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == ["cpu", "cuda"]
    for actual, expected in zip(binding.copy_outputs_to_cpu(), [X, np.maximum(-X, 0)], strict=True):
        assert_same(actual, expected)


def test_type_helper():
    assert TypeHelper.get_io_numpy_type_map(ort.InferenceSession(NEG)) == dict.fromkeys("xyz", np.float32)
    assert TypeHelper.ort_type_to_numpy_type("tensor(bool)") is bool
    assert TypeHelper.ort_type_to_onnx_type("tensor(int64)") == 7
    with pytest.raises(ValueError, match="seq"):
        TypeHelper.ort_type_to_numpy_type("seq(tensor(float))")
