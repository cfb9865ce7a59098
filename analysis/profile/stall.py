"""The `backlog` verdict. It needs only audit's status and /proc, so it can be given first."""

from __future__ import annotations

from typing import NamedTuple

from auditlens.analysis.profile_schema import Backlog, Listener
from auditlens.analysis.terms import TopVerdict

ASLEEP_TASKS = 0.05  # tasks asleep on the backlog, on average
BUSY_DAEMON = 0.25  # cores for each sleeping task, up to one: auditd works, and cannot keep up


class Judgement(NamedTuple):
    verdict: TopVerdict
    summary: str
    evidence: list[str]
    next_step: str


def sleepers(backlog: Backlog, seconds: float) -> float:
    return max((backlog["asleep_s"] or 0) / seconds, len(backlog["asleep_now"]))


def after_reboot(backlog: Backlog) -> str:
    """To follow any advice that changes the rules or the settings."""
    if backlog["locked"]:
        return " Audit is locked (-e 2), so a change takes effect at the next boot."
    return ""


def slow_consumer(backlog: Backlog) -> tuple[str, str]:
    """Why a daemon that runs does not keep up, and what to do."""
    consumer = backlog["consumer"]
    if consumer and consumer["kind"] == "disk":
        where = f" (in {consumer['detail']})" if consumer["detail"] else ""
        return (
            f"auditd waits for its disk{where}",
            "Check the file system that holds audit.log, and `flush` in auditd.conf.",
        )
    if consumer and consumer["kind"] == "plugin":
        named = f"its plugin {consumer['detail']}" if consumer["detail"] else "a plugin"
        return (
            f"auditd waits for {named}",
            "Find why that plugin does not read, or turn it off in /etc/audit/plugins.d.",
        )
    if consumer and not consumer["detail"]:
        return (
            "auditd runs, and cannot keep up",
            "Log less, or give auditd more CPU time. Raising -b only absorbs bursts."
            + after_reboot(backlog),
        )
    return (
        "auditd does not keep up",
        "Find what auditd waits for: its disk, or a plugin. Raising -b only absorbs bursts.",
    )


def _cause(backlog: Backlog) -> tuple[str, str]:
    if backlog["auditd"] == "stopped":
        return "auditd is stopped", f"Resume auditd: `kill -CONT {backlog['auditd_pid']}`."
    if backlog["stall"] == "stopped":
        return "auditd was stopped for a while", "Find what sends auditd SIGSTOP, or traces it."
    if backlog["auditd"] == "absent":
        return "auditd is absent", "Start auditd."
    was_full = 0 < backlog["limit"] <= backlog["peak"] or sleepers(backlog, 1) > 0
    if backlog["lost"] and backlog["rate_limit"] and not was_full:
        return (
            f"they come faster than the rate limit of {backlog['rate_limit']:,} a second",
            "Log less, or raise the limit; `-r 0` removes it." + after_reboot(backlog),
        )
    cause, step = slow_consumer(backlog)
    if backlog["lost"] and backlog["wait_time"] == 0:
        cause += ", and with backlog_wait_time 0 nothing waits for it"
    return cause, step


def lagging(listener: Listener) -> str:
    return (
        f"{listener['process'] or 'A process'} gets a multicast copy of every record and lags"
        f" behind: it missed {listener['dropped']:,}, and has {listener['queued_bytes']:,} bytes"
        " waiting. The kernel does not wait for it."
    )


def _keeps_working(backlog: Backlog, asleep: float) -> bool:
    """A daemon that is busy with the records has too many of them, which is a flood."""
    busy = (backlog["daemon_cores"] or 0) >= BUSY_DAEMON * min(asleep, 1)
    return busy and backlog["auditd"] == "running"


def judge_backlog(backlog: Backlog, seconds: float) -> Judgement | None:
    asleep = sleepers(backlog, seconds)
    waiting = asleep >= ASLEEP_TASKS
    held_up = waiting and not _keeps_working(backlog, asleep)
    if not (backlog["lost"] or backlog["stall"] or held_up):
        return None
    if waiting and backlog["lost"]:
        effect = "Syscalls sleep on a full audit backlog and records are lost"
    elif waiting:
        effect = "Syscalls sleep on a full audit backlog"
    elif backlog["lost"]:
        effect = "Audit records are lost"
    else:
        effect = "Nothing drains the audit backlog"
    cause, step = _cause(backlog)
    evidence = [
        f"The backlog held up to {backlog['peak']:,} records, and its limit is"
        f" {backlog['limit']:,}. {backlog['lost']:,} were lost meanwhile, and"
        f" {backlog['lost_since_boot']:,} since boot."
    ]
    if backlog["asleep_s"]:
        evidence.append(f"Tasks slept {backlog['asleep_s']:,.1f} s in {seconds:,.1f} s.")
    if backlog["asleep_now"]:
        evidence.append(f"Asleep now: {', '.join(backlog['asleep_now'][:5])}.")
    return Judgement("backlog", f"{effect}, because {cause}.", evidence, step)
