"""The values of a session's `providers` and `placement` options."""

import math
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


@dataclass(frozen=True)
class Rates:
    """How fast a provider works, as `measure_rates` finds it."""

    flops_per_second: float
    """In matrix products and convolutions."""
    bytes_per_second: float
    """What a node reads and writes."""
    launch_seconds: float = 0.0
    """What a node takes however small it is."""
    transfer_bytes_per_second: float = math.inf
    """Between the host and the provider."""
    transfer_seconds: float = 0.0
    """What a transfer takes however small it is."""


@dataclass(frozen=True)
class ByCost:
    """Shares the nodes between the CPU and the best other provider for the least estimated time.

    Without rates it is `ByPriority`, and `Session.cost_estimate` says so.
    """

    rates: Mapping[str, Rates] = field(default_factory=dict, hash=False)
    """By provider."""
    measure: bool = True
    """Measures the rates that are not given, once in a process."""
    typical_sizes: Mapping[str, int] = field(default_factory=dict, hash=False)
    """The sizes that named dimensions of the inputs typically have. Other open sizes count as 1."""
