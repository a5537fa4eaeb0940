"""Draws the suite's speedups from the JSON of a benchmark run."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from bench.suite import SUITE

COLORS = {"ORT": "#1f6fb2", "OpenVINO": "#e39b2d"}


def draw(report: Path, picture: Path) -> None:
    names = [row.name for row in SUITE]
    results = [r for r in json.loads(report.read_text())["results"] if r["row"] in names and r["seconds"]]
    counts = sorted({result["threads"] for result in results})
    if not counts:
        raise SystemExit(f"error: {report} has no timed row of the suite.")
    figure, panels = plt.subplots(1, len(counts), figsize=(9, 4.5), sharex=True, sharey=True, squeeze=False)
    for panel, threads in zip(panels[0], counts, strict=True):
        times = {result["row"]: result["seconds"] for result in results if result["threads"] == threads}
        for shift, (peer, color) in zip((-0.2, 0.2), COLORS.items(), strict=True):
            ratios = [
                t[peer] / t["Ferrule"] if peer in (t := times.get(name, {})) else np.nan for name in names
            ]
            bars = panel.barh(np.arange(len(names)) + shift, ratios, 0.4, color=color, label=f"vs {peer}")
            panel.bar_label(bars, fmt="%.2f", fontsize=7, padding=2)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=f"{threads} thread{'s' * (threads > 1)}", xlabel="Times faster", xmargin=0.1)
        panel.set_yticks(range(len(names)), names)
    panels[0, 0].invert_yaxis()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="lower left", frameon=False)
    figure.tight_layout()
    figure.savefig(picture, dpi=100, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("report", type=Path, help="what `python -m bench --json` wrote")
    parser.add_argument("picture", type=Path, help="a PNG file")
    arguments = parser.parse_args()
    draw(arguments.report, arguments.picture)


if __name__ == "__main__":
    main()
