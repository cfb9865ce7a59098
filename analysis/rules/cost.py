"""What a list of rules costs each syscall. The counts are exact; the instructions are modelled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from auditlens.analysis import syscalls
from auditlens.analysis.rules import price
from auditlens.analysis.rules.calls import NAME_A_FILE, WRITES, Call, named, reach
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.match import matches
from auditlens.analysis.rules.model import UNSET, Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.skew import guarded_calls

USUAL = ("getpid", "read", "write", "futex", "mmap", "ioctl", "newfstatat", "openat", "execve")
_MEANS = ("mean_instructions", "mean_logging_instructions")
Logged = Literal["always", "sometimes", "never"]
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
    logged: Logged = "never"
    logging_instructions: int = 0  # for each call that is logged, with the daemons' part

    @property
    def certain_instructions(self) -> int:
        return self.instructions + (self.logging_instructions if self.logged == "always" else 0)


def hides_every_task(rules: Sequence[Rule]) -> bool:
    first = next((rule for rule in rules if rule.list == "task"), None)
    return bool(first and first.action == "never" and matches(first, {}))


class ListCost:
    def __init__(self, rules: Sequence[Rule], machine: str, rates: Rates | None = None) -> None:
        self.machine, self.rates = machine, rates or {}
        self.exit_list = [rule for rule in rules if rule.on_exit_list]
        self._deciding = [rule for rule in rules if rule.list == "task"] + self.exit_list
        self.file_watches = sum(rule.hashed for rule in rules)
        self.hidden = hides_every_task(rules)
        self.guarded = guarded_calls(format_rule(rule, machine) for rule in self.exit_list)

    def prices(self, call: Call, short_write_by_a_daemon: bool = True) -> list[tuple[Rule, int]]:
        """The entries that the call passes, with the instructions that it spends on each.

        A fast guard covers only some writes. The default is the kind that it tests last.
        """
        # Most calls name nothing that is watched.
        event = Event(arch=syscalls.ABI_CODES[call.abi(self.machine)], file=None)
        is_write = short_write_by_a_daemon and call.bit & named(WRITES, self.machine)
        for_guards = event | Event(exit=1, success=1, auid=UNSET) if is_write else event
        passed = []
        for rule in () if self.hidden else self.exit_list:
            if not rule.covers(call.number):
                passed.append((rule, price.STEP))
                continue
            seen = for_guards if rule.action == "never" else event
            passed.append((rule, price.STEP + price.evaluation_price(rule, seen)))
            if matches(rule, seen):
                break
        return passed

    def logged(self, call: Call) -> Logged:
        """Whether the call's own rules log it. Watches are left out, as most calls miss them."""
        event = Event(arch=syscalls.ABI_CODES[call.abi(self.machine)], file=None)
        found: Logged = "never"
        spared = False
        for rule in () if self.hidden else self._deciding:
            if rule.list == "exit" and not reach(rule, self.machine) & call.bit:
                continue
            result = matches(rule, event)
            if result and rule.action == "always":
                return "sometimes" if spared else "always"
            if result:
                break
            if result is None and rule.action == "always":
                found = "sometimes"
            elif result is None:
                spared = True
        return found

    def of(self, call: Call, short_write_by_a_daemon: bool = True) -> CallCost:
        passed = self.prices(call, short_write_by_a_daemon)
        logged = self.logged(call)
        event = price.event_price(bool(call.bit & named(NAME_A_FILE, self.machine)))
        return CallCost(
            call.name(self.machine),
            *call,
            walked=len(passed),
            evaluated=sum(rule.covers(call.number) for rule, _ in passed),
            instructions=sum(instructions for _, instructions in passed),
            per_s=self.rates.get(call),
            logged=logged,
            logging_instructions=0 if logged == "never" else event,
        )

    def fits(self, capacity: int) -> bool:
        return len(self.exit_list) <= capacity

    def named(self, name: str) -> CallCost:
        return self.of(Call(syscalls.numbers(self.machine)[name], False))

    def rows(self, every: bool = False) -> list[CallCost]:
        """The profile's calls, costliest first, or else some usual ones, or every native call."""
        if self.rates and not every:
            rows = map(self.of, self.rates)
            return sorted(rows, key=lambda row: -row.certain_instructions * (row.per_s or 0))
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

    def always_logged(self) -> list[CallCost]:
        """Of the profile's calls, or else of the native ones."""
        return [row for row in self.rows(every=not self.rates) if row.logged == "always"]

    def mean_logging_instructions(self) -> float | None:
        """Per syscall of the profile, for those that are sure to be logged."""
        if not (total := sum(self.rates.values())):
            return None
        return (
            sum(row.logging_instructions * (row.per_s or 0) for row in self.always_logged()) / total
        )

    def as_json(self, every: bool = True) -> dict[str, Any]:
        return {
            "exit_list_length": len(self.exit_list),
            "file_watches": self.file_watches,
            "guarded_syscalls": self.guarded,
            "source": "modelled",
            "mean_instructions": self.mean_instructions(),
            "mean_logging_instructions": self.mean_logging_instructions(),
            "not_measured": {} if self.rates else dict.fromkeys(_MEANS, "no profile was given"),
            "syscalls": [vars(row) for row in self.rows(every)],
        }
