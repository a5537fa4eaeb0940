"""ONNX Runtime's exceptions. As there, they share no base class but `Exception`."""

# ruff: noqa: A001, N818

from ferrule._error import Error


class Fail(Exception):
    """A run was terminated, a file could not be written, or the cause has no class of its own."""


class InvalidArgument(Exception):
    """An input or an option is wrong."""


class NoSuchFile(Exception):
    """The model, or a file that it names, does not exist."""


class InvalidProtobuf(Exception):
    """The file is no ONNX model."""


class NotImplemented(Exception):
    """Ferrule does not support an operator, a type or an option."""


class InvalidGraph(Exception):
    """The model contradicts the standard."""


class EPFail(Exception):
    """A provider failed, and no other could take over."""


class NoModel(Exception):
    """Never raised here. Like the three below, it is for programs that catch it."""


class EngineError(Exception):
    pass


class RuntimeException(Exception):
    pass


class ModelLoaded(Exception):
    pass


_BY_STATUS = {
    1: (Fail, "FAIL"),
    2: (InvalidArgument, "INVALID_ARGUMENT"),
    3: (NoSuchFile, "NO_SUCHFILE"),
    7: (InvalidProtobuf, "INVALID_PROTOBUF"),
    9: (NotImplemented, "NOT_IMPLEMENTED"),
    10: (InvalidGraph, "INVALID_GRAPH"),
    11: (EPFail, "EP_FAIL"),
}
_STATUS_IN_A_RUN = {
    "invalid_argument": 2,
    "not_found": 3,
    "unsupported": 9,
    "invalid_model": 10,
    "provider_failure": 11,
}


def from_status(status: int, message: str) -> Exception:
    kind, name = _BY_STATUS[status]
    return kind(f"[ONNXRuntimeError] : {status} : {name} : {message}")


def from_run(error: Error) -> Exception:
    return from_status(_STATUS_IN_A_RUN.get(error.code, 1), str(error))


def unsupported(what: str) -> Exception:
    return from_status(9, f"Ferrule does not support {what}")
