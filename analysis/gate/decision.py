"""Which way of measuring a host can take, given its audit status and our footprint.

The kernel loses a record in four ways, and under `-f 2` it panics on each of them:

- the backlog is over its limit, and the record cannot wait, as a BPF record never can;
- the rate limit is reached;
- the daemon does not read, so the retry queue overflows;
- there is no daemon, so the hold queue overflows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from auditlens.analysis.gate.footprint import RECORDS_PER_CHANGE, Footprint
from auditlens.analysis.profile_schema import WayTaken
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.terms import DaemonState

PANIC = 2  # the failure mode
LOCKED = 2  # the value of `enabled`
WAITED = "backlog_wait_time_actual"  # Linux 5.9 and later
SMALLEST_BACKLOG = 48  # unloading our programs writes nearly this many records at once
SMALL_BACKLOG = 1024  # a burst can fill and drain this between two readings of the status
MANY_RECORDS = 5000  # more than this is a flood of our own making, even if none is lost
_STATUS_OF_OPTION = {
    "-e": "enabled",
    "-f": "failure",
    "-r": "rate_limit",
    "-b": "backlog_limit",
    "--backlog_wait_time": "backlog_wait_time",
}


class Way(str, Enum):
    BPF = "bpf"
    NO_BPF = "no-bpf"  # timer samples, /proc/kcore and the daemon's log
    STATUS_ONLY = "status-only"  # audit's status and /proc, in as few syscalls as possible


class Wish(Enum):
    AUTO = "auto"
    ALLOW_BPF = "--allow-bpf"
    NO_BPF = "--no-bpf"


@dataclass(frozen=True)
class Choice:
    way: Way
    reason: str
    records: int  # that this way is expected to cause, at most

    def as_json(self) -> WayTaken:
        return {"name": self.way.value, "reason": self.reason, "own_records": self.records}


@dataclass(frozen=True)
class AuditState:
    """Several readings of `auditctl -s`, a moment apart, and what /proc adds to them."""

    readings: Sequence[Mapping[str, int]]
    daemon: DaemonState
    holds_records: bool  # with no daemon; the kernel does so if it booted with audit=1

    @property
    def status(self) -> Mapping[str, int]:
        return self.readings[-1]

    @property
    def panics(self) -> bool:
        return self.status["failure"] == PANIC

    @property
    def loss_is_harmless(self) -> bool:
        """No daemon would have received a lost record, and the kernel only logs the loss."""
        return self.daemon == "absent" and not self.panics

    @property
    def peak(self) -> int:
        return max(reading["backlog"] for reading in self.readings)

    def grew(self, name: str) -> bool:
        return self.status.get(name, 0) > self.readings[0].get(name, 0)

    @property
    def under_pressure(self) -> bool:
        """A queue that is a quarter full now can be over its limit a millisecond later."""
        limit = self.status["backlog_limit"]
        return self.grew(WAITED) or self.grew("lost") or 0 < limit < 4 * self.peak

    @property
    def in_trouble(self) -> bool:
        return self.daemon == "stopped" or self.under_pressure


def status_after(settings: Mapping[str, str]) -> dict[str, int]:
    """The values of audit's status that a rule file's settings, such as {"-f": "2"}, make."""
    return {
        name: int(settings[option])
        for option, name in _STATUS_OF_OPTION.items()
        if settings.get(option, "").isdecimal()
    }


def lack_of_room(state: AuditState, records: int) -> str | None:
    """Why some of so many records could be lost, though each of them may wait for the backlog."""
    status, limit = state.status, state.status["backlog_limit"]
    if not records:
        return None
    if state.daemon == "stopped":
        return "auditd is stopped, so nothing drains the backlog"
    if state.daemon == "absent" and limit and (state.holds_records or state.panics):
        return "no audit daemon runs, so records pile up in the kernel until they are lost"
    if state.grew("lost"):
        return "the kernel is losing records now"
    # What the rest of the host takes of the rate limit is unknown, so most of it is left alone.
    if 0 < status["rate_limit"] < 4 * records:
        return f"the rate limit (-r) is {status['rate_limit']:,} records a second"
    if limit and status.get("backlog_wait_time") == 0 and 2 * records > limit - state.peak:
        return f"the backlog holds {limit:,} records, and backlog_wait_time is 0"
    return None


def bpf_hazard(state: AuditState, footprint: Footprint) -> str | None:
    """Why loading BPF programs could lose a record, or None."""
    limit = state.status["backlog_limit"]
    if footprint.bpf_records and state.panics:
        # No reading of the backlog can make this safe: the unloads come later, even after kill -9.
        return (
            "the failure mode is 2 (-f 2), and the kernel panics if it has no room for the record"
            " that each BPF load and unload writes"
        )
    if lack := lack_of_room(state, footprint.records):
        return f"loading BPF would write up to {footprint.records:,} audit records, and {lack}"
    if footprint.bpf_records and limit:
        if state.under_pressure:
            return "the backlog is under pressure, and the records of BPF loads cannot wait for it"
        if limit < SMALL_BACKLOG and state.status.get(WAITED):
            return (
                f"the backlog of {limit:,} records has filled up before, and the records of BPF"
                " loads cannot wait for it"
            )
        if limit < max(SMALLEST_BACKLOG, 2 * footprint.call_records):
            return (
                f"the backlog holds {limit:,} records, too few for the {footprint.records:,} that"
                " loading BPF could write"
            )
    return None


def change_hazard(state: AuditState, changes: int) -> str | None:
    """Why so many changes to the rules could lose a record, or None.

    The loader waits for the backlog to drain as it goes, so only a rate limit counts them all.
    """
    status = state.status
    at_once = (changes if status["rate_limit"] else 1) * RECORDS_PER_CHANGE
    if lack := lack_of_room(state, at_once):
        return f"placing would change the rules up to {changes:,} times, and {lack}"
    if state.under_pressure:
        return "the backlog is under pressure, and each change to the rules adds to it"
    if state.panics and 0 < status["backlog_limit"] < SMALL_BACKLOG:
        return f"a backlog of {status['backlog_limit']:,} records is too small for -f 2"
    return None


def through(footprint: Footprint, machine: str) -> str:
    """The rule to blame for a footprint, to end a sentence with."""
    if footprint.rule and footprint.call_records > footprint.bpf_records:
        return f"; auditlens's own calls are logged by: {format_rule(footprint.rule, machine)}"
    return ""


def _why_bpf_is_safe(footprint: Footprint) -> str:
    if not footprint.records:
        return "loading BPF writes no audit record here"
    if not footprint.bpf_records:
        return "BPF records are excluded, and the backlog has room for the calls that rules log"
    return "the backlog has room for the records that loading BPF writes"


def choose(
    state: AuditState, with_bpf: Footprint, without: Footprint, wish: Wish, machine: str
) -> Choice:
    """The fullest way that loses no record and causes no flood."""
    obstacle = bpf_hazard(state, with_bpf)
    if not obstacle and with_bpf.records > max(MANY_RECORDS, 2 * without.records):
        obstacle = f"loading BPF would write up to {with_bpf.records:,} audit records"
    if obstacle and not (state.panics and with_bpf.bpf_records):
        obstacle += through(with_bpf, machine)
    if wish is Wish.ALLOW_BPF and obstacle:
        return Choice(Way.BPF, f"--allow-bpf was given, although {obstacle}", with_bpf.records)
    if wish is Wish.NO_BPF:
        obstacle = "--no-bpf was given"
    if not obstacle:
        return Choice(Way.BPF, _why_bpf_is_safe(with_bpf), with_bpf.records)
    return choose_without_bpf(state, without, obstacle, machine)


def choose_without_bpf(state: AuditState, without: Footprint, why: str, machine: str) -> Choice:
    if lack := lack_of_room(state, without.records):
        return Choice(Way.STATUS_ONLY, lack + through(without, machine), 0)
    return Choice(Way.NO_BPF, why, without.records)
