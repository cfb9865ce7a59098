"""A session's counts, as a profile."""

from __future__ import annotations

import os
import platform
from collections import Counter

from auditlens.analysis.profile.parts import TITLES, interval
from auditlens.analysis.profile.schema import Measured, Overhead, Profile
from auditlens.analysis.profile.verdict import judge
from auditlens.analysis.skew import analyse_layout
from auditlens.host import facts, symbols, tasks
from auditlens.top.scope import Scope
from auditlens.top.session import Session

INTERRUPT_NS = 2000  # assumed: a program cannot time the interrupt that runs it
OTHER_SYMBOLS = 10


def _watched(session: Session, name: str) -> float:
    return session.bursts[name].watched_s if name in session.bursts else 0.0


def _overhead(session: Session) -> Overhead:
    """On the CPU that loses most. This process runs wherever there is room."""
    seconds, cpu_s = session.spent()
    sampler = zip(session.maps.meter("sampler_ns"), session.maps.meter("samples"))
    sampler_s = max(ns + INTERRUPT_NS * samples for ns, samples in sampler) / 1e9
    probes_s = sum(bursts.spent_s for bursts in session.bursts.values())
    shares = [
        round(100 * s / seconds, 2)
        for s in (sampler_s, probes_s, cpu_s / len(os.sched_getaffinity(0)))
    ]
    return {
        "budget_percent": session.options.budget,
        "percent": round(sum(shares), 2),
        "sampler_percent": shares[0],
        "probes_percent": shares[1],
        "process_percent": shares[2],
        "startup_cpu_s": round(session.startup_cpu_s, 2),
        "sample_hz": session.hz,
        "probes": str(session.programs.target) if session.programs.target else None,
        "walks_watched_s": round(_watched(session, "walks"), 4),
        "records_watched_s": round(_watched(session, "records"), 4),
    }


def _other_symbols(session: Session) -> dict[str, int]:
    counts, by_name = session.maps.other_addresses(), Counter[str]()
    for address, name in symbols.names_at(counts).items():
        by_name[name] += counts[address]
    return dict(by_name.most_common(OTHER_SYMBOLS))


def _gaps(measured: Measured) -> dict[str, str]:
    gaps = {}
    if not measured["samples"]:
        gaps["audit_cpu_percent"] = "no sample found a busy CPU"
    if any(row["hashed"] and row["matches"] is None for row in measured["rules"]):
        gaps["matches"] = "a `never` file watch leaves no trace when it matches"
    return gaps


class Summariser:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._cgroup_names = tasks.CgroupNames()
        self._geometry = facts.l1d_geometry()

    def profile(self, rows: int | None = None) -> Profile:
        """With `rows`, a cheap one for the live view: so many rules, and no other symbols."""
        session, totals = self._session, self._session.totals
        samples, found, seconds = totals.samples, session.identities, session.spent()[0]
        per_core, records_s = session.hz * seconds, _watched(session, "records")
        processes, cgroups = totals.processes.rows(
            samples, seconds, records_s, tasks.alive, self._cgroup_names
        )
        asleep_s = sum(row["asleep_s"] or 0 for row in cgroups) if records_s else None
        measured: Measured = {
            "duration_s": round(seconds, 3),
            "clock": facts.machine()["clock"],
            "scope": str(session.options.scope),
            "samples": samples.busy,
            "busy_cores": round(samples.busy / per_core, 4),
            "audit_cpu_percent": samples.percent(samples.audit),
            "audit_cpu_ci95": interval(samples.audit, samples.busy) if samples.busy else None,
            "audit_cores": round(samples.audit / per_core, 4),
            "parts": samples.shares({name: samples.by_part[name] for name in TITLES}, per_core),
            "other_symbols": [] if rows else samples.shares(_other_symbols(session), per_core),
            "exit_list_length": len(found.addresses) if found else None,
            "syscalls": totals.syscall_rows(
                _watched(session, "walks"), session.programs.prices.timed_ns
            ),
            "rules": totals.rules.rows(samples, session.rules_watched_s, records_s, rows),
            "unattributed_events": totals.rules.unattributed + sum(totals.rules.events.values()),
            "processes": processes,
            "cgroups": cgroups,
            "backlog": session.backlog.summary(
                asleep_s, session.options.scope == Scope(), samples.daemon_anywhere / per_core
            ),
            "overhead": _overhead(session),
            "dropped": {
                name: sum(session.maps.meter(f"{name}_dropped"))
                for name in ("tallies", "processes", "symbols")
            },
            "not_measured": dict(session.not_measured),
        }
        measured["not_measured"].update(_gaps(measured))
        skew = (
            analyse_layout(found.addresses, self._geometry, session.reader.layout)
            if found and self._geometry
            else None
        )
        return judge(measured, found.rules if found else [], skew, platform.machine())
