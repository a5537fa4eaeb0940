"""The entries of a session's `custom_operators` option."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule._reports import ValueType


@dataclass(frozen=True)
class CustomOperator:
    """An operator of your own, on tensors. One with the name of a built-in operator takes its place.

    Both functions get a list of the node's inputs, with None for an omitted one, and a dict of its
    attributes. They return a list with an entry for each output, or the only entry.
    """

    domain: str
    type: str
    shape_rule: Callable[[list[Any], dict[str, Any]], ValueType | Sequence[ValueType]]
    """Maps `ValueType`s to `ValueType`s. While the model loads, sizes may be names and a shape None."""
    kernel: Callable[[list[Any], dict[str, Any]], object]
    """Maps arrays to arrays. Both are copied, so it may change and keep them."""
    since: int = 1
    """The first version of the domain that it serves."""

    def __post_init__(self) -> None:
        for name, is_valid, expected in (
            ("domain", isinstance(self.domain, str), "a string"),
            ("type", isinstance(self.type, str), "a string"),
            ("shape_rule", callable(self.shape_rule), "a function"),
            ("kernel", callable(self.kernel), "a function"),
            ("since", isinstance(self.since, int) and abs(self.since) < 2**63, "a 64-bit integer"),
        ):
            if not is_valid:
                raise TypeError(f"a custom operator's {name} must be {expected}, not {getattr(self, name)!r}")
