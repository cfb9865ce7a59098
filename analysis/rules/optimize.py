"""`rules optimize`: rewrite the rules, write them out, read that back, and verify it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules import calls
from auditlens.analysis.rules.cost import ListCost, Rates
from auditlens.analysis.rules.guard import FAST_GIVES_UP, guard
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.output import body_text, with_header
from auditlens.analysis.rules.rewrite import Slot, rewrite
from auditlens.analysis.rules.ruleset import RuleSet, parse_rules
from auditlens.analysis.rules.verdict import Verification
from auditlens.analysis.rules.verify import verify


@dataclass(frozen=True)
class Optimized:
    text: str
    slots: list[Slot]
    guard: Rule | None
    before: ListCost
    after: ListCost
    check: Verification

    @property
    def prediction(self) -> str:
        before, after = self.before, self.after
        changes = [
            f"{name} {before.named(name).instructions:,} -> {after.named(name).instructions:,}"
            for name in ("getpid", "read", "openat")
        ]
        if before.rates:
            old, new = round(before.mean_instructions() or 0), round(after.mean_instructions() or 0)
            changes.append(f"the profile's mean {old:,} -> {new:,}")
        return (
            f"The exit list goes from {len(before.exit_list):,} entries to "
            f"{len(after.exit_list):,}. Modelled instructions per walk: {', '.join(changes)}."
        )


def _respelled_directories(slots: list[Slot]) -> list[str]:
    """Those that were watched with -w, and are now named with -F dir."""
    directories = []
    for slot in slots:
        watched = slot.line.command.watched
        if watched and slot.fate in ("rewritten", "merged"):
            directories.append(watched)
    return list(dict.fromkeys(directories))


def _notes(rules: RuleSet, result: Optimized) -> list[str]:
    notes = [
        f"Written by `auditlens rules optimize` from {rules.name}. Comments give each changed "
        "rule's old text: a scanner that looks for that text as a rule will not find it.",
        f"Valid for Linux {calls.VALID_KERNELS} on {rules.host.machine}. A later kernel may "
        "add syscalls that the lists here lack; optimise the original again then.",
        *rules.host.assumptions,
    ]
    if directories := _respelled_directories(result.slots):
        notes.append(f"These must be directories when the rules load: {' '.join(directories)}")
    notes.append(result.prediction)
    if result.guard:
        notes.append(FAST_GIVES_UP)
    return notes


def optimize(rules: RuleSet, fast: bool = False, rates: Rates | None = None) -> Optimized:
    machine = rules.host.machine
    slots = rewrite(rules)
    leading_never = guard(rules, rates or {}) if fast else None
    body = body_text(rules, slots, leading_never)
    new = parse_rules(body, rules.host, "the output")
    check = verify(rules, new)
    if check.differences:
        found = check.differences[0]
        raise AuditlensError(
            f"the rewrite would change what {found.call.label(machine)} logs at "
            f"{found.old.place}, so nothing was written",
            "this is a fault in auditlens; please report it with the rule file",
        )
    result = Optimized(
        body,
        slots,
        leading_never if leading_never in new.rules else None,
        ListCost(rules.rules, machine, rates),
        ListCost(new.rules, machine, rates),
        check,
    )
    return replace(result, text=with_header(_notes(rules, result), body))
