"""The optimised rule file: the new rules, where each came from, and what they are valid for."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules import auditctl, calls
from auditlens.analysis.rules.cost import ListCost, Rates
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.rewrite import Slot, guard, rewrite
from auditlens.analysis.rules.ruleset import RuleSet, parse_rules
from auditlens.analysis.rules.spelling import spell
from auditlens.analysis.rules.verify import Verification, verify

FAST_GIVES_UP = (
    "The leading `never` rule covers busy syscalls that no rule can match. It gives up the "
    "SYSCALL record that goes with an event of the kernel's own, such as an AVC denial, in those "
    "calls. It also hides them from any rule that is added after it."
)
_HOT_SHARE = 0.001  # of a profile's calls


@dataclass(frozen=True)
class Optimized:
    text: str
    slots: list[Slot]
    guard: Rule | None
    before: ListCost
    after: ListCost
    check: Verification
    directories: list[str]  # watched with -w, and now named with -F dir

    @property
    def prediction(self) -> str:
        before, after = self.before, self.after
        costs = [
            (name, *(side.named(name).instructions for side in (before, after)))
            for name in ("getpid", "read", "openat")
        ]
        if before.rates:
            costs.append(
                (
                    "the profile's mean",
                    *(round(side.mean_instructions() or 0) for side in (before, after)),
                )
            )
        changes = ", ".join(f"{name} {old:,} -> {new:,}" for name, old, new in costs)
        return (
            f"The exit list goes from {len(before.exit_list):,} entries to "
            f"{len(after.exit_list):,}. "
            f"Modelled instructions per walk: {changes}."
        )


def _comment(text: str) -> str:
    """One line, whatever a file's name holds, and short enough for auditctl to read as one."""
    safe = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return "# " + safe.encode()[: auditctl.LONGEST_LINE - 2].decode(errors="ignore")


def _paragraph(text: str) -> list[str]:
    return [_comment(line) for line in textwrap.wrap(text, 98, break_on_hyphens=False)]


def _slot_lines(slot: Slot, rules: RuleSet) -> Iterator[str]:
    line = slot.line
    if slot.dropped:
        yield _comment(f"dropped {line.place}, as {slot.dropped}: {line.text}")
    elif slot.into:
        yield _comment(f"{line.place} is merged into the rule from {slot.into.line.place}")
    elif slot.rule and (slot.changes or slot.absorbed):
        yield from (_comment(f"was {old.place}: {old.text}") for old in (line, *slot.absorbed))
        yield spell(slot.rule, rules.host, line.command.spelling)
    else:
        if slot.kept:
            yield _comment(f"kept as it is, and nothing moves across it: {slot.kept}")
        yield line.text


def _body(rules: RuleSet, slots: list[Slot], first: Rule | None) -> list[str]:
    verbs = [slot.line.command.verb for slot in slots]
    start = max((n for n, verb in enumerate(verbs) if verb in ("clear", "delete")), default=0)
    guarded = next(
        (slot for slot in slots[start:] if slot.line.command.verb in ("add", "prepend")), None
    )
    lines = []
    for slot in slots:
        if first and slot is guarded:
            lines += [_comment("added by --fast"), spell(first, rules.host, {})]
        lines += [*slot.line.comments, *_slot_lines(slot, rules)]
    return lines + rules.last_comments


def _header(rules: RuleSet, result: Optimized) -> list[str]:
    notes = [
        f"Written by `auditlens rules optimize` from {rules.name}. Comments give each changed "
        "rule's old text: a scanner that looks for that text as a rule will not find it.",
        f"Valid for Linux {calls.VALID_KERNELS} on {rules.host.machine}. A later kernel may "
        "add syscalls that the lists here lack; optimise the original again then.",
        *rules.host.assumptions,
        *[f"These must be directories when the rules load: {' '.join(result.directories)}"]
        * bool(result.directories),
        result.prediction,
        *[FAST_GIVES_UP] * bool(result.guard),
    ]
    return [line for note in notes for line in _paragraph(note)]


def optimize(rules: RuleSet, fast: bool = False, rates: Rates | None = None) -> Optimized:
    """The result is read back and checked against the original before it is returned."""
    slots, machine = rewrite(rules), rules.host.machine
    least = _HOT_SHARE * sum((rates or {}).values())
    first = (
        guard(rules, [call for call, n in (rates or {}).items() if n >= least]) if fast else None
    )
    body = "".join(f"{line}\n" for line in _body(rules, slots, first))
    new = parse_rules(body, rules.host, "the output")
    check = verify(rules, new)
    if check.differences:
        found = check.differences[0]
        raise AuditlensError(
            f"the rewrite would change what {found.call.label(machine)} logs at "
            f"{found.old.place}, so nothing was written",
            "this is a fault in auditlens; please report it with the rule file",
        )
    directories = {
        str(field.value): None
        for slot in slots
        if (slot.changes or slot.absorbed or slot.into)
        and (field := slot.line.rule.field("dir"))
        and field not in slot.line.command.spelling
    }
    result = Optimized(
        body,
        slots,
        first if first in new.rules else None,
        ListCost(rules.rules, machine, rates),
        ListCost(new.rules, machine, rates),
        check,
        list(directories),
    )
    return replace(result, text="\n".join([*_header(rules, result), "", body]))
