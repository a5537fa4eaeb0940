"""The values of a session's `providers` option."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Require:
    """Runs everything on one provider. It is an error if that cannot start or declines a node."""

    provider: str


@dataclass(frozen=True)
class Auto:
    """Gives each node to the first of these providers that accepts it.

    One that cannot start is left out, with a warning and an entry in `Session.fallback_events`.
    """

    providers: tuple[str, ...]

    def __init__(self, providers: Iterable[str]) -> None:
        if isinstance(providers, str):
            raise TypeError(f"Auto takes a list of names: write Auto([{providers!r}])")
        object.__setattr__(self, "providers", tuple(providers))
