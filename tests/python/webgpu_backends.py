"""The WebGPU provider on a software adapter, and on a real GPU where there is one."""

from functools import cache

import pytest

import ferrule
from graphs import assert_same

WEBGPU = ferrule.Require("webgpu")
BOTH = ferrule.Auto(["webgpu", "cpu"])
CPU = ferrule.Require("cpu")


def status(**options):
    return next(entry for entry in ferrule.providers(webgpu=options) if entry.name == "webgpu")


@cache
def adapter_options(in_software):
    """None if there is no such adapter."""
    options = {"device_id": 0, "allow_software": True}
    while (found := status(**options)).available:
        if found.hardware.endswith("in software") == in_software:
            return options
        options["device_id"] += 1
    return None


@pytest.fixture
def lavapipe():
    assert adapter_options(True), status(allow_software=True).reason or "install mesa-vulkan-drivers"
    return adapter_options(True)


@pytest.fixture(params=["software", pytest.param("hardware", marks=pytest.mark.hardware)])
def webgpu(request):
    """The value of the option `webgpu`."""
    if request.param == "software":
        return request.getfixturevalue("lavapipe")
    return adapter_options(False) or pytest.skip("this machine has no GPU that WebGPU finds")


def check_on_webgpu(webgpu, data, inputs, tolerance=2e-5):
    """Compares with the CPU, twice, with the optimizer off and on. Returns that session."""
    expected = ferrule.Session(data, providers=CPU).run(inputs)
    for optimize in (False, True):
        session = ferrule.Session(data, providers=WEBGPU, optimize=optimize, webgpu=webgpu)
        for _ in range(2):
            for actual, wanted in zip(session.run(inputs).values(), expected.values(), strict=True):
                assert_same(actual, wanted, tolerance)
    return session


def device_steps(session):
    """The kernels that are launched in every run."""
    return [
        s for s in session.steps if s.provider == "webgpu" and s.op_type != "Transfer" and s.kernel != "view"
    ]
