"""The results, as a Markdown table and as JSON."""

import json
import math
import statistics
from dataclasses import asdict, dataclass, field, replace


@dataclass
class Result:
    row: str
    threads: int
    flops: float = 0.0
    # By runtime: the relative L2 error against ORT in float32, and the median time of a run.
    errors: dict[str, float] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    # Why the row was not timed.
    failure: str | None = None
    # Why a peer was left out of the row.
    remark: str | None = None
    table: str = ""

    def speedup(self, peer: str) -> float:
        return self.seconds[peer] / self.seconds["Ferrule"]

    def share_of_limit(self, gflops_per_core: float) -> float:
        return self.flops / self.seconds["Ferrule"] / (gflops_per_core * 1e9 * self.threads)


@dataclass
class Cost:
    """A figure other than the time of a warm run. Less is better."""

    name: str
    unit: str
    ferrule: float
    ort: float


@dataclass
class Report:
    cpu: str
    cores: int
    fma_limit_gflops: float | None
    versions: dict[str, str]
    results: list[Result] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)

    @property
    def peers(self) -> list[str]:
        """What Ferrule was timed against."""
        return list(
            dict.fromkeys(name for result in self.results for name in result.seconds if name != "Ferrule")
        )


def _cells(report: Report, result: Result) -> dict[str, str]:
    cells = {"Model": result.row, "Threads": str(result.threads)}
    if "Ferrule" in result.errors:
        cells |= {"GFLOP": f"{result.flops / 1e9:.2f}", "Error": f"{result.errors['Ferrule']:.1e}"}
    if "ORT" in result.errors:
        cells["ORT's error"] = f"{result.errors['ORT']:.1e}"
    if result.failure:
        return cells | {"Ferrule": "failed"}
    cells |= {name: f"{seconds * 1e3:.2f}" for name, seconds in result.seconds.items()}
    for peer in result.seconds.keys() & report.peers:
        speedup = result.speedup(peer)
        cells[f"vs {peer}"] = f"{speedup:.2f}x{'!' if speedup < 1 else ' '}"
    if report.fma_limit_gflops:
        cells["Of limit"] = f"{result.share_of_limit(report.fma_limit_gflops):.0%}"
    return cells


def _table(report: Report) -> list[str]:
    columns = [
        "Model",
        "Threads",
        *(["GFLOP"] if any(result.flops for result in report.results) else []),
        "Ferrule",
        *report.peers,
        *(f"vs {peer}" for peer in report.peers),
    ]
    if any("ORT" in result.errors for result in report.results):
        columns += ["Error", "ORT's error"]
    else:
        columns += ["Of limit", "Error"] if report.fma_limit_gflops else ["Error"]
    cells = [_cells(report, result) for result in report.results]
    return _markdown([columns, *([row.get(column, "") for column in columns] for row in cells)])


def _cost_table(costs: list[Cost]) -> list[str]:
    rows = [[f"{cost.name}, {cost.unit}", f"{cost.ferrule:.3g}", f"{cost.ort:.3g}"] for cost in costs]
    return _markdown([["Measure", "Ferrule", "ORT"], *rows])


def _markdown(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    aligned = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]
    return [f"| {' | '.join(row)} |" for row in aligned]


def _summary(report: Report) -> list[str]:
    lines = []
    for threads in dict.fromkeys(result.threads for result in report.results):
        for peer in report.peers:
            timed = [
                result for result in report.results if result.threads == threads and peer in result.seconds
            ]
            if not timed:
                continue
            mean = statistics.geometric_mean(result.speedup(peer) for result in timed)
            losses = ", ".join(result.row for result in timed if result.speedup(peer) < 1) or "none"
            lines.append(f"{threads}-thread geometric mean vs {peer}: {mean:.2f}x; slower on: {losses}")
    lines += dict.fromkeys(f"{r.row}: {r.remark}" for r in report.results if r.remark)
    return lines + [f"FAILED {r.row} ({r.threads}-thread): {r.failure}" for r in report.results if r.failure]


def as_text(report: Report) -> str:
    machine = f"{report.cpu}, {report.cores} {'core' if report.cores == 1 else 'cores'}"
    legend = [
        "Times are median milliseconds. 'vs' is the peer's time over Ferrule's; '!' marks a loss.",
        "'Error' is Ferrule's relative L2 error against ORT on the float32 model.",
    ]
    if report.fma_limit_gflops:
        machine += f", FMA limit {report.fma_limit_gflops:.0f} GFLOP/s a core"
        legend.append(
            "'Of limit' is Ferrule's rate over the FMA limit; saving products can take it past 100%."
        )
    versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
    parts = [[machine, versions], legend]
    for title in dict.fromkeys(result.table for result in report.results):
        table = replace(report, results=[result for result in report.results if result.table == title])
        parts += [[title], _table(table), _summary(table)]
    if report.costs:
        parts += [["Other costs"], _cost_table(report.costs)]
    return "\n\n".join("\n".join(part) for part in parts)


def as_json(report: Report) -> str:
    document = asdict(report)
    for result in document["results"]:
        # JSON has no infinity.
        result["errors"] = {name: e if math.isfinite(e) else None for name, e in result["errors"].items()}
    return json.dumps(document, indent=2, allow_nan=False) + "\n"
