"""Prints how soon a model with packed weights loads, and what four workers hold together."""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing.managers import SyncManager
from pathlib import Path
from threading import Barrier

import ferrule
from bench import cache, models, suite
from bench.isolation import in_new_process
from bench.runtimes import Ferrule, Ort, Runtime, import_onnxruntime

WORKERS = 4
Load = Callable[[Path, int], Runtime]


def _load_seconds(runtime: Load, model: Path) -> float:
    import_onnxruntime()
    start = time.perf_counter()
    loaded = runtime(model, 1)
    elapsed = time.perf_counter() - start
    del loaded
    return elapsed


def _proportional_bytes() -> int:
    """A page that several processes map counts for each by its share."""
    return 1024 * int(Path("/proc/self/smaps_rollup").read_text().partition("Pss:")[2].split()[0])


def _growth(runtime: Load, model: Path, row: suite.Row, together: Barrier) -> int:
    import_onnxruntime()
    together.wait()
    before = _proportional_bytes()
    together.wait()
    loaded = runtime(model, 1)
    for seed in range(3):
        loaded.run(row.make_inputs(seed))
    together.wait()
    after = _proportional_bytes()
    together.wait()
    return after - before


def _held_by_workers(runtime: Load, model: Path, row: suite.Row) -> int:
    context = multiprocessing.get_context("spawn")
    with SyncManager(ctx=context) as manager, ProcessPoolExecutor(WORKERS, context) as pool:
        job = partial(_growth, runtime, model, row, manager.Barrier(WORKERS))
        return sum(future.result() for future in [pool.submit(job) for _ in range(WORKERS)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.startup", description=__doc__)
    parser.add_argument("row", nargs="?", default="bert_base_128", help="a row of `python -m bench`")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    (row,) = suite.select([arguments.row])
    source = models.fetch([row.model])[row.model]
    weights = ferrule.inspect(source).weight_bytes
    # Not in /tmp, which may be in memory.
    with tempfile.TemporaryDirectory(dir=cache.root()) as folder:
        packed = Path(folder, "packed.onnx")
        ferrule.compile(source, packed, target="cpu", pack_weights=True)
        cases: dict[str, tuple[Load, Path]] = {
            "ORT": (Ort, source),
            "Ferrule": (Ferrule, source),
            "Ferrule, packed": (Ferrule, packed),
        }
        print(f"{row.name} has {weights / 2**20:.0f} MiB of weights.")
        for name, case in cases.items():
            times = [in_new_process(partial(_load_seconds, *case)) for _ in range(arguments.rounds)]
            held = _held_by_workers(*case, row)
            print(
                f"{name}: loads in {1e3 * statistics.median(times):.1f} ms; "
                f"{WORKERS} workers hold {held / 2**20:.0f} MiB, or {held / weights:.2f} times the weights"
            )


if __name__ == "__main__":
    main()
