"""Run the benchmarks named, or all. Exit status 1 means that a figure has regressed."""

from __future__ import annotations

import importlib
import sys

from auditlens.report.text import Right, table
from benchmarks.harness import Figure

BENCHMARKS = (
    "latency",
    "replay",
    "report",
    "top",
    "watch",
    "rules",
    "gain",
    "log",
    "exclusions",
    "impact",
    "oneliners",
    "backends",
    "verdict",
    "loading",
)


def main(names: list[str]) -> int:
    regressed = False
    for name in names or BENCHMARKS:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {module.__doc__}\n", flush=True)
        figures: list[Figure] = module.run()
        print(
            "\n".join(
                table(["case", "figure", Right("value"), "target", ""], map(Figure.row, figures))
            )
        )
        regressed |= any(figure.status == "REGRESSED" for figure in figures)
    return 1 if regressed else 0


sys.exit(main(sys.argv[1:]))
