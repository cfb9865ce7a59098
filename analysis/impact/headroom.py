"""Whether the backlog, the rate limit and the failure mode can take a predicted peak."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from auditlens.analysis.gate.decision import PANIC, SMALL_BACKLOG
from auditlens.analysis.impact.schema import Headroom, Outlook
from auditlens.analysis.terms import DaemonState

BUSY_DAEMON_CORES = 0.5  # auditd reads with one thread, and the model may be out by this much


class Demand(NamedTuple):
    peak: float  # records a second, in the busiest stretch
    most: float  # and at the top of the interval
    cores: float | None  # that the daemons need for the peak
    most_cores: float | None


def _loss(status: Mapping[str, int], why: str) -> tuple[Outlook, str]:
    if status.get("failure") == PANIC:
        return "panics", f"{why}, and under -f 2 the first lost record halts this host."
    return "loses", f"{why}, so records would be lost."


def _overflow(status: Mapping[str, int], why: str) -> tuple[Outlook, str]:
    if not status.get("backlog_limit"):
        return "sleeps", f"{why}, and with no limit the backlog would grow until memory runs out."
    if status.get("backlog_wait_time") == 0:
        return _loss(status, f"{why}, no task waits for the backlog (backlog_wait_time is 0)")
    then = ""
    if status.get("failure") == PANIC:
        then = (
            " Under -f 2, one record that cannot wait, such as a BPF load's, then halts this host."
        )
    return "sleeps", f"{why}, so syscalls would sleep on a full backlog.{then}"


def _judge(status: Mapping[str, int], daemon: DaemonState, demand: Demand) -> tuple[Outlook, str]:
    peak, most, cores, most_cores = demand
    limit, rate_limit = status.get("backlog_limit", 0), status.get("rate_limit", 0)
    at_peak = f"At the peak, {peak:,.0f} records a second"
    if peak and daemon != "running":
        return _loss(status, f"auditd is {daemon}")
    if 0 < rate_limit < peak:
        return _loss(status, f"{at_peak} would exceed the rate limit of {rate_limit:,}")
    if cores is not None and cores >= 1:
        return _overflow(status, f"{at_peak} would need {cores:.1f} cores of auditd, which has one")
    if 0 < limit < SMALL_BACKLOG and peak > 10 * limit:
        return _overflow(status, f"{at_peak} would fill a backlog of {limit:,} in any short pause")
    if most and (daemon != "running" or 0 < rate_limit < most):
        return "unknown", "Any more records than the sample shows could be lost."
    if most and (most_cores is None or most_cores >= BUSY_DAEMON_CORES):
        return (
            "unknown",
            f"Up to {max(peak, most):,.0f} records a second may be too many for auditd.",
        )
    if not (peak and limit):
        return "keeps-up", "auditd would keep up with what was sampled."
    risk = (
        ", and under -f 2 a record lost then halts the host"
        if status.get("failure") == PANIC
        else ""
    )
    return (
        "keeps-up",
        f"{at_peak} are within what auditd can write, if its disk and plugins keep up. A pause of"
        f" {limit / peak:,.1f} s would fill the backlog of {limit:,}{risk}.",
    )


def headroom(status: Mapping[str, int], daemon: DaemonState, demand: Demand) -> Headroom:
    outlook, sentence = _judge(status, daemon, demand)
    peak, _, cores, _ = demand
    return {
        "outlook": outlook,
        "sentence": sentence,
        "peak_records_per_s": round(peak, 1),
        "daemon_cores_at_peak": None if cores is None else round(cores, 3),
        "backlog_limit": status.get("backlog_limit", 0),
        "rate_limit": status.get("rate_limit", 0),
        "failure_mode": status.get("failure", 1),
    }
