"""The threads behind `Session.run_async`."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)), "ferrule")


# A child has none of its parent's threads.
os.register_at_fork(after_in_child=_pool.cache_clear)


def submit(function: Callable[..., Any], *arguments: object, **keywords: object) -> Future[Any]:
    return _pool().submit(function, *arguments, **keywords)


def submit_run(
    run: Callable[..., Any], *arguments: object, timeout: float | None = None, **keywords: object
) -> Future[Any]:
    """The time in the queue counts, so that an overloaded process drops late runs."""
    queued = time.monotonic()

    def run_in_time() -> Any:
        left = max(0, timeout - (time.monotonic() - queued)) if timeout and timeout > 0 else timeout
        return run(*arguments, timeout=left, **keywords)

    return submit(run_in_time)
