"""The exception that Ferrule raises."""


class Error(Exception):
    """A model could not be loaded or run. A session stays usable after a run has raised it.

    `code` is one of "not_found", "io", "invalid_model", "unsupported", "invalid_argument",
    "provider_failure", "out_of_memory", "cancelled", "deadline_exceeded" and "internal".
    """

    __module__ = "ferrule"  # Tracebacks should show the name that callers catch.

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type["Error"], tuple[str, str]]:
        # A process pool pickles the errors of its workers, and `args` alone lacks the code.
        return type(self), (self.code, str(self))
