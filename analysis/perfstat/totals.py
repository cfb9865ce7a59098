"""One total for each counter of a run, or the reason why there is none."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.perfstat.lines import Count, Run, split_runs

# Counter name: the event that measures it.
EVENTS = {
    "cycles": "cycles",
    "instructions": "instructions",
    "branches": "branches",
    "branch_misses": "branch-misses",
    "l1d_loads": "L1-dcache-loads",
    "l1d_misses": "L1-dcache-load-misses",
}
_COUNTERS = {
    **{event.lower(): name for name, event in EVENTS.items()},
    **dict.fromkeys(("cpu-cycles", "cpu_cycles"), "cycles"),
    "inst_retired": "instructions",
    "branch-instructions": "branches",
    "l1-dcache-misses": "l1d_misses",
    "task-clock": "cpu_ns",
}
_EVENT = re.compile(r"(?:(?P<pmu>[\w.-]+)/)?(?P<name>[\w.-]+)(?P<modifiers>.*)")
_ALL_LEVELS = frozenset("uk")


@dataclass
class PerfStat:
    counters: dict[str, float | None] = field(default_factory=dict)
    by_pmu: dict[str, dict[str, float]] = field(default_factory=dict)
    not_measured: dict[str, str] = field(default_factory=dict)
    user_only: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    elapsed_ns: float | None = None

    def per_call(self, calls: int) -> dict[str, float | None]:
        totals = {"ns": self.elapsed_ns, **self.counters}
        return {name: total and total / calls for name, total in totals.items()}


def _parts(count: Count) -> tuple[str | None, str, frozenset[str]]:
    """The counter, the PMU and the privilege levels that an event's name stands for."""
    if not (found := _EVENT.match(count.event)) or "=" in count.event:
        return None, "", _ALL_LEVELS
    levels = _ALL_LEVELS.intersection(found["modifiers"])
    return _COUNTERS.get(found["name"]), found["pmu"] or "", levels or _ALL_LEVELS


def _sum_levels(counts: list[Count]) -> tuple[float, frozenset[str]]:
    """Add over CPUs, intervals, and :u with :k, unless a count of both levels is there too."""
    sums: dict[frozenset[str], float] = defaultdict(float)
    seen: dict[tuple[object, ...], int] = {}
    for count in counts:
        levels = _parts(count)[2]
        first = seen.setdefault((levels, count.time, count.place), count.line)
        if first != count.line:
            raise AuditlensError(
                f"{count.event} is counted twice, on lines {first} and {count.line}",
                "keep one run, or one cgroup, in the file",
            )
        sums[levels] += count.number() * (1e6 if _in_milliseconds(count) else 1)
    if _ALL_LEVELS in sums:
        return sums[_ALL_LEVELS], _ALL_LEVELS
    return sum(sums.values()), frozenset().union(*sums)


def _in_milliseconds(count: Count) -> bool:
    """Old perf gives task-clock in ms with a fraction and no unit; new perf, in whole ns."""
    has_fraction = re.search(r"[.,](\d{2}|\d{6})$", count.value)
    return count.unit == "msec" or ("clock" in count.event and bool(has_fraction))


def _system_wide(run: Run) -> bool:
    events = {count.event.partition(":")[0] for count in run.counts}
    return (
        bool(re.search(r"system wide|CPU\(s\)", run.title, re.IGNORECASE))
        or any(count.place.lower().startswith("cpu") for count in run.counts)
        or ("cpu-clock" in events and "task-clock" not in events)
    )


def _total(name: str, counts: list[Count], run: Run, result: PerfStat) -> float | str:
    """The counter's value, or as text, why it has none."""
    counted = [count for count in counts if not count.value.startswith("<")]
    if not counted:
        return counts[0].value.strip("<>") if counts else "not in the output"
    per_pmu = defaultdict(list)
    for count in counted:
        per_pmu[_parts(count)[1]].append(count)
    sums = {pmu: _sum_levels(members) for pmu, members in per_pmu.items()}
    values = {pmu: value for pmu, (value, _) in sums.items()}
    if name in EVENTS and all(levels == {"u"} for _, levels in sums.values()):
        result.user_only.append(name)
    if len(values) > 1:
        result.by_pmu[name] = values
        if any(count.running < 99.5 for count in counted) and not _system_wide(run):
            each = ", ".join(f"{pmu} {value:,.0f}" for pmu, value in values.items())
            return (
                f"ambiguous: perf scaled each PMU's count to the whole run ({each}), so their sum "
                "overcounts; choose one with --pmu, or pin the command to one type of core"
            )
    return sum(values.values()) or "counted as zero, as under a hypervisor that hides the counters"


def _choose(runs: list[Run], block: int | None) -> Run:
    if not runs:
        raise AuditlensError("it holds no `perf stat` counts", "perf writes to stderr: use -o FILE")
    if block is None and len(runs) > 1:
        starts = ", ".join(str(run.counts[0].line) for run in runs[:10])
        raise AuditlensError(
            f"it is ambiguous: it holds {len(runs)} runs, from lines {starts}",
            "choose with --block N",
        )
    if block is not None and not 1 <= block <= len(runs):
        raise AuditlensError(f"it holds {len(runs)} runs, not {block}")
    return runs[(block or 1) - 1]


def parse_perf_stat(text: str, block: int | None = None, pmu: str | None = None) -> PerfStat:
    """Total one run. `block` picks it, from 1, and `pmu` keeps one type of core."""
    run = _choose(split_runs(text), block)
    counts, pmus = defaultdict(list), set()
    for count in run.counts:
        name, source, _ = _parts(count)
        pmus.add(source)
        if name and (not pmu or source in ("", pmu.lower())):
            counts[name].append(count)
    if pmu and pmu.lower() not in pmus:
        raise AuditlensError(
            f"it has no PMU {pmu}; it has: {', '.join(sorted(pmus - {''})) or 'none'}"
        )

    result = PerfStat(elapsed_ns=run.elapsed_s * 1e9 if run.elapsed_s else None)
    for name in (*EVENTS, "cpu_ns"):
        total = _total(name, counts[name], run, result)
        result.counters[name] = None if isinstance(total, str) else total
        if isinstance(total, str):
            result.not_measured[name] = total
    if result.elapsed_ns is None:
        result.not_measured["ns"] = "not in the output"
    if result.user_only:
        result.warnings.append(
            f"{', '.join(result.user_only)}: counted in user space only (:u), which cannot show "
            "audit's cost; run perf as root"
        )
    shares = [
        c.running for name in EVENTS if result.counters[name] for c in counts[name] if c.running
    ]
    if shares and min(shares) < 99.5:
        result.warnings.append(
            f"counters were multiplexed: perf scaled some from as little as {min(shares):g}% of"
            " the run"
        )
    return result
