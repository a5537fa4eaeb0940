"""Batch inference over a Ray Data dataset, with one session in each actor. Only this module needs Ray.

import ferrule.ray
results = ferrule.ray.map_batches(dataset, "model.onnx", batch_size=64, num_cpus=4)
"""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ferrule._error import Error
from ferrule._native import Session
from ferrule._reports import ModelInfo, ValueInfo
from ferrule._selection import Require

try:
    import pyarrow as pa
    import pyarrow.compute as pc
    import ray
    from ray.data import ActorPoolStrategy, Dataset
    from ray.data.block import BlockAccessor
except ImportError as error:
    raise ImportError(f"ferrule.ray needs Ray Data ({error}). Run: pip install 'ray[data]'") from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ferrule._native import _Options

__all__ = ["map_batches"]

# What it takes to read a model's inputs and outputs, wherever the model will run, and to map
# its packed weights.
_READING_OPTIONS = ("cpu", "custom_operators", "dimension_overrides", "external_data_folders", "optimize")
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def map_batches(
    dataset: Dataset,
    model: str | os.PathLike[str] | bytes,
    *,
    batch_size: int,
    num_cpus: float = 1,
    num_gpus: float = 0,
    concurrency: int | tuple[int, int] | None = None,
    input_columns: Mapping[str, str] | None = None,
    output_columns: Mapping[str, str] | None = None,
    keep_columns: Sequence[str] | None = None,
    **options: Unpack[_Options],
) -> Dataset:
    """Returns a lazy dataset with a row for each of `dataset`: its kept columns, then the model's outputs.

    `model` is a path that the driver and every node can read, or the model's bytes. Each actor reserves
    `num_cpus` and `num_gpus`, and runs at most `batch_size` rows at once. `concurrency` is the number of
    actors, or the least and the most; by default Ray adds actors while there are work and room for them.

    `input_columns` maps inputs to columns; an input that it leaves out reads the column of its own name.
    `output_columns` maps the wanted outputs to columns; by default each output gets a column of its name.
    `keep_columns` pass through; by default those are the columns that the model does not read.

    The other keywords are the options of `ferrule.Session`. `intra_threads` defaults to the actor's whole
    CPUs, and without `num_gpus`, `providers` defaults to the CPU.
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(f"dataset must be a ray.data.Dataset, not {type(dataset).__name__}")
    if not isinstance(model, str | os.PathLike | bytes):
        raise TypeError(f"model must be a path or bytes, not {type(model).__name__}")
    if not _is_count(batch_size):
        raise ValueError(f"batch_size is {batch_size!r}. Give a positive integer.")
    for name, amount in (("num_cpus", num_cpus), ("num_gpus", num_gpus)):
        if not (isinstance(amount, int | float) and 0 <= amount < math.inf):
            raise ValueError(f"{name} is {amount!r}. Give a number that is zero or more.")
    pool = _actor_pool(concurrency)
    session_options = _actor_options(options, num_gpus)
    # An actor need not have the driver's working directory.
    source = model if isinstance(model, bytes) else Path(model).absolute()

    columns = _Columns.of(input_columns, output_columns, keep_columns)
    if (info := _read_info(source, session_options)) is not None:
        resolved = columns.resolve(info, batch_size)
        # To fetch a schema that is not known yet would run the steps before this one.
        if (schema := dataset.schema(fetch_if_missing=False)) is not None:
            resolved.kept_from(schema.names)

    shared = ray.put(source) if isinstance(source, bytes) else source
    results: Dataset = dataset.map_batches(
        _Inference,
        fn_constructor_args=(shared, session_options, columns, batch_size),
        compute=pool,
        batch_size=batch_size,
        # Through NumPy, a kept column of integers with nulls would come back as floats.
        batch_format="pyarrow",
        num_cpus=num_cpus,
        num_gpus=num_gpus,
        udf_modifying_row_count=False,
    )
    return results


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value > 0


def _actor_pool(concurrency: object) -> ActorPoolStrategy:
    match concurrency:
        case None:
            return ActorPoolStrategy()
        case int(size) if _is_count(size):
            return ActorPoolStrategy(size=size)
        case (int(least), int(most)) if _is_count(least) and _is_count(most) and least <= most:
            return ActorPoolStrategy(min_size=least, max_size=most)
    raise ValueError(f"concurrency is {concurrency!r}. Give a positive integer, or a pair (least, most).")


def _actor_options(given: Mapping[str, Any], num_gpus: float) -> dict[str, Any]:
    try:
        # Options are checked before the model is read, so this starts no provider on the driver.
        Session(b"", **given)
    except Error as error:
        if error.code != "invalid_model":
            raise
    options = {name: value for name, value in given.items() if value is not None}
    if "profiling" in options:
        raise ValueError("profiling would leave no trace, since nothing calls end_profiling() in an actor")
    if "registry" in options:
        raise ValueError("a registry cannot be sent to an actor. Select with providers instead.")
    if "external_data_folders" in options:
        folders = options["external_data_folders"]
        options["external_data_folders"] = [Path(os.fsdecode(folder)).absolute() for folder in folders]
    if num_gpus == 0 and "providers" not in options:
        for name in ("cuda", "tensorrt"):
            if name in options:
                raise ValueError(f"the {name} options would have no effect without a GPU. Set num_gpus.")
        # Ray does not hide a node's GPUs from an actor that has reserved none.
        options["providers"] = Require("cpu")
    return options


def _read_info(model: Path | bytes, options: Mapping[str, Any]) -> ModelInfo | None:
    """None if only the actors can tell, as with an engine that was compiled for their GPUs."""
    reading = {name: options[name] for name in _READING_OPTIONS if name in options}
    try:
        return Session(model, providers=Require("cpu"), **reading).info
    except Error as error:
        on_cpu = options.get("providers") == Require("cpu")
        if error.code == "out_of_memory" or (error.code == "unsupported" and not on_cpu):
            return None
        raise


@dataclass(frozen=True)
class _Columns:
    """Which columns are read, written and kept. `outputs` is empty until `resolve`, unless it was given."""

    inputs: dict[str, str]
    outputs: dict[str, str]
    keep: list[str] | None

    @staticmethod
    def of(inputs: object, outputs: object, keep: object) -> _Columns:
        if outputs == {}:
            raise ValueError("output_columns is empty. Name an output, or leave it out to get them all.")
        if keep is not None:
            if not (isinstance(keep, list | tuple) and all(isinstance(name, str) for name in keep)):
                raise TypeError(f"keep_columns must be a list of names, not {keep!r}")
            keep = list(keep)
            _check_distinct("keep_columns", keep)
        return _Columns(_to_names("input_columns", inputs), _to_names("output_columns", outputs), keep)

    def resolve(self, info: ModelInfo, batch_size: int) -> _Columns:
        """Fills in the defaults, and checks that the model can run on batches of rows."""
        inputs = {value.name: value.name for value in info.inputs if value.kind != "optional"} | self.inputs
        outputs = self.outputs or {value.name: value.name for value in info.outputs}
        if not inputs:
            raise ValueError("the model needs no input, so it would read no column. Set input_columns.")
        _check_distinct("output_columns", list(outputs.values()))
        for role, names, values in (
            ("input", inputs, info.inputs + info.overridable_inputs),
            ("output", outputs, info.outputs),
        ):
            known = {value.name: value for value in values}
            for name in names:
                if name not in known:
                    raise ValueError(f"{role}_columns names {name!r}, but the {role}s are {list(known)}")
                if problem := _batching_problem(known[name], batch_size):
                    advice = " Choose other outputs with output_columns." if role == "output" else ""
                    raise ValueError(f"{role} {name!r} {problem}.{advice}")
        return _Columns(inputs, outputs, self.keep)

    def kept_from(self, present: list[str]) -> list[str]:
        """The columns that pass through. Checks that none is missing and that no output replaces one."""
        for name, column in self.inputs.items():
            if column not in present:
                raise ValueError(
                    f"input {name!r} reads the column {column!r}, but the columns are {present}. "
                    "Name its column in input_columns."
                )
        unread = [column for column in present if column not in self.inputs.values()]
        kept = unread if self.keep is None else self.keep
        for column in kept:
            if column not in present:
                raise ValueError(f"keep_columns names {column!r}, but the columns are {present}")
        for name, column in self.outputs.items():
            if column in kept:
                raise ValueError(
                    f"output {name!r} would replace the column {column!r}. "
                    "Rename it in output_columns, or leave the column out of keep_columns."
                )
        return kept


def _to_names(keyword: str, value: object) -> dict[str, str]:
    if value is None:
        return {}
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in (*value, *value.values())):
        return dict(value)
    raise TypeError(f"{keyword} must be a dict of the model's names to columns, not {value!r}")


def _check_distinct(keyword: str, columns: list[str]) -> None:
    for column in columns:
        if columns.count(column) > 1:
            raise ValueError(f"{keyword} has the column {column!r} twice")


def _batching_problem(value: ValueInfo, batch_size: int) -> str | None:
    declared = value.item if value.kind == "optional" and value.item else value
    if declared.kind != "tensor":
        return f"is a {declared.kind}, but a column holds a tensor"
    if declared.shape == ():
        return "is a scalar, but its first axis must be the batch"
    # Ray may end any block with a short batch, so the only fixed size that is safe is 1.
    if declared.shape and isinstance(size := declared.shape[0], int) and not size == batch_size == 1:
        remedy = ", unless batch_size is 1" if size == 1 else ""
        return f"has the shape {declared.shape}, but its first axis must be a batch of any size{remedy}"
    return None


class _Inference:
    """Ray makes one in each actor, and another when it restarts the actor."""

    def __init__(
        self, model: Path | ray.ObjectRef[bytes], options: dict[str, Any], columns: _Columns, batch_size: int
    ) -> None:
        assigned = ray.get_runtime_context().get_assigned_resources()  # type: ignore[no-untyped-call]
        # Rounded down, as Ray does for OpenMP: a thread without a CPU of its own holds up the others.
        options = {"intra_threads": max(1, int(assigned.get("CPU", 0)))} | options
        self.session = Session(ray.get(model) if isinstance(model, ray.ObjectRef) else model, **options)
        self.columns = columns.resolve(self.session.info, batch_size)
        if assigned.get("GPU") and all(step.provider == "cpu" for step in self.session.steps):
            lost = "".join(f"\n  {event.error}" for event in self.session.fallback_events)
            warnings.warn(f"this actor has reserved a GPU, but the model runs on the CPU{lost}", stacklevel=1)

    def __call__(self, batch: pa.Table) -> pa.Table:
        kept = self.columns.kept_from(batch.column_names)
        inputs = {name: _to_array(batch, column) for name, column in self.columns.inputs.items()}
        outputs = self.session.run(inputs, list(self.columns.outputs))
        for name, value in outputs.items():
            if np.shape(value)[:1] != (len(batch),):
                raise ValueError(
                    f"output {name!r} has the shape {np.shape(value)} for {len(batch)} rows, but its first "
                    "axis must be the batch. Choose other outputs with output_columns."
                )
        added: pa.Table = BlockAccessor.batch_to_arrow_block(
            {column: outputs[name] for name, column in self.columns.outputs.items()}
        )
        return pa.table(
            {column: batch[column] for column in kept}
            | {column: added[column] for column in added.column_names}
        )


def _to_array(batch: pa.Table, column: str) -> NDArray[Any]:
    # NumPy would turn a null into NaN, also inside a list.
    values = batch[column]
    while not values.null_count and isinstance(values.type, _LIST_TYPES):
        values = pc.list_flatten(values)
    if values.null_count:
        raise ValueError(f"the column {column!r} has nulls. Fill them in, or filter their rows out.")
    return _stack(BlockAccessor.for_block(batch).to_numpy(column), column)


def _stack(rows: Any, column: str) -> NDArray[Any]:
    """A column of lists, as Parquet has them, comes as an array of arrays."""
    if rows.dtype != object or rows.ndim != 1 or not len(rows) or not isinstance(rows[0], np.ndarray):
        return np.asarray(rows)
    arrays = [_stack(row, column) for row in rows]
    if len(shapes := sorted({array.shape for array in arrays})) > 1:
        raise ValueError(f"the column {column!r} has both the shapes {shapes[0]} and {shapes[1]}. Pad them.")
    return np.stack(arrays)
