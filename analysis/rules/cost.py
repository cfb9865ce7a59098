"""What a list of rules costs each syscall. The counts are exact; the instructions are modelled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from auditlens.analysis import syscalls
from auditlens.analysis.rules import price
from auditlens.analysis.rules.calls import WRITES, Call, named
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.match import matches
from auditlens.analysis.rules.model import UNSET, Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.skew import guarded_calls

USUAL = ("getpid", "read", "write", "futex", "mmap", "ioctl", "newfstatat", "openat", "execve")
Rates = Mapping[Call, float]  # calls per second


@dataclass(frozen=True)
class CallCost:
    name: str
    number: int
    compat: bool
    walked: int  # entries passed, if no rule with a condition matches
    evaluated: int  # of those, the ones whose fields are tested
    instructions: int
    per_s: float | None


def hides_every_task(rules: Sequence[Rule]) -> bool:
    first = next((rule for rule in rules if rule.list == "task"), None)
    return bool(first and first.action == "never" and matches(first, {}))


class ListCost:
    def __init__(self, rules: Sequence[Rule], machine: str, rates: Rates | None = None) -> None:
        self.machine, self.rates = machine, rates or {}
        self.exit_list = [rule for rule in rules if rule.on_exit_list]
        self.file_watches = sum(rule.hashed for rule in rules)
        self.hidden = hides_every_task(rules)
        self.guarded = guarded_calls(format_rule(rule, machine) for rule in self.exit_list)

    def of(self, call: Call, short_write_by_a_daemon: bool = True) -> CallCost:
        """A fast guard covers only some writes. The default is the kind that it tests last."""
        # Most calls name nothing that is watched.
        event = Event(arch=syscalls.ABI_CODES[call.abi(self.machine)], file=None)
        is_write = short_write_by_a_daemon and call.bit & named(WRITES, self.machine)
        for_guards = event | Event(exit=1, success=1, auid=UNSET) if is_write else event
        walked = evaluated = instructions = 0
        for rule in () if self.hidden else self.exit_list:
            walked += 1
            instructions += price.STEP
            if rule.covers(call.number):
                evaluated += 1
                seen = for_guards if rule.action == "never" else event
                instructions += price.evaluation_price(rule, seen)
                if matches(rule, seen):
                    break
        return CallCost(
            call.name(self.machine), *call, walked, evaluated, instructions, self.rates.get(call)
        )

    def fits(self, capacity: int) -> bool:
        return len(self.exit_list) <= capacity

    def named(self, name: str) -> CallCost:
        return self.of(Call(syscalls.numbers(self.machine)[name], False))

    def rows(self, every: bool = False) -> list[CallCost]:
        """The profile's calls, costliest first, or else some usual ones, or every native call."""
        if self.rates and not every:
            return sorted(
                map(self.of, self.rates), key=lambda row: -row.instructions * (row.per_s or 0)
            )
        table = syscalls.numbers(self.machine)
        return [
            self.named(name) for name in (sorted(table, key=table.__getitem__) if every else USUAL)
        ]

    def mean_instructions(self) -> float | None:
        """Per syscall of the profile."""
        total = sum(self.rates.values())
        return (
            sum(self.of(call).instructions * n for call, n in self.rates.items()) / total
            if total
            else None
        )

    def as_json(self, every: bool = True) -> dict[str, Any]:
        return {
            "exit_list_length": len(self.exit_list),
            "file_watches": self.file_watches,
            "guarded_syscalls": self.guarded,
            "source": "modelled",
            "mean_instructions": self.mean_instructions(),
            "not_measured": {} if self.rates else {"mean_instructions": "no profile was given"},
            "syscalls": [vars(row) for row in self.rows(every)],
        }
