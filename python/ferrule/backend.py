"""Ferrule behind the `onnx.backend` interface. Only this module needs the `onnx` package.

import ferrule.backend
(y,) = ferrule.backend.prepare(model_proto).run([x])

Keywords are the options of `ferrule.Session`. `onnx.backend.test.BackendTest` takes the module as it is.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ferrule._error import Error
from ferrule._native import Session

__all__ = [
    "FerruleBackend",
    "FerruleRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

# BackendTest hands a case's own settings to `prepare`, and its tolerances are among them.
_TEST_KEYWORDS = ("rtol", "atol")


class FerruleRep(BackendRep):
    """A loaded model, whose `ferrule.Session` is `session`."""

    def __init__(self, session: Session, input_order: Sequence[str]) -> None:
        info = session.info
        self.session = session
        self._required = [value.name for value in info.inputs]
        accepted = {value.name for value in info.inputs + info.overridable_inputs}
        self._all = [name for name in input_order if name in accepted]
        self._outputs = [value.name for value in info.outputs]
        self._result = namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Returns the outputs in a tuple that takes their names as indices too.

        `inputs` is a dict, a list in the model's order with or without the inputs that have a default, or the
        array of the only input. The keywords are `cancellation`, `timeout` and `on_step`.
        """
        outputs = self.session.run(self._by_name(inputs), None, **kwargs)
        return self._result(*(outputs[name] for name in self._outputs))

    def _by_name(self, inputs: Any) -> Mapping[str, object]:
        if isinstance(inputs, Mapping):
            return inputs
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        for names in (self._required, self._all):
            if len(values) == len(names):
                return dict(zip(names, values, strict=True))
        raise Error(
            "invalid_argument",
            f"the number of inputs is {len(values)}, but the model takes {self._required}. "
            "Give one value for each, or a dict.",
        )


class FerruleBackend(Backend):
    """The class whose methods are this module's functions."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.upper() in ("CPU", "CPU:0")

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> FerruleRep:
        if not isinstance(model, onnx.ModelProto):
            raise TypeError(
                f"the backend takes an onnx.ModelProto, not {type(model).__name__}. "
                "ferrule.Session takes a path or bytes."
            )
        if not cls.supports_device(device):
            raise Error("invalid_argument", f"the backend has no device {device!r}. Use 'CPU'.")
        options = {name: value for name, value in kwargs.items() if name not in _TEST_KEYWORDS}
        session = Session(model.SerializeToString(), **options)
        return FerruleRep(session, [value.name for value in model.graph.input])

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """False if the device, or a feature of the model, is not supported. A broken model is an error."""
        if not cls.supports_device(device):
            return False
        try:
            cls.prepare(model, device, **kwargs)
        except Error as error:
            if error.code != "unsupported":
                raise
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on a dict, or a list with a value for each input that is not omitted.

        `opset_version` is the version of the node's domain, by default the latest. Ferrule infers the types
        of the outputs, so it needs no `outputs_info`.
        """
        feeds = _node_feeds(node, inputs)
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opsets = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
        opsets[node.domain] = kwargs.pop("opset_version", opsets.get(node.domain, 1))
        if node.domain == "ai.onnx":
            del opsets[""]
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*item) for item in opsets.items()]
        )
        return cls.prepare(model, device, **kwargs).run(feeds)


def _node_feeds(node: onnx.NodeProto, inputs: Any) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    names = [name for name in node.input if name]
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error("invalid_argument", f"the number of inputs is {len(values)}, but the node takes {names}.")
    return dict(zip(names, values, strict=True))


def _type_of(value: Any) -> onnx.TypeProto:
    """A list of arrays is a sequence, and a dict a map. Shapes are left open where items may differ."""
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(_element_type(value[0]), None))
    if isinstance(value, Mapping) and value:
        key, item = next(iter(value.items()))
        return helper.make_map_type_proto(_element_type(key), _type_of(item))
    return helper.make_tensor_type_proto(_element_type(value), np.shape(value))


def _element_type(value: Any) -> int:
    dtype = np.asarray(value).dtype
    return onnx.TensorProto.STRING if dtype.kind in "OSTU" else helper.np_dtype_to_tensor_dtype(dtype)


is_compatible = FerruleBackend.is_compatible
prepare = FerruleBackend.prepare
run_model = FerruleBackend.run_model
run_node = FerruleBackend.run_node
supports_device = FerruleBackend.supports_device
