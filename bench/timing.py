"""Times several runtimes in turns, so that a slow spell of the machine falls on all of them."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

# Several scheduler ticks, which is how often the CPU time of other threads is brought up to date.
_QUIET_SECONDS = 0.03
_IDLE_LOAD = 0.1
_PATIENCE_SECONDS = 5.0


def wait_until_idle() -> None:
    """Returns once no thread of this process is using a core. Thread pools spin for a while after a run."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - before < _IDLE_LOAD * _QUIET_SECONDS:
            return
    raise SystemExit(
        f"error: threads are still busy {_PATIENCE_SECONDS:.0f} s after a run, which would skew timings. "
        "Check for settings such as OMP_WAIT_POLICY=active."
    )


def turns(names: Sequence[str], rounds: int) -> Iterator[str]:
    """Every name once a round, with a different one going first each time."""
    for first in range(rounds):
        for offset in range(len(names)):
            yield names[(first + offset) % len(names)]


def median_seconds(
    calls: Mapping[str, Callable[[], object]],
    seconds: float,
    rounds: int,
    clock: Callable[[], float] = time.perf_counter,
    pause: Callable[[], None] = wait_until_idle,
) -> dict[str, float]:
    """The median duration of each call, repeated for about `seconds` in all and at least once a round."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for name in turns(list(calls), rounds):
        pause()
        call, durations = calls[name], samples[name]
        turn_ends = clock() + seconds / rounds
        while True:
            start = clock()
            call()
            end = clock()
            durations.append(end - start)
            if end >= turn_ends:
                break
    return {name: statistics.median(durations) for name, durations in samples.items()}
