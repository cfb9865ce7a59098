"""What the maps have delivered so far."""

from __future__ import annotations

from collections import Counter

from auditlens.analysis import syscalls
from auditlens.analysis.profile.ledger import RuleLedger
from auditlens.analysis.profile.parts import Samples
from auditlens.analysis.profile.processes import ProcessLedger
from auditlens.analysis.profile.schema import SyscallRow
from auditlens.analysis.rules.calls import Call
from auditlens.top.maps import Kind, TopMaps

CALLS_KEPT = 2048  # a program can make up syscall numbers
ANY_OTHER = Call(0x7FFF, False)


class Totals:
    def __init__(self, machine: str) -> None:
        self.machine = machine
        self.samples, self.rules, self.processes = Samples(), RuleLedger(machine), ProcessLedger()
        self._calls, self._timed, self._sum_ns = (Counter[Call]() for _ in range(3))

    def take(self, maps: TopMaps, rules_known: bool) -> None:
        """Walks of a list that was changing count for their syscalls, and for no rule."""
        maps.next_epoch()
        for tally in maps.take_tallies():
            call = (
                tally.call
                if len(self._calls) < CALLS_KEPT or tally.call in self._calls
                else ANY_OTHER
            )
            if tally.kind == Kind.SAMPLE:
                self.samples.add(tally.detail, tally.hits)
            elif tally.kind == Kind.EVENT:
                self.rules.events[tally.detail] += tally.hits
            elif tally.kind == Kind.WALK:
                self._calls[call] += tally.hits
                self._timed[call] += tally.timed
                self._sum_ns[call] += tally.sum_ns
            if rules_known and tally.kind in (Kind.WALK, Kind.BUCKET):
                counts = self.rules.walks if tally.kind == Kind.WALK else self.rules.searches
                counts[call, tally.detail] += tally.hits
        for process, usage in maps.take_processes():
            self.processes.add(process, usage)

    def syscall_rows(self, seconds: float, probe_ns: float) -> list[SyscallRow]:
        return [
            {
                "name": syscalls.name_of(call.number, call.abi(self.machine))
                + " (32-bit)" * call.compat,
                "number": call.number,
                "compat": call.compat,
                "calls": count,
                "per_s": round(count / seconds, 1),
                "walk_ns": round(max(self._sum_ns[call] / self._timed[call] - probe_ns, 0), 1)
                if self._timed[call]
                else None,
            }
            for call, count in self._calls.most_common()
            if seconds
        ]
