"""OrtValue: an array on the host or on a device, or whatever else a model gives."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrule._error import Error
from ferrule._native import DeviceArray, copy_into
from ferrule.ort import _types

Array = NDArray[Any] | DeviceArray


@contextmanager
def as_runtime_error(prefix: str = "") -> Iterator[None]:
    """Values and bindings raise this class in ONNX Runtime, whatever the cause."""
    try:
        yield
    except Error as error:
        raise RuntimeError(f"{prefix}{error}") from None


def device_named(device_type: str, device_id: int) -> str:
    if device_type not in ("cpu", "cuda"):
        raise RuntimeError(f"Ferrule has no memory on {device_type!r}. The devices are 'cpu' and 'cuda'.")
    return "cpu" if device_type == "cpu" else f"cuda:{device_id}"


def empty(shape: Sequence[int], dtype: np.dtype[Any], device: str) -> Array:
    with as_runtime_error():
        return np.empty(shape, dtype) if device == "cpu" else DeviceArray.empty(shape, dtype, device)


def _is_packed(dtype: np.dtype[Any]) -> bool:
    """Whether ONNX Runtime has several elements in a byte, where NumPy has one."""
    return dtype.name.startswith(("int2", "uint2", "int4", "uint4", "float4", "float6"))


def as_scalar(value: Any) -> Any:
    """ONNX Runtime takes any array of one element for a scalar."""
    return value.reshape(()) if isinstance(value, np.ndarray) and value.size == 1 else value


def at_address(address: int, shape: Sequence[int], dtype: np.dtype[Any], device: str) -> Array:
    """A view of memory that the caller keeps alive."""
    if dtype.kind in "OSUT" or _is_packed(dtype):
        raise RuntimeError(
            f"{_types.name_of(dtype)} elements cannot be bound by their address. Bind an array."
        )
    if min(shape, default=0) < 0:
        raise RuntimeError(f"the shape {list(shape)} has a negative size")
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return empty(shape, dtype, device)
    if not address:
        raise RuntimeError(f"a tensor of the shape {list(shape)} needs an address, and has none")
    if device == "cpu":
        return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address))  # type: ignore[arg-type]
    with as_runtime_error():
        return DeviceArray.view(address, shape, dtype, device)


def moved(value: Any, device: str) -> Any:
    """An array on that device, by a copy if it is elsewhere. What is no array stays as it is."""
    if not isinstance(value, np.ndarray | DeviceArray) or value.device == device:
        return value
    copy = empty(value.shape, value.dtype, device)
    with as_runtime_error():
        copy_into(value, copy)
    return copy


class OrtValue:
    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the host it shares the array's memory, if that is contiguous."""
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"expected a NumPy array, not {type(numpy_obj).__name__}")
        return cls(moved(np.asarray(numpy_obj, order="C"), device_named(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as another type of the same width, such as bfloat16."""
        dtype = _types.to_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize or _is_packed(dtype):
            raise RuntimeError(
                f"an element of {data.dtype} cannot be read as one of {dtype}. Use a type of ml_dtypes."
            )
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls(empty(shape, _types.to_dtype(element_type), device_named(device_type, device_id)))

    @property
    def _array(self) -> Array:
        if not isinstance(self._value, np.ndarray | DeviceArray):
            raise RuntimeError("this OrtValue is not a tensor")
        return self._value

    def numpy(self) -> NDArray[Any]:
        """Shares the memory of a value on the host, and copies one from a device."""
        on_host: NDArray[Any] = moved(self._array, "cpu")
        return on_host

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        source = data._array if isinstance(data, OrtValue) else data
        # Only the number of elements must agree.
        if isinstance(source, np.ndarray) and source.size == math.prod(self._array.shape):
            source = source.reshape(self._array.shape)
        with as_runtime_error():
            copy_into(source, self._array)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return _type_string(self._value)

    def element_type(self) -> int:
        return _types.number_of(self._array.dtype)

    def data_ptr(self) -> int:
        array = self._array
        if _is_packed(array.dtype):
            raise RuntimeError(f"an array of {array.dtype} is not packed as in ONNX Runtime. Use numpy().")
        return array.address if isinstance(array, DeviceArray) else array.ctypes.data

    def device_name(self) -> str:
        return self._array.device.partition(":")[0]

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._array.shape) * self._array.dtype.itemsize

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | DeviceArray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and not any(isinstance(item, dict) for item in self._value)


def _type_string(value: Any) -> str:
    if isinstance(value, np.ndarray | DeviceArray):
        return f"tensor({_types.name_of(value.dtype)})"
    if isinstance(value, list) and value:
        return f"seq({_type_string(value[0])})"
    if isinstance(value, dict) and value:
        key, item = next(iter(value.items()))
        items = np.asarray(item, np.float32 if isinstance(item, float) else None)
        return f"map({_types.name_of(np.asarray(key).dtype)},{_type_string(items)})"
    raise RuntimeError("this OrtValue is empty, so it has no type")
