"""Where two lists of steps, for one syscall, might treat an event differently."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from auditlens.analysis.rules.conditions import Conditions
from auditlens.analysis.rules.solver import possible
from auditlens.analysis.rules.steps import NO_MATCH, Step, watches
from auditlens.analysis.rules.work import Work

Effect = Callable[[Step], Hashable]  # the part of a step's result that is being compared

_WORK_PER_SEARCH = 20


class Dispute(NamedTuple):
    """The events that meet `required`, and none of `forbidden`."""

    required: Conditions
    forbidden: list[Conditions]
    between: tuple[Step, ...] = ()  # the rules that would treat them differently


def _first_positions(steps: Sequence[Step]) -> dict[Conditions, int]:
    """In order. A later step with the same conditions can never be the first to match."""
    positions: dict[Conditions, int] = {}
    for position, step in enumerate(steps):
        positions.setdefault(step.conditions, position)
    return positions


def _up_to_the_next_watch(steps: Iterator[Step]) -> Iterator[Conditions]:
    for step in steps:
        if step.hashed:
            return
        yield step.conditions


class DisputeFinder:
    """It yields only disputes that the solver cannot rule out."""

    def __init__(self, work: Work) -> None:
        self._work = work

    def _is_possible(self, dispute: Dispute) -> bool:
        self._work.spend(_WORK_PER_SEARCH + len(dispute.forbidden) // 4)
        return possible(dispute.required, dispute.forbidden, self._work)

    def first_matches(
        self, old: Sequence[Step], new: Sequence[Step], effect: Effect
    ) -> Iterator[Dispute]:
        """Events whose first match in `old` has another effect than their first match in `new`.

        It takes each old step in turn, and asks which new steps could win an event that it wins.
        Those are few. A new step is out if an earlier old step has its conditions, since the event
        got past those. It is also out if it comes after the step's twin, which would match first.
        """
        old, new = [*old, NO_MATCH], [*new, NO_MATCH]
        position_in_new = _first_positions(new)
        rivals = dict(position_in_new)  # the new steps whose conditions are not yet passed
        passed: dict[Conditions, None] = {}  # a set that keeps its order
        for step in old:
            if step.conditions in passed:
                continue
            twin = position_in_new.get(step.conditions)
            if twin is None and not self._is_possible(Dispute(step.conditions, list(passed))):
                continue  # it never wins
            for rival, position in rivals.items():
                self._work.spend(1)
                if twin is not None and position > twin:
                    break
                if effect(step) != effect(new[position]):
                    ahead_of_rival = [other for other, at in rivals.items() if at < position]
                    forbidden = [*passed, *ahead_of_rival]
                    dispute = Dispute(step.conditions | rival, forbidden, (step, new[position]))
                    if self._is_possible(dispute):
                        yield dispute
            passed[step.conditions] = None
            rivals.pop(step.conditions, None)

    def outranked_watches(self, old: Sequence[Step], new: Sequence[Step]) -> Iterator[Dispute]:
        """Events in which an exit rule comes before a watch in one list, and not in the other.

        The lists must have the same watches, in the same order.
        """
        rest_of_old, rest_of_new = iter(old), iter(new)
        above_in_old: set[Conditions] = set()
        above_in_new: set[Conditions] = set()
        for watch in watches(old):
            above_in_old.update(_up_to_the_next_watch(rest_of_old))
            above_in_new.update(_up_to_the_next_watch(rest_of_new))
            self._work.spend(len(above_in_old) // 8)
            for these, those in ((above_in_old, above_in_new), (above_in_new, above_in_old)):
                for only_here in these - those:
                    dispute = Dispute(watch.conditions | only_here, list(those), (watch,))
                    if self._is_possible(dispute):
                        yield dispute

    def silences(self, these: Sequence[Step], those: Sequence[Step], events: Conditions) -> bool:
        """Could one of these events match a `never` rule in `these`, and no rule in `those`?"""
        any_of_those = [step.conditions for step in those]
        nevers = (step for step in these if not step.logs)
        return any(self._is_possible(Dispute(s.conditions | events, any_of_those)) for s in nevers)
