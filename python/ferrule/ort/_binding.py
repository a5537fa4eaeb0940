"""IOBinding: inputs and outputs that stay where the caller put them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from ferrule._native import Cancellation, Session, copy_into
from ferrule.ort._in_place import run_in_place
from ferrule.ort._types import to_dtype
from ferrule.ort._value import Array, OrtValue, as_runtime_error, as_scalar, at_address, device_named, moved

if TYPE_CHECKING:
    from ferrule.ort._session import InferenceSession


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = {
            value.name for value in (*session.get_inputs(), *session.get_overridable_initializers())
        }
        self._scalars = session._scalars
        self._inputs: dict[str, Any] = {}
        # Each is the caller's own array, or the name of the device on which to make one.
        self._outputs: dict[str, Array | str] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory must last for as long as it is bound."""
        self.bind_ortvalue_input(
            name,
            OrtValue(
                at_address(buffer_ptr, shape, to_dtype(element_type), device_named(device_type, device_id))
            ),
        )

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise RuntimeError(
                f"the model has no input named {name!r}. Its inputs are {sorted(self._input_names)}."
            )
        self._inputs[name] = as_scalar(ortvalue._value) if name in self._scalars else ortvalue._value

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without an address, each run makes a new array on the device."""
        device = device_named(device_type, device_id)
        self._results.pop(name, None)
        if buffer_ptr is None:
            self._outputs[name] = device
        elif element_type is None or shape is None:
            raise ValueError("an output with a buffer_ptr needs an element_type and a shape too")
        else:
            self._outputs[name] = at_address(buffer_ptr, shape, to_dtype(element_type), device)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._results.pop(name, None)
        self._outputs[name] = ortvalue._array

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results = {}, {}

    def synchronize_inputs(self) -> None:
        """Has nothing to do: a run waits for what produces its inputs."""

    def synchronize_outputs(self) -> None:
        """Has nothing to do: a run returns when its outputs are complete."""

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound. Those that a run has yet to make are left out."""
        return [
            OrtValue(self._results.get(name, target))
            for name, target in self._outputs.items()
            if name in self._results or not isinstance(target, str)
        ]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            value.__array__(copy=True) if value.is_tensor() else value._value for value in self.get_outputs()
        ]

    def _run(self, session: Session, cancellation: Cancellation | None) -> None:
        if not self._outputs:
            raise RuntimeError("Error in execution: no output is bound. Bind at least one.")
        targets = self._outputs.values()
        with as_runtime_error("Error in execution: "):
            if not any(isinstance(target, str) for target in targets):
                session.run_into(self._inputs, self._outputs, cancellation=cancellation)
                return
            if (updated := run_in_place(session, self._inputs, self._outputs, cancellation)) is not None:
                self._results = updated
                return
            # Results stay on a device if all are wanted there.
            devices = {target if isinstance(target, str) else target.device for target in targets}
            common = devices.pop() if len(devices) == 1 else None
            results = session.run(
                self._inputs, list(self._outputs), cancellation=cancellation, output_device=common
            )
            for name, target in self._outputs.items():
                if isinstance(target, str):
                    results[name] = moved(results[name], target)
                else:
                    copy_into(results[name], target)
                    results[name] = target
        self._results = results
