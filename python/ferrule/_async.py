"""The threads behind `Session.run_async`."""

import os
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
