"""`rules optimize`: rewrite the rules, write them out, read that back, and verify it.

The rewrite works from what holds on any host of the fleet. Only the costs, and the check of the
result, use what is known of this one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules import augenrules, calls
from auditlens.analysis.rules.cost import ListCost, Rates
from auditlens.analysis.rules.guard import guard_lines, rules_in
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.output import body_text, with_header
from auditlens.analysis.rules.rewrite import Slot, rewrite
from auditlens.analysis.rules.ruleset import RuleSet, load
from auditlens.analysis.rules.source import Part
from auditlens.analysis.rules.verdict import Verification
from auditlens.analysis.rules.verify import verify
from auditlens.analysis.rules.work import Progress

WRITTEN_BY = "Written by `auditlens rules optimize"


@dataclass(frozen=True)
class Optimized:
    text: str
    slots: list[Slot]
    guard: list[str]  # its lines
    before: ListCost
    after: ListCost
    check: Verification

    @property
    def prediction(self) -> str:
        before, after = self.before, self.after
        changes = [
            f"{name} {before.named(name).instructions:,} -> {after.named(name).instructions:,}"
            for name in ("getpid", "futex", "read", "write", "openat")
        ]
        if before.rates:
            old, new = round(before.mean_instructions() or 0), round(after.mean_instructions() or 0)
            changes.append(f"the profile's mean {old:,} -> {new:,}")
        return (
            f"The exit list goes from {len(before.exit_list):,} entries to "
            f"{len(after.exit_list):,}. Modelled instructions per walk: {', '.join(changes)}."
        )

    @property
    def given_up(self) -> str | None:
        """It goes by the guard's own lines, so it holds even where the check is undecided."""
        machine = self.before.machine
        covered = 0
        for rule in rules_in(self.guard, RuleHost(machine)):
            covered |= calls.covered(rule, machine)
        if not (eventful := covered & ~calls.named(calls.QUIET, machine)):
            return None
        sentence = (
            f"Given up: in {calls.listed(eventful, machine)}, an event of the kernel's own, such as"
            " an AVC denial, loses its SYSCALL record."
        )
        if eventful & calls.named(calls.WRITES, machine):
            sentence += (
                " So does a change of security policy. A LOGIN event stays whole, unless its uid is"
                f" padded past {calls.LONGEST_LOGIN_WRITE} bytes."
            )
        return sentence

    @property
    def guard_notes(self) -> list[str]:
        if not self.guard:
            return []
        hides = (
            "The guard also hides its calls from any rule that is added later, of which"
            " `auditlens rules lint` warns."
        )
        return [self.given_up or "The guard is exact: it gives up no record.", hides]


def for_the_fleet(rules: RuleSet) -> RuleSet:
    if rules.source.left_out:
        raise AuditlensError(
            f"{rules.source.left_out[0]}, so a change could hide events from them",
            "put all of the rules in one folder, and name that",
        )
    return load(rules.source, rules.host.any_of_the_fleet())


def pays(before: ListCost, after: ListCost) -> bool:
    """Whether a guard makes the profile's average call cheaper, or one of the busiest calls.

    On a very short list, the guard costs a call more than the walk that it saves.
    """
    mean_before, mean_after = before.mean_instructions(), after.mean_instructions()
    if mean_before is not None and mean_after is not None and mean_after < mean_before:
        return True
    busiest = ("futex", "getpid", "read", "write")
    return any(after.named(n).instructions < before.named(n).instructions for n in busiest)


def _would_pay(guard: list[str], rules: RuleSet) -> bool:
    added = rules_in(guard, rules.host)
    return pays(*(ListCost(r, rules.host.machine) for r in (rules.rules, added + rules.rules)))


def cost_if_fast(rules: RuleSet, before: ListCost) -> ListCost:
    guard = guard_lines(for_the_fleet(rules), True, before.rates)
    return ListCost(rules_in(guard, rules.host) + rules.rules, before.machine, before.rates)


def costs_and_check(
    old: RuleSet, new: RuleSet, rates: Rates | None, progress: Progress | None
) -> tuple[ListCost, ListCost, Verification]:
    """The costs before and after, and the verdict, which is never that they differ."""
    check = verify(old, new, progress=progress)
    if check.verdict == "different":
        if old.source.loader == "augenrules" and augenrules.turns_of(old.source.parts):
            raise AuditlensError(
                f"{old.name} loads otherwise than it reads, so nothing was written",
                "mend the errors that `rules lint` shows, and try again",
            )
        raise AuditlensError(
            "the result would change what is logged, so nothing was written",
            "this is a fault in auditlens; please report it with the rule file",
        )
    machine = old.host.machine
    return ListCost(old.rules, machine, rates), ListCost(new.rules, machine, rates), check


def _notes(rules: RuleSet, result: Optimized) -> list[str]:
    return [
        f"{WRITTEN_BY}` from {rules.name}. Comments give each changed rule's old text: a scanner "
        "that looks for that text as a rule will not find it.",
        f"Valid for Linux {calls.VALID_KERNELS} on {rules.host.machine}, whichever paths and users "
        "exist." + ("" if rules.host.compat else " The kernel must run no 32-bit programs."),
        result.prediction,
        *result.guard_notes,
    ]


def optimize(
    rules: RuleSet, fast: bool = False, rates: Rates | None = None, progress: Progress | None = None
) -> Optimized:
    fleet = for_the_fleet(rules)
    slots, guard = rewrite(fleet), guard_lines(fleet, fast, rates or {})
    has_a_walk = any(rule.on_exit_list for rule in rules.rules + fleet.rules)
    if not has_a_walk or not (fast or _would_pay(guard, fleet) or _would_pay(guard, rules)):
        guard = []
    body = body_text(fleet, slots, guard)
    loader = "auditctl" if rules.source.loader == "augenrules" else rules.source.loader
    parts = (Part("the output", body),)
    new = load(
        replace(rules.source, name="the output", parts=parts, loader=loader, had_cr=False),
        rules.host,
    )
    loaded = {line.text for line in new.loaded}
    guard = [text for text in guard if text in loaded]
    result = Optimized(body, slots, guard, *costs_and_check(rules, new, rates, progress))
    return replace(result, text=with_header(_notes(rules, result), body))
