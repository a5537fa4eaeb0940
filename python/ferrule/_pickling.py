"""A session pickles as its model and its options, and is loaded again from those."""

import copy
import hashlib
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ferrule._error import Error
from ferrule._native import ProviderRegistry, Session

# What differs for any other file, and after any write. Size and time of writing alone do not: retrained
# weights have the same size, and reproducible images fix that time.
Stamp = tuple[int, ...] | None


def _stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _snapshot(value: Any) -> Any:
    """The caller may change its dicts and lists later. The functions in them are shared."""
    if isinstance(value, Mapping):
        return {key: _snapshot(item) for key, item in value.items()}
    return copy.copy(value) if isinstance(value, list | ProviderRegistry) else value


class Recipe:
    """It is made before the load, which is what refuses a bad argument."""

    def __init__(self, model: Any, options: Mapping[str, Any]) -> None:
        self.options = _snapshot(options)
        if folders := self.options.get("external_data_folders"):
            self.options["external_data_folders"] = [
                Path(os.fsdecode(folder)).absolute() for folder in folders
            ]
        self.model: Path | bytes | None = None
        self.stamp: Stamp = None
        if isinstance(model, str | os.PathLike):
            self.model = Path(os.fsdecode(model)).absolute()
            self.stamp = _stamp_of(self.model)
        elif isinstance(model, bytes):
            self.model = model

    @cached_property
    def digest(self) -> str:
        assert isinstance(self.model, Path)
        if _stamp_of(self.model) != self.stamp:
            raise Error(
                "io",
                f"the session cannot be pickled, since {str(self.model)!r} has changed since it was loaded",
            )
        return _digest_of(self.model)


def reduce(recipe: Recipe | None) -> tuple[Callable[..., Session], tuple[Any, ...]]:
    if recipe is None or recipe.model is None:
        raise TypeError(
            "only a session that ferrule.Session has made from a path or from bytes can be pickled"
        )
    options = dict(recipe.options)
    if (registry := options.get("registry")) is not None:
        entries = [registry.get(number) for number in range(len(registry))]
        if any(entry.plugin for entry in entries):
            raise TypeError(
                "a session whose registry has plugins cannot be pickled. Load them where it runs."
            )
        options["registry"] = [entries[number].name for number in registry.priority()]
    identity = (recipe.stamp, recipe.digest) if isinstance(recipe.model, Path) else ()
    return restore, (recipe.model, options, *identity)


def restore(model: Path | bytes, options: dict[str, Any], stamp: Stamp = None, digest: str = "") -> Session:
    """Pickles name this function, so it keeps its place and its arguments."""
    if isinstance(model, Path) and _stamp_of(model) not in (None, stamp) and _digest_of(model) != digest:
        raise Error("io", f"{str(model)!r} is not the model that the pickled session was loaded from")
    if (names := options.get("registry")) is not None:
        registry = options["registry"] = ProviderRegistry()
        registry.set_priority([number for name in names if (number := registry.find(name)) is not None])
    return Session(model, **options)
