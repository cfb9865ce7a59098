"""Naming the rule and the process behind a verdict, only where the evidence singles one out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from auditlens.analysis.cgroups import owner_phrase
from auditlens.analysis.profile.parts import samples_of
from auditlens.analysis.profile.processes import OTHERS, is_daemon
from auditlens.analysis.profile.rates import OTHER_KIND, poisson
from auditlens.analysis.profile_schema import Culprit, Interval, Measured, ProcessRow

HANDFUL = 10  # samples or events; fewer than this name nobody


@dataclass
class Blame:
    evidence: list[str] = field(default_factory=list)
    rule: str | None = None
    process: ProcessRow | None = None

    @property
    def culprit(self) -> Culprit:
        if not (process := self.process):
            return {"rule": self.rule, "comm": None, "pid": None, "cgroup": None, "owner": None}
        return {
            "rule": self.rule,
            "comm": process["comm"],
            "pid": process["pid"],
            "cgroup": process["cgroup"],
            "owner": process.get("owner"),
        }

    def whereabouts(self, deed: str) -> str:
        """A sentence to follow the verdict, if the process's pod, container or unit is known."""
        if self.process and (owner := _owner(self.process)):
            return f" The process that {deed} is in {owner}."
        return ""


class _Suspect(NamedTuple):
    seen: int  # by the probes, or in the log
    samples: int  # in which it was writing a record
    rate: float
    interval: Interval


class _Counting(Enum):
    IN_FULL = auto()
    IN_BURSTS = auto()  # by probes, which may miss a whole phase
    IN_SLICES = auto()  # of the log, which are spread evenly over all events


def _counting(measured: Measured, coverage: float) -> _Counting:
    if coverage == 1:
        return _Counting.IN_FULL
    from_log = measured["volume"]["events_source"] == "log"
    return _Counting.IN_SLICES if from_log else _Counting.IN_BURSTS


def _samples_disagree(first: _Suspect, suspects: Sequence[_Suspect], counting: _Counting) -> bool:
    """A costly event draws more samples than a cheap one, so they prove less than a full count."""
    if counting is _Counting.IN_FULL or sum(suspect.samples for suspect in suspects) < HANDFUL:
        return False
    most_sampled = max(suspect.samples for suspect in suspects)
    if counting is _Counting.IN_SLICES:
        # Only a gap that neither chance nor cost explains shows that the log lacks events.
        return poisson(most_sampled).low > OTHER_KIND * poisson(first.samples).high
    most_seen = max(suspect.seen for suspect in suspects)
    return (first.seen, first.samples) != (most_seen, most_sampled)


def _leader(suspects: Sequence[_Suspect], counting: _Counting) -> int | str:
    """The index of the one that logs most, or why none can be named."""
    places = range(len(suspects))
    first = max(places, key=lambda place: suspects[place].rate)
    if max(suspects[first].seen, suspects[first].samples) < HANDFUL:
        return "too little was seen"
    if _samples_disagree(suspects[first], suspects, counting):
        return "the samples and the counts disagree"
    others = [suspects[place].interval[1] for place in places if place != first]
    if suspects[first].interval[0] <= max(others, default=0):
        return "none stands out from the rest"
    return first


def _owner(process: ProcessRow) -> str | None:
    return owner_phrase(process.get("owner"), process["cgroup"])


def who(process: ProcessRow) -> str:
    name = f"{process['comm']} ({process['pid'] or 'many short runs'})"
    return f"{name}, in {owner}" if (owner := _owner(process)) else name


def _rate(per_s: float, interval: Interval, share: float, unit: str = "") -> str:
    if share == 1:
        return f"{per_s:,.0f} {unit}a second"
    return f"{per_s:,.0f} {unit}a second ({interval[0]:,.0f} to {interval[1]:,.0f})"


def _blame_rule(measured: Measured, blame: Blame) -> None:
    rows = [
        row for row in measured["rules"] if row["action"] == "always" and row["matches_per_s_ci95"]
    ]
    if not rows:
        blame.evidence.append("No rule is named: events were not counted by rule.")
        return
    suspects = [
        _Suspect(r["matches"] or 0, r["logging_samples"], r["matches_per_s"] or 0, interval)
        for r in rows
        if (interval := r["matches_per_s_ci95"])
    ]
    found = _leader(suspects, _counting(measured, rows[0]["matches_coverage"]))
    unattributed = measured["volume"]["unattributed_per_s"] or 0
    if unattributed and unattributed >= max(suspect.interval[0] for suspect in suspects):
        found = f"{unattributed:,.0f} events a second cannot be traced to one rule"
    if isinstance(found, str):
        blame.evidence.append(f"No rule is named: {found}.")
        return
    blame.rule, top = rows[found]["rule"], suspects[found]
    rate = _rate(top.rate, top.interval, rows[found]["matches_coverage"])
    blame.evidence.append(f"Most events, {rate}, come from: {blame.rule}")


def _by_samples(count: int) -> _Suspect:
    low, _, high = poisson(count)
    return _Suspect(count, count, count, (low, high))


def _process_suspect(row: ProcessRow, unit: str) -> _Suspect:
    if unit == "events":
        seen, rate, interval = row["events"], row["events_per_s"], row["events_per_s_ci95"]
    else:
        seen, rate, interval = row["records"], row["records_per_s"], row["records_per_s_ci95"]
    return _Suspect(seen or 0, row["logging_samples"], rate or 0, interval or (0, 0))


def _unit_of_flood(rows: Sequence[ProcessRow]) -> str | None:
    """Records that belong to no syscall, such as a program's own messages, can flood too."""
    events = sum(row["events_per_s"] or 0 for row in rows)
    without_events = sum(row["records_per_s"] or 0 for row in rows if not row["events"])
    if without_events > HANDFUL * events and any(row["records"] for row in rows):
        return "records"
    return "events" if events else None


def _blame_producer(measured: Measured, blame: Blame) -> None:
    rows, found = measured["processes"], "too little was seen"
    unit = _unit_of_flood(rows)
    if unit:
        share = rows[0]["events_coverage"] if unit == "events" else rows[0]["records_coverage"]
        suspects = [_process_suspect(row, unit) for row in rows]
    else:
        share, suspects = 1.0, [_by_samples(row["logging_samples"]) for row in rows]
    place = _leader(suspects, _counting(measured, share)) if rows else found
    if isinstance(place, int) and rows[place]["comm"] == OTHERS.comm:
        place = "the events come from very many programs"
    if isinstance(place, str):
        blame.evidence.append(f"No process is named: {place}.")
        return
    blame.process, top = rows[place], suspects[place]
    measure = f"at {_rate(top.rate, top.interval, share, f'{unit} ')}" if unit else "by samples"
    blame.evidence.append(f"The process that logs most, {measure}, is {who(rows[place])}.")


def producers(measured: Measured) -> Blame:
    """Who fills the log."""
    blame = Blame()
    _blame_rule(measured, blame)
    _blame_producer(measured, blame)
    return blame


def _blame_payer(measured: Measured, blame: Blame) -> None:
    auditd = measured["backlog"]["auditd_pid"]
    rows = [
        row
        for row in measured["processes"]
        if not is_daemon(row["pid"], row["comm"], auditd) and row["comm"] != OTHERS.comm
    ]
    suspects = [_by_samples(row["samples"]) for row in rows]
    place = _leader(suspects, _Counting.IN_FULL) if rows else "too little was seen"
    if isinstance(place, str):
        blame.evidence.append(f"No process is named: {place}.")
    else:
        blame.process = rows[place]
        blame.evidence.append(f"The process that pays most is {who(rows[place])}.")


def callers(measured: Measured, name_rule: bool) -> Blame:
    """Who pays for the walk and the hooks."""
    blame, syscalls = Blame(), measured["syscalls"]
    # If the samples' busiest syscall ran only between the bursts, no probe saw how it fares.
    agreed = bool(syscalls) and syscalls[0]["calls"] >= HANDFUL
    if name_rule:
        walked = [row for row in measured["rules"] if row["evaluations"]]
        if not syscalls:
            blame.evidence.append("No rule is named: no walk was counted.")
        elif not agreed:
            blame.evidence.append("No rule is named: the samples and the probes disagree.")
        elif walked and samples_of(measured, "walk", "evaluation") >= HANDFUL:
            blame.rule = walked[0]["rule"]
            blame.evidence.append(f"The costliest rule is: {blame.rule}")
    if agreed:
        top = syscalls[0]
        rate = _rate(top["per_s"], top["per_s_ci95"], top["coverage"])
        blame.evidence.append(f"The busiest syscall is {top['name']}, at {rate}.")
    _blame_payer(measured, blame)
    return blame
