"""how often the verdict on a layout agrees with the cache model (real kernels, modelled misses)"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from auditlens.analysis.room import BAD_MISSES
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import (
    Skew,
    analyse_layout,
    analyse_record,
    record_addresses,
    record_geometries,
)
from auditlens.lab.audit import DEFAULT_RULES
from auditlens.lab.kernels import KERNELS
from benchmarks.harness import Figure
from benchmarks.layouts import draw, modelled_misses, more_rules

BOOTS, DRAWS = 5, 20
EXTRA_RULES = {8: 0, 12: 25}  # by ways; the 37 alone would fit twelve ways nearly every time


def _without_bpf(record: Record) -> Skew | None:
    """As from /proc/kcore. It is also all that is known of a task that has not started yet."""
    blind = record.copy()
    blind["competitors"] = {**record["competitors"], "tasks": None}
    return analyse_record(blind)


def _bare(record: Record) -> Skew | None:
    return analyse_layout(record_addresses(record), record_geometries(record)[0])


def _bare_with_release(record: Record) -> Skew | None:
    geometry, release = record_geometries(record)[0], record["kernel"]["release"]
    return analyse_layout(record_addresses(record), geometry, release=release)


# Each with its target in percent, and where that is known to be missed on some kernels, the least
# that it may be without having got worse.
JUDGES: dict[str, tuple[Callable[[Record], Skew | None], float, float | None]] = {
    "record": (analyse_record, 90, None),
    "record without BPF": (_without_bpf, 85, None),
    "addresses and --kernel": (_bare_with_release, 85, 75),
    "bare addresses": (_bare, 85, 65),
}


def _fits(skew: Skew | None, workload: int) -> bool:
    assert skew and skew.second_line
    return (skew.second_line.verdict if workload else skew.verdict) == "fits"


def _draw(case: tuple[str, int]) -> list[Record]:
    kernel, ways = case
    rules = DEFAULT_RULES.read_text() + more_rules(EXTRA_RULES[ways])
    return draw("verdict", kernel, rules, BOOTS, DRAWS, ways)


def _agreement(kernel: str, ways: int, records: list[Record]) -> list[Figure]:
    figures = []
    for workload, call in enumerate(("getpid", "getcpu")):
        name = f"{kernel}, {ways} ways, {call}"
        misses = [modelled_misses(record, workload) for record in records]
        bad = [n >= min(misses) + BAD_MISSES for n in misses]  # the best layout is the quiet floor
        figures.append(Figure(name, "quiet floor", min(misses)))
        figures.append(Figure(name, f"bad, % of {len(bad)}", 100 * fmean(bad)))
        for source, (judge, target, least) in JUDGES.items():
            fits = [_fits(judge(record), workload) for record in records]
            agreed = 100 * fmean(fit != is_bad for fit, is_bad in zip(fits, bad))
            worst = max((n for n, fit in zip(misses, fits) if fit), default=0)
            figures.append(
                Figure(name, f"{source}: agrees, %", agreed, low=target, known_low=least)
            )
            figures.append(Figure(name, f"{source}: most misses called `fits`", worst))
    return figures


def _false_fits(records: list[Record]) -> Iterator[Figure]:
    """Of the layouts that are said to fit for both calls, those that are bad for either."""
    for source, (judge, _, _) in JUDGES.items():
        bad: dict[str, list[bool]] = {}
        for record in records:
            if (skew := judge(record)) and not skew.crowds_any_call:
                misses = max(modelled_misses(record, workload) for workload in (0, 1))
                answer = "a close call" if skew.close_call else "`fits`"
                bad.setdefault(answer, []).append(misses >= BAD_MISSES)
        for answer, found in sorted(bad.items()):
            yield Figure("all", f"{source}, {answer}: bad, % of {len(found)}", 100 * fmean(found))


def run() -> list[Figure]:
    cases = [(kernel, ways) for ways in EXTRA_RULES for kernel in KERNELS]
    with ThreadPoolExecutor(2) as pool:
        drawn = list(pool.map(_draw, cases))
    figures, every_record = [], []
    for (kernel, ways), records in zip(cases, drawn):
        figures += _agreement(kernel, ways, records)
        every_record += records
    return [*figures, *_false_fits(every_record)]
