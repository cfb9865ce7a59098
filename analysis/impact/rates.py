"""How often each sort of call is made, from counts that cover only some stretches of a run.

The probe leaves when calls come fast, so the stretches that it saw are not a fair sample of time.
Each gap is therefore filled in from its two edges: it is taken to run at their mean rate, and at
least and at most at the lower and the higher of the two. A gap that ends the run has one edge, and
may run at anything up to twice its rate.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from auditlens.analysis.impact.sample import Sample, Stretch
from auditlens.analysis.profile.rates import Range, poisson, total_of

Rates = dict[int, float]  # calls a second, by the sort's place
SHORTEST_PEAK_S = 0.05
PROBE_ERROR = 0.7  # how far a rate may be out, for each part of the time that the probe itself took


def _rates_in(stretch: Stretch) -> Rates:
    return {int(place): n / stretch["seconds"] for place, n in (stretch["counts"] or {}).items()}


def duration_of(stretches: Sequence[Stretch]) -> float:
    return sum(stretch["seconds"] for stretch in stretches)


def coverage_of(stretches: Sequence[Stretch]) -> float:
    return duration_of([s for s in stretches if s["counts"] is not None]) / duration_of(stretches)


def longest_gap(stretches: Sequence[Stretch]) -> float:
    return max((s["seconds"] for s in stretches if s["counts"] is None), default=0.0)


def counts_of(stretches: Sequence[Stretch]) -> Counter[int]:
    seen = Counter[int]()
    for stretch in stretches:
        seen.update({int(place): count for place, count in (stretch["counts"] or {}).items()})
    return seen


def unseen_rate(stretches: Sequence[Stretch]) -> float:
    """By the rule of three, what was never seen may still be this frequent in the gaps."""
    coverage = coverage_of(stretches)
    return 3 * (1 - coverage) / (coverage * duration_of(stretches))


def _calls_in_gap(seconds: float, edges: Sequence[Rates]) -> Iterator[tuple[int, Range]]:
    for place in set[int]().union(*edges):
        rates = [edge.get(place, 0.0) for edge in edges]
        if len(rates) == 1:
            rates = [0, 2 * rates[0]]
        yield place, Range(min(rates), sum(rates) / len(rates), max(rates)).scaled(seconds)


def call_rates(sample: Sample) -> dict[int, Range]:
    """The interval also holds chance: the same workload would not make just as many calls again."""
    stretches = sample["stretches"]
    seen, guessed = counts_of(stretches), defaultdict[int, list[Range]](list)
    for at, stretch in enumerate(stretches):
        if stretch["counts"] is not None:
            continue
        around = [*stretches[max(at - 1, 0) : at], *stretches[at + 1 : at + 2]]
        edges = [_rates_in(edge) for edge in around if edge["counts"] is not None]
        for place, calls in _calls_in_gap(stretch["seconds"], edges):
            guessed[place].append(calls)
    rates, error = {}, 1 + PROBE_ERROR * sample["probe_share"]
    for place, sort in enumerate(sample["sorts"]):
        counted = poisson(round(seen[place] / sort["one_in"])).scaled(sort["one_in"])
        calls = total_of([counted, *guessed[place]])
        rates[place] = calls.widened(error).scaled(1 / duration_of(stretches))
    return rates


def peak_of(stretches: Sequence[Stretch], amounts: Mapping[int, float]) -> float:
    """The highest rate in any stretch, of something of which each call of a sort has `amounts`."""
    return max(
        sum(count * amounts.get(int(place), 0) for place, count in stretch["counts"].items())
        / max(stretch["seconds"], SHORTEST_PEAK_S)
        for stretch in stretches
        if stretch["counts"] is not None
    )
