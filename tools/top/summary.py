"""A session's counts, as a profile."""

from __future__ import annotations

import os
import platform
from collections import Counter
from typing import TYPE_CHECKING

from auditlens.analysis.cgroups import owner_in
from auditlens.analysis.gate.decision import Way
from auditlens.analysis.profile.parts import TITLES, interval
from auditlens.analysis.profile.processes import Scales
from auditlens.analysis.profile.verdict import judge
from auditlens.analysis.profile.volume import DAY
from auditlens.analysis.profile_schema import (
    CgroupRow,
    Measured,
    Overhead,
    Owner,
    ProcessRow,
    Profile,
    Volume,
)
from auditlens.analysis.skew import analyse_layout
from auditlens.gate import work
from auditlens.host import facts, symbols, tasks
from auditlens.top.observer import EVENTS, SAMPLES, WALKS, Counted
from auditlens.top.scope import Scope
from auditlens.top.session import Session

if TYPE_CHECKING:
    from auditlens.host.owners import Owners
    from auditlens.top.lineage import V1Cgroups

OTHER_SYMBOLS = 10
OWN_CALLS_PER_S = 20  # at most, while a rule logs them and nothing can tell them from the host's


def _overhead(session: Session, counted: Counted) -> Overhead:
    """On the CPU that loses most. This process runs wherever there is room."""
    (seconds, cpu_s), observer = session.spent(), session.observer
    own = observer.own_cost()
    shares = [
        round(100 * s / seconds, 2)
        for s in (own.sampler_s, own.probes_s, cpu_s / len(os.sched_getaffinity(0)))
    ]
    return {
        "budget_percent": session.options.budget,
        "percent": round(sum(shares), 2),
        "sampler_percent": shares[0],
        "probes_percent": shares[1],
        "process_percent": shares[2],
        "startup_cpu_s": round(session.startup_cpu_s, 2),
        "sample_hz": round(observer.hz, 1),
        "probes": own.probes,
        "walks_watched_s": round(counted.calls.share * seconds, 4),
        "events_watched_s": round(counted.events.share * seconds, 4) if counted.events else 0.0,
        "records_watched_s": round(counted.records.watched_s, 4),
        "sibling_cores": round(own.sibling_samples / (observer.hz * seconds or 1), 4),
    }


def _own_events(session: Session, counted: Counted) -> tuple[float, float]:
    """How many of the host's events were auditlens's own, and what share of them."""
    own, everyone = counted.own_events, counted.all_events
    if own is None:
        everyone = session.backlog.events or 0
        own = min(OWN_CALLS_PER_S * session.spent()[0], everyone) if session.sparing else 0
    return own, own / everyone if everyone else 0.0


def _volume(session: Session, counted: Counted) -> Volume:
    seconds, observer, events = session.spent()[0], session.observer, counted.events
    own, own_share = _own_events(session, counted)
    rate = events.rate(observer.ledger.everyone) if events else None
    unattributed = events.rate(observer.ledger.unattributed) if events else None
    host_events, log = session.backlog.events, observer.log
    if host_events is not None:
        host_events = max(host_events - round(own), 0)
    return {
        "whole_host": session.options.scope == Scope(),
        "events_per_s": rate.figure if rate else None,
        "events_per_s_ci95": rate.interval if rate else None,
        "events_source": counted.events_source,
        "unattributed_per_s": unattributed.figure if unattributed else None,
        "host_events_per_s": None if host_events is None else round(host_events / seconds, 1),
        "host_bytes_per_day": round(log.grown * (1 - own_share) / seconds * DAY) if log else None,
    }


def _other_symbols(session: Session) -> dict[str, int]:
    counts, by_name = session.observer.other_addresses(), Counter[str]()
    for address, name in symbols.names_at(counts).items():
        by_name[name] += counts[address]
    return dict(by_name.most_common()[:OTHER_SYMBOLS])  # giving it the count would import heapq


def _gaps(measured: Measured, counted: Counted) -> dict[str, str]:
    """Reasons for nulls that no way foresees."""
    gaps = {}
    if not measured["samples"]:
        gaps[SAMPLES] = "no sample found a busy CPU"
    if not counted.calls.share:
        gaps[WALKS] = "no walk was timed during the bursts"
    if not counted.events:
        gaps[EVENTS] = "the events of this run have not reached the log"
    elif counted.calls.share and any(
        r["hashed"] and r["matches"] is None for r in measured["rules"]
    ):
        gaps["matches"] = "a `never` file watch leaves no trace when it matches"
    if measured["volume"]["host_events_per_s"] is None:
        gaps["volume.host_events_per_s"] = "the kernel's count was not read from /proc/kcore"
    return gaps


class Summariser:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._geometry = facts.l1d_geometry() if session.observer.hz else None
        self._owners: Owners | None = None
        self._unread: str | None = None  # why a file with names was left unread
        self._v1: V1Cgroups | None = None
        if session.choice.way is Way.BPF and tasks.has_cgroup_v1():
            from auditlens.top import lineage

            self._v1 = lineage.V1Cgroups()

    def _may_read(self, path: str) -> bool:
        """The gate judges by audit's state at the start, and trouble may have begun since."""
        gate, backlog, planned = self._session.gate, self._session.backlog, work.reading(path)
        refusal = gate.refusal(planned)
        if (backlog.stalled or backlog.lost) and gate.footprint(planned).records:
            refusal = "the backlog is in trouble, and a rule would log that"
        if refusal:
            self._unread = f"{path} was not opened: {refusal}"
        return not refusal

    def _owner(self, path: str) -> Owner:
        """A host with no containers is spared the import, which a rule may log."""
        owner = owner_in(path)
        if not (owner["pod_uid"] or owner["container_id"]):
            return owner
        if not self._owners:
            from auditlens.host import owners

            self._owners = owners.Owners(self._may_read)
        return self._owners.owner_of(path)

    def _rows(self, scales: Scales) -> tuple[list[ProcessRow], list[CgroupRow]]:
        observer, v1 = self._session.observer, self._v1
        if v1:
            processes, cgroups = observer.processes.rows(scales, tasks.alive, v1.path, v1.place)
        else:
            processes, cgroups = observer.processes.rows(scales, tasks.alive, observer.cgroup_path)
        owners = {path: self._owner(path) for row in cgroups if (path := row["cgroup"])}
        for process in processes:
            process["owner"] = owners.get(process["cgroup"] or "")
        for cgroup in cgroups:
            cgroup["owner"] = owners.get(cgroup["cgroup"] or "")
        return processes, cgroups

    def _measured(self, counted: Counted, rows: int | None) -> Measured:
        session, observer = self._session, self._session.observer
        seconds = session.spent()[0]
        own_share = _own_events(session, counted)[1]
        samples = observer.samples.without_own(own_share)
        per_core = observer.hz * seconds

        def cores(count: int) -> float | None:
            return round(count / per_core, 4) if per_core else None

        scales = Scales(
            samples, observer.hz, counted.events, counted.records, observer.auditd_pid, own_share
        )
        processes, cgroups = self._rows(scales)
        asleep_s = sum(r["asleep_s"] or 0 for r in cgroups) if counted.records.watched_s else None
        # Naming the other symbols takes a second, which a stalled host's user should not wait for.
        others = {} if rows or session.backlog.stalled else _other_symbols(session)
        return {
            "duration_s": round(seconds, 3),
            "clock": session.clock,
            "scope": str(session.options.scope),
            "way": session.choice.as_json(),
            "samples": samples.busy,
            "busy_cores": cores(samples.busy),
            "audit_cpu_percent": samples.percent(samples.audit),
            "audit_cpu_ci95": interval(samples.audit, samples.busy) if samples.busy else None,
            "audit_cores": cores(samples.audit),
            "parts": samples.shares({name: samples.by_part[name] for name in TITLES}, per_core),
            "other_symbols": samples.shares(others, per_core),
            "exit_list_length": sum(rule.on_exit_list for rule in observer.rules),
            "syscalls": observer.calls.rows(counted.calls),
            "rules": observer.ledger.rows(samples, counted.calls, counted.events, rows),
            "unattributed_events": observer.ledger.unattributed.events,
            "processes": processes,
            "cgroups": cgroups,
            "volume": _volume(session, counted),
            "backlog": session.backlog.summary(
                asleep_s,
                session.options.scope == Scope(),
                cores(samples.daemon_anywhere),
                thorough=session.finished,
            ),
            "overhead": _overhead(session, counted),
            "dropped": observer.dropped(),
            "not_measured": {},
        }

    def profile(self, rows: int | None = None) -> Profile:
        """With `rows`, a cheap one for the live view: so many rules, and no other symbols."""
        observer = self._session.observer
        counted = observer.counted(self._session.spent()[0], self._session.backlog.events)
        measured = self._measured(counted, rows)
        measured["not_measured"] = {**_gaps(measured, counted), **observer.not_measured}
        if self._unread:
            measured["not_measured"]["owner"] = self._unread
        skew = None
        if observer.addresses is not None and self._geometry:
            skew = analyse_layout(
                observer.addresses,
                self._geometry,
                observer.struct_offsets,
                masks=[rule.mask for rule in observer.rules if rule.on_exit_list],
                competitors=observer.competitors,
                release=platform.release(),
            )
        return judge(measured, observer.rules, skew, platform.machine())
