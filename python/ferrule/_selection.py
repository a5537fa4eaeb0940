"""The values of a session's `providers` and `placement` options."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Custom:
    """Any other provider or plugin of an installed ONNX Runtime, apart from CUDA and TensorRT."""

    name: str
    """For reports and events."""
    provider: str = ""
    """As ONNX Runtime names it, such as "XnnpackExecutionProvider". A plugin's library may tell it."""
    options: Mapping[str, str] = field(default_factory=dict, hash=False)
    device: str = "cpu"
    """The device that it really runs on, such as "webgpu" or "custom:7"."""


@dataclass(frozen=True)
class Require:
    """Runs everything on one provider. It is an error if that cannot start or declines a node."""

    provider: str | Custom


@dataclass(frozen=True)
class Auto:
    """Gives each node to the first of these providers that accepts it.

    One that cannot start is left out, with a warning and an entry in `Session.fallback_events`.
    """

    providers: tuple[str | Custom, ...]

    def __init__(self, providers: Iterable[str | Custom]) -> None:
        if isinstance(providers, str | Custom):
            raise TypeError(f"Auto takes a list of names: write Auto([{providers!r}])")
        object.__setattr__(self, "providers", tuple(providers))


@dataclass(frozen=True)
class ByPriority:
    """A node goes to the first provider that accepts it."""


@dataclass(frozen=True)
class CpuOnly:
    """Every node runs on the CPU."""


@dataclass(frozen=True)
class BySize:
    """A node goes to a GPU that accepts it if its output is at least this large, or of unknown size.

    The other nodes run on the CPU.
    """

    gpu_threshold_bytes: int = 65536


@dataclass(frozen=True)
class Manual:
    """The listed operators go to their providers, which must accept them, and the others to the CPU."""

    providers: Mapping[str, str] = field(hash=False)
    """Operator to provider, such as {"Conv": "openvino"}."""
