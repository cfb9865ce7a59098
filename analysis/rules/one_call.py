"""Two rule sets, as one syscall meets them.

The kernel takes the first match on the exit list, and then lets a file watch of higher priority
overrule it. So two sets agree on a call if their exit lists agree, their watches are the same, and
each watch is outranked in the same events. That also proves them equal where some of the watches
turn out to be on directories, so a watch of unknown kind counts as a file watch.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.conditions import Conditions, guess_behind, subject_of
from auditlens.analysis.rules.disputes import Dispute, DisputeFinder
from auditlens.analysis.rules.model import Field
from auditlens.analysis.rules.solver import Undecided, example
from auditlens.analysis.rules.steps import NO_MATCH, Step, outcome, walked, watches
from auditlens.analysis.rules.verdict import Difference, Side
from auditlens.analysis.rules.work import Work

_MOST_WITNESSES_TRIED = 40


class CallComparison:
    def __init__(
        self, call: Call, old: list[Step], new: list[Step], machine: str, work: Work
    ) -> None:
        self._call, self._old, self._new = call, old, new
        self._machine, self._work, self._finder = machine, work, DisputeFinder(work)
        # Such a watch takes its key from the exit list's match, even if that is a `never` rule.
        self._has_keyless_watch = any(step.logs and not step.keys for step in watches(old + new))

    def _logging(self, step: Step) -> Hashable:
        key_matters = step.logs or self._has_keyless_watch
        return step.logs, step.keys if key_matters else ()

    def _disputes(self) -> Iterator[Dispute]:
        old, new = self._old, self._new
        yield from self._finder.first_matches(walked(old), walked(new), self._logging)
        for first, second in zip_longest(watches(old), watches(new), fillvalue=NO_MATCH):
            if first.meaning != second.meaning:
                yield Dispute(first.conditions | second.conditions, [], (first, second))
        yield from self._finder.outranked_watches(old, new)

    def first_dispute(self) -> Dispute | None:
        """None proves that the two log the call alike."""
        return next(self._disputes(), None)

    def guesses_in(self, dispute: Dispute, has_witness: bool) -> list[str]:
        """The open questions on which the dispute could turn."""
        steps = self._old + self._new
        self._work.spend(8 * len(steps))
        old, new = ({c for s in side for c in s.conditions} for side in (self._old, self._new))
        on_each_subject = Counter(map(subject_of, old | new))
        one_sided = old ^ new
        involved = dispute.required | one_sided
        subjects = set(map(subject_of, dispute.required))

        def matters(condition: Field) -> bool:
            if condition.name == "in_class":
                return has_witness or condition in one_sided
            return on_each_subject[subject_of(condition)] > 1 and subject_of(condition) in subjects

        guesses = (
            guess_behind(condition, step.line.command)
            for step in steps
            if step.line
            for condition in filter(matters, step.conditions & involved)
        )
        return sorted({guess for guess in guesses if guess})

    def _witness_of(self, dispute: Dispute) -> Difference | None:
        event = None
        with suppress(Undecided):
            event = example(dispute.required, dispute.forbidden, self._work)
        if event is None:
            return None
        if event.get("file") and not self._call.bit & calls.named(calls.NAME_A_FILE, self._machine):
            return None
        found = Difference(self._call, event, outcome(self._old, event), outcome(self._new, event))
        return None if found.old.logs_as(found.new) else found

    def witnesses(self) -> Iterator[tuple[Difference, Dispute]]:
        """Plain events that the two treat differently, if every guess falls as the event has it.

        The exit lists alone get a second try, since a watch may inherit their keys.
        """
        sides = (self._old, self._new), (walked(self._old), walked(self._new))
        searches = (self._finder.first_matches(old, new, self._logging) for old, new in sides)
        tried = (islice(disputes, _MOST_WITNESSES_TRIED) for disputes in searches)
        for dispute in chain.from_iterable(tried):
            if found := self._witness_of(dispute):
                yield found, dispute

    def silences(self, side: Side, events: Conditions = frozenset()) -> bool:
        """`never`, unlike no match, also drops the records that go with the kernel's own events."""
        these, those = (self._old, self._new) if side == "old" else (self._new, self._old)
        return self._finder.silences(these, those, events)
