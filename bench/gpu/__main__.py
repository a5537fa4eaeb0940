"""Checks the CUDA provider on this machine's GPU, and times it beside PyTorch. It goes on after a failure."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench.suite import SUITE

MODELS = [*dict.fromkeys(row.model for row in SUITE if row.random_weights), "minilm_real"]
# After this, whatever is not ready to be timed is given up, so that the script ends within eight minutes.
PREPARE_SECONDS = 330
TIMING_SECONDS = 440
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]
TEST_FILES = {
    "operator cases": "standard",
    "kernels": "kernels",
    "small networks": "models",
    "sessions, two at once": "session",
}
# NVIDIA's own kernels are not ours to check, and take most of the time.
SANITIZE = [
    "compute-sanitizer",
    "--error-exitcode=9",
    "--kernel-name",
    "kns=ferrule",
    "--report-api-errors=no",
]


@dataclass
class Row:
    name: str
    passed: bool
    detail: str
    seconds: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        cells = [self.name, "ok" if self.passed else "FAILED", self.detail.strip()]
        for place in ("host", "device"):
            times = [self.seconds.get(f"{runtime} {place}") for runtime in ("ferrule", "eager", "compile")]
            cells += [f"{1000 * seconds:.3f}" if seconds else "" for seconds in times]
            cells.append(f"{times[2] / times[0]:.2f}" if times[0] and times[2] else "")
        return f"| {' | '.join(cells)} |"


HEADER = ["Check", "Result", "Detail"] + [
    f"{column} ({place})"
    for place in ("host", "GPU")
    for column in ("Ferrule ms", "eager", "compile", "ratio")
]


def run_check(name: str, command: Sequence[str], log: Path) -> Row:
    with log.open("w") as file:
        try:
            status = subprocess.run(
                command, stdout=file, stderr=file, timeout=PREPARE_SECONDS, check=False
            ).returncode
        except (OSError, subprocess.TimeoutExpired) as error:
            return Row(name, False, str(error)[-80:])
    summary = [line.strip("= ") for line in log.read_text().splitlines()[-2:] if "[100%]" not in line]
    return Row(name, status == 0, "; ".join(summary)[-110:])


def check_commands(backend: str) -> dict[str, list[str]]:
    def tests(file: str) -> list[str]:
        return [*PYTEST, f"tests/python/test_cuda_{file}.py", "-k", backend]

    commands = {name: tests(file) for name, file in TEST_FILES.items()}
    if backend == "hardware":
        sanitizer = [shutil.which(SANITIZE[0]) or f"/usr/local/cuda/bin/{SANITIZE[0]}", *SANITIZE[1:]]
        commands |= {
            f"sanitizer {tool}": [*sanitizer, "--tool", tool, *tests("kernels")]
            for tool in ("memcheck", "racecheck")
        }
    return commands


class Worker:
    """One model in one type, in a process of its own, so that a crash takes nothing else with it."""

    def __init__(self, name: str, dtype: str, flags: Sequence[str], log: Path) -> None:
        self.name, self.log, self.rows = name, log, list[Row]()
        self.dtype, self.load = dtype, 0.0
        command = [sys.executable, "-W", "ignore", "-m", "bench.gpu.worker", name, dtype, *flags]
        environment = {**os.environ, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                text=True,
                env=environment,
            )

    def read_until(self, last: str, deadline: float) -> bool:
        timer = threading.Timer(deadline - time.monotonic(), self.process.kill)
        timer.start()
        try:
            for line in self.process.stdout or ():
                message = json.loads(line) if line.startswith("{") else {}
                self.load = message.get("load", self.load)
                if "check" in message:
                    detail = message["detail"] + (f", first result {self.load:.1f} s" if self.load else "")
                    self.rows.append(Row(f"{self.name} {message['check']}", message["passed"], detail))
                if "seconds" in message:
                    self.rows[-1].seconds = message["seconds"]
                if last in message:
                    return True
        finally:
            timer.cancel()
        cause = (self.log.read_text().strip().splitlines() or ["it ran out of time"])[-1]
        self.rows.append(
            Row(f"{self.name} {self.dtype}", False, f"exit {self.process.wait()}: {cause[-100:]}")
        )
        return False

    def time(self, deadline: float) -> None:
        print(file=self.process.stdin, flush=True)
        if self.read_until("seconds", deadline):
            self.process.wait()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument(
        "--models", nargs="*", default=MODELS, choices=MODELS, metavar="NAME", help=", ".join(MODELS)
    )
    parser.add_argument("--logs", type=Path, default=Path("logs"), help="the folder for each part's output")
    parser.add_argument("--no-tests", action="store_true", help="leave out the tests and compute-sanitizer")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--profile", action="store_true", help="log the time of each of Ferrule's kernels")
    parser.add_argument(
        "--rehearse", action="store_true", help="without a GPU: tests on the double, models on the CPU"
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    start = time.monotonic()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    flags = (
        ["cpu" if arguments.rehearse else "cuda"]
        + ["--compile"] * (not arguments.no_compile)
        + ["--profile"] * arguments.profile
    )
    subjects = [(name, dtype) for name in arguments.models for dtype in ("float32", "float16")]
    workers = [Worker(name, dtype, flags, arguments.logs / f"{name}_{dtype}.log") for name, dtype in subjects]
    commands = {} if arguments.no_tests else check_commands("double" if arguments.rehearse else "hardware")
    with ThreadPoolExecutor(len(workers) + len(commands) + 1) as pool:
        checks = [
            pool.submit(
                run_check, name, command, arguments.logs / f"{name.split(',')[0].replace(' ', '_')}.log"
            )
            for name, command in commands.items()
        ]
        ready = list(pool.map(lambda worker: worker.read_until("ready", start + PREPARE_SECONDS), workers))
    # One at a time, with nothing else on the GPU.
    for worker, is_ready in zip(workers, ready, strict=True):
        if is_ready:
            worker.time(start + TIMING_SECONDS)
    rows = [check.result() for check in checks] + [row for worker in workers for row in worker.rows]
    print(f"It took {time.monotonic() - start:.0f} s. Each part's output is in {arguments.logs.resolve()}.\n")
    print(f"| {' | '.join(HEADER)} |", "|" + "---|" * len(HEADER), *rows, sep="\n")
    return 0 if all(row.passed for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
