"""what `rules load` leaves, against a plain load (modelled misses; replayed on this CPU)"""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from auditlens.analysis.replayed import NOISE
from auditlens.analysis.schema import Record
from auditlens.bench.replay import replay_records
from auditlens.lab.audit import DEFAULT_RULES
from auditlens.lab.kernels import KERNELS
from benchmarks.harness import Figure
from benchmarks.layouts import draw, modelled_misses, more_rules

BOOTS, DRAWS = 3, 10
WATCHED = ("passwd", "group", "shadow", "hosts", "hostname", "sudoers", "fstab", "crontab")
LONG_LISTS = (77, 136)  # as long as two well-known public rule sets


def _with_watches() -> str:
    """A file watch after every fourth of the 37 rules. Its entry comes from the same slab."""
    rules = [line for line in DEFAULT_RULES.read_text().splitlines() if line.startswith("-a")]
    for index, name in enumerate(WATCHED):
        rules.insert(5 * index + 4, f"-w /etc/{name} -p wa -k files")
    return "\n".join([*rules, ""])


def _replayed(records: list[Record]) -> list[tuple[float, float]]:
    return list(replay_records({str(n): record for n, record in enumerate(records)})[0].values())


def _figures(name: str, records: list[Record], fits: bool) -> list[Figure]:
    drawn, placed = records[::2], records[1::2]
    placings = [record["lab"]["placing"] for record in placed]
    before, after = (fmean(map(modelled_misses, side)) for side in (drawn, placed))
    plain, cured = _replayed(drawn), _replayed(placed)
    against_plain = fmean(ns for ns, _ in cured) / fmean(ns for ns, _ in plain)
    figures = [
        Figure(name, "loads placed, %", 100 * fmean(p["placed"] for p in placings), low=100),
        Figure(name, "misses, plain", before),
        Figure(name, "misses, placed", after, high=1.5 if fits else before),
        Figure(name, "misses, worst placed", max(map(modelled_misses, placed))),
        Figure(name, "getcpu's misses, placed", fmean(modelled_misses(r, 1) for r in placed)),
        Figure(name, "CONFIG_CHANGE added", fmean(p["config_change_records"] for p in placings)),
        Figure(
            name,
            "seconds, slowest",
            max(p["seconds"] for p in placings),
            high=3 if fits else math.inf,
        ),
        Figure(name, "replayed, placed / plain", against_plain, high=1 + NOISE),
    ]
    if fits:
        against_even = fmean(ns for ns, _ in cured) / fmean(even for _, even in cured)
        figures.append(Figure(name, "replayed, placed / even", against_even, high=1 + NOISE))
    return figures


def run() -> list[Figure]:
    """Replays wait for the guests to end, so that they have the CPU to themselves."""
    with ThreadPoolExecutor(2) as pool:
        usual = {
            kernel: pool.submit(draw, "loading", kernel, _with_watches(), BOOTS, DRAWS, place=True)
            for kernel in KERNELS
        }
        long = {
            f"6.12, {n} entries": pool.submit(
                draw, f"loading-{n}", "6.12", more_rules(n), 1, 4, place=True
            )
            for n in LONG_LISTS
        }
    return [
        figure
        for cases, fits in ((usual, True), (long, False))
        for name, records in cases.items()
        for figure in _figures(name, records.result(), fits)
    ]
