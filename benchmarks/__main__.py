"""Run the benchmarks named, or all. Exit status 1 means that a target was missed."""

from __future__ import annotations

import importlib
import sys

from auditlens.report.text import table
from benchmarks.harness import Figure

BENCHMARKS = ("latency", "replay", "report", "top", "rules", "oneliners", "backends")


def main(names: list[str]) -> int:
    missed = False
    for name in names or BENCHMARKS:
        module = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{name}: {module.__doc__}\n", flush=True)
        figures: list[Figure] = module.run()
        print(
            "\n".join(table(["case", "figure", ">value", "target", ""], map(Figure.row, figures)))
        )
        missed |= any(not figure.met for figure in figures)
    return int(missed)


sys.exit(main(sys.argv[1:]))
