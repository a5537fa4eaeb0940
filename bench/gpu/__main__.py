"""Checks and times the CUDA and WebGPU providers on this machine's GPU. It goes on after a failure."""

import argparse
import json
import os
import re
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
SUMMARY = re.compile(r"SUMMARY| in [\d.]+s")
PROVIDERS = ["cuda", "webgpu"]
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
    summary = [line.strip("= ") for line in log.read_text().splitlines() if SUMMARY.search(line)][-2:]
    # Tests that find no GPU skip, which checks nothing.
    return Row(name, status == 0 and "skipped" not in "".join(summary), "; ".join(summary)[-110:])


def check_commands(provider: str, rehearses: bool) -> dict[str, list[str]]:
    def tests(file: str) -> list[str]:
        return [*PYTEST, f"tests/python/test_{provider}_{file}.py", "-m", "not " * rehearses + "hardware"]

    commands = {f"{provider} {name}": tests(file) for name, file in TEST_FILES.items()}
    if provider == "cuda" and not rehearses:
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
        self.load = 0.0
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
            Row(self.log.stem.replace("_", " "), False, f"exit {self.process.wait()}: {cause[-100:]}")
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
    parser.add_argument("--providers", nargs="+", default=PROVIDERS, choices=PROVIDERS)
    parser.add_argument("--logs", type=Path, default=Path("logs"), help="the folder for each part's output")
    parser.add_argument("--no-tests", action="store_true", help="leave out the tests and compute-sanitizer")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--profile", action="store_true", help="log the time of each of the CUDA kernels")
    parser.add_argument(
        "--rehearse", action="store_true", help="without a GPU: on the double, the CPU and lavapipe"
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    start = time.monotonic()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    flags = (
        ["--rehearse"] * arguments.rehearse
        + ["--compile"] * (not arguments.no_compile)
        + ["--profile"] * arguments.profile
    )
    workers = [
        Worker(name, dtype, [provider, *flags], arguments.logs / f"{name}_{provider}_{dtype}.log")
        for provider in arguments.providers
        for name in arguments.models
        for dtype in (("float32", "float16") if provider == "cuda" else ("float32",))
    ]
    commands: dict[str, list[str]] = {}
    for provider in [] if arguments.no_tests else arguments.providers:
        commands |= check_commands(provider, arguments.rehearse)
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
