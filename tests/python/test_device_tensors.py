"""Tensors in CUDA memory, on a stand-in for a GPU and made by hand. Reading one from the host would crash."""

import ctypes
import sys

import numpy as np
import pytest

import ferrule
from cuda_backends import Double
from graphs import assert_same, model

X = np.arange(6, dtype=np.float32).reshape(2, 3)
NEG = model("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }")
CPU, CUDA, ROCM, CUDA_MANAGED = 1, 2, 10, 13
UNMAPPED = 4096
# Where DLManagedTensorVersioned has its DLTensor.
VERSIONED_OFFSET = 32

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class TensorHead(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("ordinal", ctypes.c_int32))


class OnDevice:
    """Has the type and layout of an array, and claims an address on a device."""

    def __init__(self, array, device=(CUDA, 0), exported=None):
        self.array, self.device, self.exported, self.streams = array, device, exported or device, []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream, max_version=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=max_version)
        name, offset = (b"dltensor_versioned", VERSIONED_OFFSET) if max_version else (b"dltensor", 0)
        head = TensorHead.from_address(capsule_pointer(capsule, name) + offset)
        head.data, (head.device_type, head.ordinal) = UNMAPPED, self.exported
        return capsule


class Refusing(OnDevice):
    def __dlpack__(self, stream):
        raise BufferError("it needs a gradient")


class NoCapsule(OnDevice):
    def __dlpack__(self, stream):
        return 7


def refusal(call):
    with pytest.raises(ferrule.Error) as raised:
        call(ferrule.Session(NEG, providers=ferrule.Require("cpu")))
    assert raised.value.code == "invalid_argument"
    return str(raised.value)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (OnDevice(X), "is on cuda:0, but the session runs on the CPU"),
        (OnDevice(X, (CUDA, 3)), "is on cuda:3, but"),
        (OnDevice(X, (CUDA_MANAGED, 0)), "is on cuda:0, but"),
        (OnDevice(X.T.copy().T), "is on cuda:0 and not contiguous"),
        (OnDevice(np.zeros((2, 6), np.float32)[:, :3]), "not contiguous"),
        (OnDevice(np.zeros((1,) * 17, np.float32)), "17 dimensions"),
        (OnDevice(X, (ROCM, 0)), "Copy it to the CPU"),
        (OnDevice(X, exported=(CPU, 0)), "not the one that its __dlpack_device__ names"),
        (Refusing(X), "it needs a gradient"),
        (NoCapsule(X), "no unused DLPack capsule"),
    ],
)
def test_a_refusal_names_the_tensor_and_the_cause(tensor, message):
    as_input = refusal(lambda session: session.run({"x": tensor}))
    as_buffer = refusal(lambda session: session.run_into({"x": X}, {"y": tensor}))
    assert "input 'x'" in as_input
    assert "output 'y'" in as_buffer
    assert message in as_input
    assert message in as_buffer


def test_the_tensor_is_asked_for_once_on_the_legacy_stream_and_released():
    tensor = OnDevice(X.copy())
    references = sys.getrefcount(tensor.array)
    refusal(lambda session: session.run({"x": tensor}))
    assert tensor.streams == [1]
    held = sys.getrefcount(tensor.array)
    assert held == references


@pytest.mark.parametrize(
    ("declared", "array"),
    [
        ("float[2,3]", np.broadcast_to(X, X.shape)),  # Read-only, which only a versioned capsule can say.
        ("float[1,3]", np.zeros((4, 6), np.float32)[::4, :3]),
        ("float[0,3]", X.T.copy().T[:0]),
        ("float", X[0, 0, ...]),
        ("bool[2,3]", X > 2),
        ("int64[2,3]", X.astype(np.int64)),
    ],
)
def test_dense_tensors_get_as_far_as_the_session(declared, array):
    session = ferrule.Session(
        model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"), providers=ferrule.Require("cpu")
    )
    with pytest.raises(ferrule.Error, match="is on cuda:0, but the session runs on the CPU"):
        session.run({"x": OnDevice(array)})


def test_a_tensor_that_wrongly_claims_the_host_is_not_read():
    class Misnamed(OnDevice):
        def __dlpack__(self, max_version=None):
            return super().__dlpack__(stream=None, max_version=max_version)

    tensor = Misnamed(X, (CPU, 0), exported=(CUDA, 0))
    assert "device type 2" in refusal(lambda session: session.run({"x": tensor}))


def test_output_device():
    session = ferrule.Session(NEG, providers=ferrule.Require("cpu"))
    for host in (None, "cpu", "CPU:0"):
        assert_same(session.run({"x": X}, output_device=host)["y"], -X)
    for name, message in [
        ("cuda", "cuda:0"),
        ("cuda:1", "cuda:1"),
        ("gpu", "no device"),
        ("cuda:-1", "no device"),
    ]:
        with pytest.raises(ferrule.Error, match=message):
            session.run({"x": X}, output_device=name)
    with pytest.raises(TypeError, match="output_device must be a name"):
        session.run({"x": X}, output_device=0)
    with pytest.raises(TypeError):
        ferrule.DeviceArray()


class Shared:
    """Another library's tensor on the memory of a `DeviceArray`."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture
def on_gpu():
    with Double().installed():
        yield ferrule.Session(NEG, providers=ferrule.Require("cuda"), cuda={"device_id": 1})


def test_a_device_array_describes_itself_and_hides_from_numpy(on_gpu):
    y = on_gpu.run({"x": X}, output_device="cuda:1")["y"]
    assert isinstance(y, ferrule.DeviceArray)
    assert (y.shape, y.dtype, y.device, y.__dlpack_device__()) == ((2, 3), np.float32, "cuda:1", (CUDA, 1))
    assert repr(y) == "<ferrule.DeviceArray float32[2,3] on cuda:1>"
    with pytest.raises(TypeError, match="NumPy cannot read an array on cuda:1"):
        np.asarray(y)
    with pytest.raises(BufferError):
        y.__dlpack__(dl_device=(CPU, 0))
    with pytest.raises(ferrule.Error, match="cuda:0"):
        on_gpu.run({"x": X}, output_device="cuda")


@pytest.mark.parametrize("wrap", [lambda array: array, Shared], ids=["as it is", "through DLPack"])
def test_device_arrays_serve_as_inputs_and_buffers(on_gpu, wrap):
    first, second = (wrap(on_gpu.run({"x": x}, output_device="cuda:1")["y"]) for x in (X, X + 1))
    assert_same(on_gpu.run({"x": first})["y"], X)
    on_gpu.run_into({"x": first}, {"y": second})
    assert_same(on_gpu.run({"x": second})["y"], -X)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_keeps_its_array_alive(on_gpu, version):
    y = on_gpu.run({"x": X}, output_device="cuda:1")["y"]
    alone = sys.getrefcount(y)
    capsule = y.__dlpack__(stream=7, max_version=version)
    shared = sys.getrefcount(y)
    assert ("versioned" in repr(capsule)) == bool(version)
    del capsule
    released = sys.getrefcount(y)
    assert (shared, released) == (alone + 1, alone)


def test_arrays_are_made_viewed_and_copied_outside_a_session(double):
    first, second = (ferrule.DeviceArray.empty(X.shape, X.dtype, "cuda") for _ in range(2))
    ferrule.copy_into(X, first)
    ferrule.copy_into(first, second)
    ferrule.copy_into(
        ferrule.DeviceArray.view(second.address + 12, [3], X.dtype, "cuda:0"), row := np.empty(3, X.dtype)
    )
    assert_same(row, X[1])
    with pytest.raises(ferrule.Error, match=r"cannot copy float32\[2,3\] into float32\[3\]"):
        ferrule.copy_into(first, row)
    with pytest.raises(ferrule.Error, match="never on the host"):
        ferrule.DeviceArray.empty([1], np.float32, "cpu")
