"""Times Ferrule against ONNX Runtime (ORT) and OpenVINO, after checking that their outputs agree.

Missing models are exported or downloaded first. Exits with 1 if a row cannot run or its outputs differ.
"""

import argparse
import math
import sys
from functools import partial
from pathlib import Path

from bench import costs, decoding, machine, models, runtimes, suite
from bench.isolation import in_new_process
from bench.measure import measure
from bench.report import Report, as_json, as_text

COSTS, DECODING = "costs", "decoding"
TABLES = [*suite.TABLES, DECODING, COSTS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        default=TABLES,
        metavar="NAME",
        help=f"models, single rows, or tables: {', '.join(TABLES)} (default: all tables)",
    )
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="thread counts (default: 1 2)")
    add("--seconds", type=float, default=1.5, help="time for each runtime in each row (default: %(default)s)")
    add("--rounds", type=int, default=5, help="turns that this time is split into (default: %(default)s)")
    add("--no-openvino", dest="openvino", action="store_false", help="compare with ORT only")
    add("--fma-limit", type=Path, metavar="PATH", help="a program that prints the GFLOP/s of one core")
    add("--json", type=Path, metavar="FILE", help="also write the results to this file")
    args = parser.parse_args()
    if min(args.threads) < 1 or args.rounds < 1 or not 0 <= args.seconds < math.inf:
        parser.error("--threads and --rounds must be at least 1, and --seconds a finite number from 0 up")
    if args.json and (args.json.is_dir() or not args.json.parent.is_dir()):
        parser.error(f"--json takes a file in a folder that exists, and {args.json} is none")
    try:
        args.rows = suite.select([name for name in args.models if name not in (COSTS, DECODING)])
    except ValueError as error:
        parser.error(str(error))
    return args


def main() -> int:
    args = parse_arguments()
    report = Report(
        cpu=machine.cpu(),
        cores=machine.usable_cores(),
        fma_limit_gflops=machine.fma_limit(args.fma_limit) if args.fma_limit else None,
        versions=runtimes.versions(args.openvino),
    )
    if not machine.has_avx2():
        args.rows = [row for row in args.rows if row.max_isa != "avx2"]
    paths = models.fetch(row.model for row in args.rows)

    jobs = [(row, threads) for threads in args.threads for row in args.rows]
    for number, (row, threads) in enumerate(jobs, 1):
        print(f"[{number}/{len(jobs)}] {row.name}, {threads}-thread", file=sys.stderr)
        settings = {"openvino": args.openvino, "seconds": args.seconds, "rounds": args.rounds}
        job = partial(measure, row, paths[row.model], threads, **settings)
        report.results.append(job() if row.max_isa == "best" else in_new_process(job))
    for threads in args.threads if DECODING in args.models else ():
        print(f"Decoding, {threads}-thread", file=sys.stderr)
        report.results += decoding.measure(threads, args.seconds, args.rounds)
    if COSTS in args.models:
        print("Other costs", file=sys.stderr)
        report.costs = costs.measure(args.rounds)

    print(as_text(report))
    if args.json:
        args.json.write_text(as_json(report))
    return int(any(result.failure for result in report.results))


if __name__ == "__main__":
    sys.exit(main())
