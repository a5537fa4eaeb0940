"""InferenceSession, on a `ferrule.Session`."""

import os
import time
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ferrule import _native
from ferrule._error import Error
from ferrule.ort import _errors
from ferrule.ort._binding import IOBinding
from ferrule.ort._options import RunOptions, SessionOptions
from ferrule.ort._signature import ModelMetadata, NodeArg, metadata_of
from ferrule.ort._value import OrtValue, as_scalar

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
Request = tuple[str, dict[str, str]]


def _to_requests(providers: Providers, options: Sequence[Mapping[Any, Any]] | None) -> list[Request]:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError(f"providers must be a list, not {providers!r}")
    if options is not None and (not isinstance(options, Sequence) or len(options) != len(providers)):
        raise ValueError("provider_options must be a list with a dict for each provider")
    requests = []
    for entry in providers if options is None else zip(providers, options, strict=True):
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str(name), Mapping() as settings):
                requests.append((name, {str(key): str(value) for key, value in settings.items()}))
            case _:
                raise ValueError(f"a provider is a name, or a name and a dict of options, not {entry!r}")
    return requests


class InferenceSession:
    """A loaded model. Any number of threads may run it at once."""

    ferrule_session: _native.Session
    """The session behind this one, which says where each node runs and why."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        """As in ONNX Runtime, other keywords are passed over, apart from `enable_fallback`."""
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a ferrule.ort.SessionOptions, not {sess_options!r}")
        if int(kwargs.get("read_config_from_model", 0)):
            raise _errors.unsupported("read_config_from_model")
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self._enable_fallback = bool(int(kwargs.get("enable_fallback", True)))
        self._profile: Any = None
        self._open(providers, provider_options)

    def _requests_for(
        self, providers: Providers | None, options: Sequence[Mapping[Any, Any]] | None
    ) -> list[Request]:
        try:
            return (
                _to_requests(providers, options or None)
                if providers
                else self._sess_options._providers.copy()
            )
        except ValueError as error:
            if not self._enable_fallback or hasattr(self, "ferrule_session"):
                raise
            warnings.warn(f"{error}. Falling back to CPUExecutionProvider.", stacklevel=4)
            return []

    def _open(self, providers: Providers | None, options: Sequence[Mapping[Any, Any]] | None) -> None:
        requests = self._requests_for(providers, options)
        source = self._model_bytes if self._model_path is None else self._model_path
        started = time.time_ns()
        session = _native.ort_open(source, self._sess_options._to_settings(), requests)
        InferenceSession.end_profiling(self)
        self.ferrule_session, self._requests = session, requests
        self._losses = len(session.fallback_events)
        self._info = session.info
        self._tensor_types = {
            value.name: value.dtype
            for value in (*self._info.inputs, *self._info.overridable_inputs)
            if value.kind == "tensor"
        }
        self._scalars = {value.name for value in self._info.inputs if value.shape == ()}
        names = [value.name for value in self._info.outputs]
        self._repeated_outputs = names if len(set(names)) < len(names) else None
        self._inputs_meta = list(map(NodeArg, self._info.inputs))
        self._outputs_meta = list(map(NodeArg, self._info.outputs))
        self._provider_options = InferenceSession.get_provider_options(self)
        self._providers = list(self._provider_options)
        # A profile that is never ended is written when the session goes.
        self._profile = (
            weakref.finalize(self, session.end_profiling) if self._sess_options.enable_profiling else None
        )
        self._profiling_start_time_ns = started if self._profile else 0

        for name, _ in requests:
            # The CPU is in every list, and is alone there if the request is unknown or was lost.
            alone = len(_native.ort_providers_in_use(session, [(name, {})])) == 1
            if alone and name.lower() not in ("cpu", "cpuexecutionprovider"):
                warnings.warn(
                    f"Specified provider {name!r} is not in available provider names. "
                    f"In use: {self._providers}",
                    stacklevel=3,
                )

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs or, for None or an empty list, all of them."""
        # Every run comes this way, so the usual one makes no call but Ferrule's.
        try:
            values = input_feed.values()
        except AttributeError:
            raise TypeError(f"input_feed must be a dict of arrays by name, not {type(input_feed)}") from None
        for value in values:
            if type(value) is not np.ndarray or self._scalars:
                input_feed = self._plain(input_feed)
                break
        if not output_names:
            output_names = self._repeated_outputs
        elif not isinstance(output_names, list):
            if isinstance(output_names, str):
                raise TypeError(f"output_names must be a list, such as [{output_names!r}], or None")
            output_names = list(output_names)
        try:
            if run_options is None and self._enable_fallback:
                results = self.ferrule_session.run(input_feed, output_names)
            else:
                results = self.ferrule_session.run(
                    input_feed, output_names, cancellation=run_options._cancellation if run_options else None
                )
                self._refuse_fallback()
        except Error as error:
            if not output_names or len(set(output_names)) == len(output_names):
                raise self._translated(error, input_feed) from None
            once = list(dict.fromkeys(output_names))
            results = dict(zip(once, InferenceSession.run(self, once, input_feed, run_options), strict=True))
            return [results[name] for name in output_names]
        return [*results.values()]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error_text)`."""
        from ferrule._async import submit  # Few programs need it, and it is slow to import.

        self._require_inputs(input_feed)

        feed = dict(input_feed)

        def run_and_report() -> None:
            try:
                results, failure = InferenceSession.run(self, output_names, feed, run_options), ""
            except Exception as error:
                results, failure = [], str(error)
            try:
                callback(results, user_data, failure)
            except Exception:
                traceback.print_exc()

        submit(run_and_report)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [
            OrtValue(result)
            for result in InferenceSession.run(self, output_names, input_dict_ort_values, run_options)
        ]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self.ferrule_session, run_options._cancellation if run_options else None)
        self._refuse_fallback()

    def _plain(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        """Takes arrays out of OrtValues, casts lists to their inputs' types, and makes scalars."""
        plain = dict(feed)
        for name, value in feed.items():
            if isinstance(value, OrtValue):
                plain[name] = value._value
            elif isinstance(value, list) and name in self._tensor_types:
                try:
                    plain[name] = np.asarray(value, self._tensor_types[name])
                except (ValueError, TypeError, OverflowError) as error:
                    raise RuntimeError(f"input {name!r} cannot be made an array: {error}") from None
            if name in self._scalars:
                plain[name] = as_scalar(plain[name])
        return plain

    def _require_inputs(self, given: Iterable[str]) -> None:
        names = list(given)
        if missing := [
            value.name for value in self._info.inputs if value.kind != "optional" and value.name not in names
        ]:
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({names}).") from None

    def _translated(self, error: Error, feed: Mapping[str, Any]) -> Exception:
        self._require_inputs(feed)
        return _errors.from_run(error)

    def _refuse_fallback(self) -> None:
        if self._enable_fallback or len(events := self.ferrule_session.fallback_events) == self._losses:
            return
        self._losses = len(events)
        raise _errors.from_run(Error("provider_failure", events[-1].error))

    def disable_fallback(self) -> None:
        """A run in which a provider fails raises `EPFail`. Later runs do without that provider."""
        self._enable_fallback = False
        self._losses = len(self.ferrule_session.fallback_events)

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(map(NodeArg, self._info.overridable_inputs))

    def get_modelmeta(self) -> ModelMetadata:
        return metadata_of(self._info)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The providers that were asked for and have not been lost, and the CPU."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return dict(_native.ort_providers_in_use(self.ferrule_session, self._requests))

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        """Loads the model again. After an error the session is as it was."""
        self._open(providers, provider_options)

    def end_profiling(self) -> str:
        """Writes the profile as a Chrome trace and returns its path; empty if none is being recorded."""
        try:
            return str(self._profile() or "") if self._profile else ""
        except Error as error:
            raise _errors.from_run(error) from None

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns
