"""The options of sessions and of runs."""

import operator
import os
from enum import IntEnum
from typing import Any

from ferrule import _native
from ferrule.ort._errors import unsupported


class GraphOptimizationLevel(IntEnum):
    """Ferrule has two levels: none, and all."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Checked:
    """Takes only the attributes that its class has defaults for, and only values of their types."""

    def __setattr__(self, name: str, value: Any) -> None:
        default = getattr(type(self), name, None)
        if name.startswith("_") or isinstance(default, property):
            pass
        elif isinstance(default, bool):
            value = bool(value is not None and operator.index(value + 0))
        elif isinstance(default, int):
            value = type(default)(operator.index(value))
        elif isinstance(default, str):
            value = os.fsdecode(value)
        elif type(self).__module__ == __name__:  # A subclass may have attributes of its own.
            raise AttributeError(f"{type(self).__name__} has no option {name!r}")
        super().__setattr__(name, value)


class SessionOptions(_Checked):
    intra_op_num_threads = 0
    inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    enable_profiling = False
    profile_file_prefix = "onnxruntime_profile_"
    optimized_model_filepath = ""

    # These tune what Ferrule does not have, or ask for what it always does.
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    execution_order = ExecutionOrder.DEFAULT
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    use_deterministic_compute = False
    use_per_session_threads = True

    def __init__(self) -> None:
        self._config: dict[str, str] = {}
        self._dimensions: dict[str, int] = {}
        self._providers: list[tuple[str, dict[str, str]]] = []

    def add_session_config_entry(self, key: str, value: str) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"a configuration entry is two strings, not {key!r} and {value!r}")
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._config:
            raise RuntimeError(f"there is no session configuration entry {key!r}")
        return self._config[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dimensions[name] = operator.index(size)

    def add_provider(self, provider_name: str, provider_options: dict[str, str]) -> None:
        """For a session that is given no list of its own."""
        self._providers.append((provider_name, dict(provider_options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        raise unsupported("add_free_dimension_override_by_denotation. Give the dimension's name instead.")

    def add_initializer(self, name: str, value: object) -> None:
        raise unsupported("add_initializer")

    def add_external_initializers(self, names: object, values: object) -> None:
        raise unsupported("add_external_initializers")

    def register_custom_ops_library(self, path: str) -> None:
        raise unsupported("register_custom_ops_library. Write the operator as a ferrule.CustomOperator.")

    def _to_settings(self) -> _native.OrtSettings:
        settings = _native.OrtSettings()
        settings.intra_op_threads = self.intra_op_num_threads
        settings.inter_op_threads = self.inter_op_num_threads
        settings.parallel_execution = self.execution_mode == ExecutionMode.ORT_PARALLEL
        settings.optimize = self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.dimension_overrides = self._dimensions
        settings.optimized_model_path = self.optimized_model_filepath
        settings.config = self._config
        if self.enable_profiling:
            settings.profile_prefix = self.profile_file_prefix
        return settings


class RunOptions(_Checked):
    # These have no effect.
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    only_execute_path_to_fetches = False

    def __init__(self) -> None:
        self._cancellation = _native.Cancellation()
        self._config: dict[str, str] = {}

    @property
    def terminate(self) -> bool:
        """True stops the runs that were given these options, from any thread, and those that will be."""
        return self._cancellation.is_cancelled

    @terminate.setter
    def terminate(self, stop: bool) -> None:
        if stop:
            self._cancellation.cancel()
        elif self.terminate:
            self._cancellation = _native.Cancellation()

    def add_run_config_entry(self, key: str, value: str) -> None:
        _native.ort_check_run_config_entry(key, value)
        self._config[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._config:
            raise RuntimeError(f"there is no run configuration entry {key!r}")
        return self._config[key]
