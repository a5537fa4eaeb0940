from cuda_backends import double, gpu
from webgpu_backends import lavapipe, webgpu

__all__ = ["double", "gpu", "lavapipe", "webgpu"]


def pytest_addoption(parser):
    parser.addoption("--random-graphs", type=int, default=400, help="how many random graphs to check")
    parser.addoption(
        "--compiled-case-step", type=int, default=15, help="compile every Nth of the standard's cases"
    )
