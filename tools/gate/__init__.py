"""The gate that every command passes before it loads BPF or makes many syscalls.

It reads audit's status and rules, and says what the host has room for. The reasoning is in
`auditlens.analysis.gate`, and what each command does is listed in `work`.
"""

from __future__ import annotations

import errno
import os
import platform
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate import decision
from auditlens.analysis.gate.decision import AuditState, Choice, Way, Wish
from auditlens.analysis.gate.footprint import Calls, Footprint, Work, footprint_of
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.schema import MachineInfo
from auditlens.gate import work
from auditlens.host import facts, identity, limits, netlink, tasks

READINGS, READING_GAP = 3, 0.12  # a flood can leave the queue empty at any one moment
UNLOAD_WAIT, UNLOAD_GAP = 3.0, 0.1
OVERRIDE = "--allow-bpf loads it anyway; `auditlens top` and `record` work without BPF"


def _first_state() -> AuditState:
    status = netlink.read_status()
    return AuditState([status], tasks.daemon_state(status["pid"]), facts.booted_with_audit())


def _watched(state: AuditState) -> AuditState:
    """More readings, until one shows trouble: in a stall, each request adds a sleeping task."""
    while len(state.readings) < READINGS and state.status["enabled"] and not state.in_trouble:
        time.sleep(READING_GAP)
        state = AuditState(
            [*state.readings, netlink.read_status()], state.daemon, state.holds_records
        )
    return state


class Gate:
    """One look at the host. A process that measures again and again takes a new one each time."""

    def __init__(self, wish: Wish = Wish.AUTO) -> None:
        identity.take_own_name()
        limits.allow_descriptors()
        self.wish = wish
        self.state: AuditState | None = None
        self.rules: list[Rule] = []
        self.error: OSError | None = None  # why there is no state
        self._granted = 0  # records, of the work that has been let through
        self._caller = identity.own_credentials()
        self._caller["exe"] = os.path.realpath(sys.executable)
        try:
            first = _first_state()
            self.rules = netlink.read_rules()
            self.state = _watched(first)
        except OSError as error:
            self.error = error

    def follow(self, state: AuditState, rules: list[Rule]) -> None:
        """Judge from here on by what a process that follows audit has read, and start afresh."""
        self.state, self.rules, self._granted = state, rules, 0

    @property
    def blind(self) -> bool:
        """Audit is there, and did not answer."""
        return self.error is not None and self.error.errno != errno.EPROTONOSUPPORT

    @property
    def _logging(self) -> AuditState | None:
        return self.state if self.state and self.state.status["enabled"] else None

    @property
    def rules_in_force(self) -> list[Rule]:
        return self.rules if self._logging else []

    def footprint(self, planned: Work) -> Footprint:
        if not self._logging:
            return Footprint()
        return footprint_of(planned, self.rules, self._caller, platform.machine())

    @property
    def logs_our_calls(self) -> bool:
        """Does some rule log the plain calls that reading /proc and waiting take?"""
        plain = Work((Calls("pread64", 1), Calls("clock_nanosleep", 1), Calls("ioctl", 1)))
        return bool(self.footprint(plain + work.reading("/proc/self/stat")).records)

    def choose(self, without_bpf: Work, with_bpf: Work | None = None) -> Choice:
        """The way for a command that loads BPF if it may.

        With BPF it does `without_bpf` too, unless `with_bpf` says what it does instead.
        """
        if not self._logging:
            if self.blind and self.wish is not Wish.ALLOW_BPF:
                return Choice(Way.STATUS_ONLY, f"audit does not answer: {self.error}", 0)
            way = Way.NO_BPF if self.wish is Wish.NO_BPF else Way.BPF
            return Choice(way, "audit is off, so nothing is logged", 0)
        with_bpf = (with_bpf or without_bpf) + work.bpf()
        choice = decision.choose(
            self._logging,
            self.footprint(with_bpf),
            self.footprint(without_bpf),
            self.wish,
            platform.machine(),
        )
        self._granted = choice.records
        return choice

    def choose_for_latency(self, without_bpf: Work) -> Choice:
        """As `choose`, for a command that would miss its main figure without BPF."""
        choice, state = self.choose(without_bpf), self._logging
        if choice.way is Way.BPF or self.wish is Wish.NO_BPF or not state:
            return choice
        records = self.footprint(without_bpf + work.bpf()).records
        if state.loss_is_harmless and records <= decision.MANY_RECORDS:
            return Choice(Way.BPF, "no audit daemon runs, so a lost record harms nobody", records)
        return choice

    def fall_back(self, without_bpf: Work, why: str) -> Choice:
        """The way to take when BPF was allowed, and did not work."""
        if not self._logging:
            return Choice(Way.NO_BPF, why, 0)
        footprint = self.footprint(without_bpf)
        return decision.choose_without_bpf(self._logging, footprint, why, platform.machine())

    def require_bpf(self, planned: Work) -> str | None:
        """For a command that has no other way. It raises, or returns a warning, or neither."""
        footprint = self.footprint(planned)
        state = self._logging
        if state and (hazard := decision.bpf_hazard(state, footprint)):
            if self.wish is Wish.ALLOW_BPF:
                return f"--allow-bpf was given, although {hazard}"
            if state.loss_is_harmless:
                return hazard
            raise AuditlensError(f"this needs BPF, which is not safe here: {hazard}", OVERRIDE)
        if footprint.records > decision.MANY_RECORDS:
            through = decision.through(footprint, platform.machine())
            return f"this writes up to {footprint.records:,} audit records{through}"
        return None

    def refusal(self, planned: Work) -> str | None:
        """Why some more work, which loads no BPF, must be left undone. None lets it through."""
        footprint = self.footprint(planned)
        if not self._logging or not footprint.records:
            return None
        if lack := decision.lack_of_room(self._logging, self._granted + footprint.records):
            through = decision.through(footprint, platform.machine())
            return f"{lack}, and this would write up to {footprint.records:,} records{through}"
        self._granted += footprint.records
        return None

    def bpf_hazard(self, planned: Work) -> str | None:
        """For a command that goes on without the work, if loading BPF could lose a record."""
        state = self._logging
        return decision.bpf_hazard(state, self.footprint(planned)) if state else None

    def refusal_of_changes(self, changes: int) -> str | None:
        """Why the rules must not be changed so many times. None lets it through."""
        return decision.change_hazard(self._logging, changes) if self._logging else None

    def suppose(self, settings: Mapping[str, str]) -> None:
        """Judge from here on as if a rule file had made these settings, such as {"-f": "2"}."""
        if self.state:
            made = decision.status_after(settings)
            readings = [{**reading, **made} for reading in self.state.readings]
            self.state = AuditState(readings, self.state.daemon, self.state.holds_records)

    def danger_of_flood(self) -> str | None:
        """Why a flood that the user asks for would panic this host."""
        if self._logging and self._logging.panics:
            return decision.lack_of_room(self._logging, sys.maxsize)
        return None

    def machine(self) -> MachineInfo:
        """Finding the hypervisor launches a program, which many rule sets log."""
        return facts.machine(may_launch=not self.refusal(work.loop()))

    def _has_room_to_unload(self) -> bool:
        if self.state and tasks.daemon_state(self.state.status["pid"]) == "stopped":
            return True  # waiting will not help, and asking would add a sleeping task
        status = netlink.read_status()
        room = status["backlog_limit"] - status["backlog"]
        return not status["backlog_limit"] or room >= decision.SMALLEST_BACKLOG

    @contextmanager
    def unloading_afterwards(self) -> Iterator[None]:
        """Enter this after loading programs. A flood may have begun by the time they unload."""
        try:
            yield
        finally:
            deadline = time.monotonic() + UNLOAD_WAIT
            with suppress(OSError):
                while not self._has_room_to_unload() and time.monotonic() < deadline:
                    time.sleep(UNLOAD_GAP)
