"""Writes the tables in docs/operators.md from the registry: python -m scripts.operator_docs."""

import itertools
from pathlib import Path

import ferrule

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
MARK = "<!-- The rest is written by `python -m scripts.operator_docs`. -->\n"


def page() -> str:
    text = PAGE.read_text().partition(MARK)[0] + MARK
    for domain, operators in itertools.groupby(ferrule.operators(), lambda operator: operator.domain):
        text += f"\n## {domain}\n\n| Operator | From opset | Runs as |\n|---|---|---|\n"
        for operator in operators:
            ways = ["kernel"] * operator.has_kernel + ["expansion"] * operator.has_expansion
            text += f"| {operator.type} | {operator.since} | {' or '.join(ways)} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
