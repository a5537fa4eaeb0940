"""What the WebGPU provider asks of a driver, and how it takes a driver's failures.

Vulkan's loader is told of the stand-in through the environment, so each case has a process of its own.
"""

import ctypes
import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ferrule
import gpu_networks as networks
from graphs import assert_same, model, random
from webgpu_backends import BOTH, CPU, WEBGPU, status

LIBRARY = Path(ferrule._native.__file__).parents[2] / "tests" / "libvulkan_double.so"
SUCCESS, OUT_OF_DEVICE_MEMORY, DEVICE_LOST = 0, -2, -4
RESNET, IMAGE = networks.resnet(networks.Network("float32")), {"x": random(1, 3, 32, 32)}


def counted(action, *calls):
    count = ctypes.CDLL(LIBRARY).vulkan_double_count
    before = [count(call.encode()) for call in calls]
    action()
    return [count(call.encode()) - earlier for call, earlier in zip(calls, before, strict=True)]


def fail(call, result):
    ctypes.CDLL(LIBRARY).vulkan_double_fail(call.encode(), result)


def assert_right(session):
    assert_same(*session.run(IMAGE).values(), *ferrule.Session(RESNET, providers=CPU).run(IMAGE).values())


def a_gpu_comes_before_software():
    assert status().hardware == "Stand-in on Vulkan"
    assert "allow_software" in status(device_id=1).reason
    assert status(device_id=1, allow_software=True).hardware.startswith("llvmpipe")


def a_warm_run_makes_nothing_and_submits_once():
    calls = "QueueSubmit", "CreateComputePipelines", "UpdateDescriptorSets", "CmdCopyBuffer"
    session = ferrule.Session(RESNET, providers=WEBGPU)
    assert min(counted(lambda: session.run(IMAGE), *calls)) > 0
    # The two copies are the input's and the output's.
    assert counted(lambda: session.run(IMAGE), *calls) == [1, 0, 0, 2]
    assert counted(
        lambda: ferrule.Session(RESNET, providers=WEBGPU).run(IMAGE), "CreateComputePipelines"
    ) == [0]


def each_region_is_one_submission():
    data = model("""g (float[8] x) => (float[8] a, float[8] y) {
        a = Exp(x)  c = Sin(a)  b = Neg(x)  d = Cos(b)
        e = Abs(c)  f = Tanh(d)  y = Concat<axis=0>(e, f) }""")
    session = ferrule.Session(data, providers=BOTH)
    for _ in range(2):
        assert counted(lambda: session.run({"x": random(8)}), "QueueSubmit") == [2]


def inputs_on_both_sides_take_one_submission():
    session = ferrule.Session(
        model("g (float[8] a, float[8] b, float[8] c) => (float[8] y) { y = Sum(a, b, c) }"), providers=WEBGPU
    )
    held = session.run(dict.fromkeys("abc", random(8)), output_device="webgpu")["y"]
    given = {"a": held, "b": random(8), "c": held}
    assert counted(lambda: assert_same(session.run(given)["y"], 7 * random(8)), "QueueSubmit") == [1]


def a_session_gives_its_buffers_back():
    def use():
        session = ferrule.Session(RESNET, providers=WEBGPU)
        for batch in (1, 3, 2):
            session.run({"x": random(batch, 3, 32, 32)})
        ferrule.Session(RESNET, providers=WEBGPU)
        del session
        gc.collect()

    use()
    made, destroyed = counted(use, "CreateBuffer", "DestroyBuffer")
    assert made == destroyed > 0


def a_lost_device_is_a_fallback(call):
    session, required, idle = (ferrule.Session(RESNET, providers=choice) for choice in (BOTH, WEBGPU, BOTH))
    held = required.run(IMAGE, output_device="webgpu")
    fail(call, DEVICE_LOST)
    for each in (session, idle):
        each.run({"x": random(2, 3, 32, 32)})
        assert_right(each)
        assert (each.provider, ["is lost" in event.error for event in each.fallback_events]) == (
            "cpu",
            [True],
        )
    with pytest.raises(ferrule.Error, match="is lost") as caught:
        required.run(IMAGE)
    assert caught.value.code == "provider_failure"
    with pytest.raises(ferrule.Error, match="before that device was lost"):
        ferrule.copy_into(*held.values(), np.empty((1, 10), "f"))
    assert_right(ferrule.Session(RESNET, providers=WEBGPU))


def memory_that_runs_out_is_an_error_or_a_fallback():
    data = model(
        "g (float[1] x, int64[1] n) => (float[1] y) { e = Expand(x, n)  y = Gather(e, i) }", {"i": [0]}
    )
    required, session = (ferrule.Session(data, providers=choice) for choice in (WEBGPU, BOTH))
    small, large = ({"x": np.float32([2]), "n": np.array([n])} for n in (1, 30_000_000))
    required.run(small)
    fail("AllocateMemory", OUT_OF_DEVICE_MEMORY)
    with pytest.raises(ferrule.Error, match=r"(?i)memory") as caught:
        [ferrule.Session(data, providers=WEBGPU).run(large) for _ in range(3)]
    assert caught.value.code == "out_of_memory"
    assert (session.run(large)["y"], session.provider) == (2, "cpu")
    fail("AllocateMemory", SUCCESS)
    assert required.run(large)["y"] == 2


CASES = [
    "a_gpu_comes_before_software",
    "a_warm_run_makes_nothing_and_submits_once",
    "each_region_is_one_submission",
    "inputs_on_both_sides_take_one_submission",
    "a_session_gives_its_buffers_back",
    "a_lost_device_is_a_fallback QueueSubmit",
    "a_lost_device_is_a_fallback GetSemaphoreCounterValue",
    "a_lost_device_is_a_fallback CreateBuffer",
    "a_lost_device_is_a_fallback CreateComputePipelines",
    "memory_that_runs_out_is_an_error_or_a_fallback",
]


def in_process(code, libraries, folder):
    manifests = []
    for library in libraries:
        manifests.append(folder / f"{len(manifests)}.json")
        driver = {"library_path": str(library), "api_version": "1.3.0"}
        manifests[-1].write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    environment = {
        **os.environ,
        "VK_ICD_FILENAMES": os.pathsep.join(map(str, manifests)),
        "PYTHONPATH": paths,
    }
    command = [sys.executable, "-c", f"from {Path(__file__).stem} import *; {code}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("case", CASES)
def test_case(case, tmp_path):
    function, *arguments = case.split()
    in_process(f"{function}(*{arguments})", ["libvulkan_lvp.so", LIBRARY], tmp_path)


def test_without_a_driver_it_says_what_to_install(tmp_path):
    in_process("assert 'Vulkan driver' in status().reason", [tmp_path / "missing.so"], tmp_path)
