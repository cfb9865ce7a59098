"""What a list of rules logs and costs at the sampled rates, for each rule and in all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from auditlens.analysis.impact import shapes
from auditlens.analysis.impact.outcome import Odds
from auditlens.analysis.impact.policy import Policy, any_call_of, call_of
from auditlens.analysis.impact.rates import counts_of, unseen_rate
from auditlens.analysis.impact.sample import Sample, SampledCall
from auditlens.analysis.impact.sizes import records_of
from auditlens.analysis.logs.kinds import Kind, Relation
from auditlens.analysis.profile.parts import interval
from auditlens.analysis.profile.rates import Range, total_of
from auditlens.analysis.rules import price
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.model import Rule

NOTHING = Range.exactly(0)
ANY_CALL = -1  # among a sort's calls, the place of one of which only the sort is known
# Given the place of one of a sort's calls, the odds that it counts, or None if it cannot.
Question = Callable[[int], "Odds | None"]


class EventSize(NamedTuple):
    bytes: float = 0
    records: float = 0
    caller_instructions: float = 0  # to format them
    daemon_instructions: float = 0  # in kauditd and auditd


USUAL_EVENT = EventSize(1000, 6, price.event_price(names_a_file=True))


@dataclass
class Logging:
    """Each of these is for one second."""

    events: Range = NOTHING
    bytes: Range = NOTHING
    records: Range = NOTHING
    caller_instructions: Range = NOTHING
    daemon_instructions: Range = NOTHING
    undecided: float = 0.0  # events that hang on something that the sample lacks

    def add(self, events: Range, size: EventSize) -> None:
        self.events = total_of([self.events, events])
        for name, each in size._asdict().items():
            setattr(self, name, total_of([getattr(self, name), events.scaled(each)]))


class _SortLoad:
    """The calls that were kept of one sort, under one list of rules."""

    def __init__(self, policy: Policy, sample: Sample, place: int, rate: Range, seen: int) -> None:
        self._policy, self._style, self.rate = policy, sample["log"], rate
        self.sort = sort = sample["sorts"][place]
        self.name = call_of(sort).name(sample["machine"])
        self.calls = [*(sort["calls"] or [any_call_of(sort)]), any_call_of(sort)]
        self.kept = len(self.calls) - 1
        self._is_every_call = self.kept >= seen or not sort["calls"]
        self.outcomes = [policy.outcome(sort, sampled) for sampled in self.calls]

    def size(self, place: int, rule: Rule | None = None) -> EventSize:
        """Of a call's event under that rule, or under whichever logs it."""
        sampled = self.calls[place]
        rule = rule or (self.outcomes[place].loggers or self.outcomes[ANY_CALL].loggers)[-1]
        all_records = records_of(self.name, sampled, rule, self._style)
        records = [r for r in all_records if not self._policy.excludes(r.type, sampled)]
        types, size = [r.type for r in records], sum(r.bytes for r in records)
        daemon = price.daemon_price(len(records), self._style["enriched"])
        return EventSize(size, len(records), price.formatting_price(types, size), daemon)

    def add_to(self, logging: Logging, question: Question, rule: Rule | None = None) -> EventSize:
        """Add the calls for which the answer may be yes. Returns what that is for a mean call."""
        hits = {place: odds for place in range(self.kept) if (odds := question(place))}
        sure, likely = (
            sum(o.is_sure for o in hits.values()),
            sum(o.is_likely for o in hits.values()),
        )
        share = Range(sure, likely, len(hits)).scaled(1 / self.kept)
        # What the sort alone decides has no sampling error. Otherwise the unkept calls may differ.
        if not self._is_every_call and (of_any := question(ANY_CALL)) and not of_any.is_sure:
            low, high = interval(sure, self.kept)[0], interval(len(hits), self.kept)[1]
            share = Range(low / 100 if sure else 0, share.likely, high / 100)
        if not share.high:
            return EventSize()
        sizes = [self.size(place, rule) for place in hits or [0]]
        mean = EventSize(*(sum(column) / len(column) for column in zip(*sizes)))
        logging.add(self.rate.times(share), mean)
        logging.undecided += self.rate.likely * (len(hits) - sure) / self.kept
        return EventSize(*(each * share.likely for each in mean))

    def is_logged(self, place: int) -> Odds | None:
        return self.outcomes[place].odds if self.outcomes[place].loggers else None

    def is_logged_by(self, rule: Rule) -> Question:
        def question(place: int) -> Odds | None:
            outcome = self.outcomes[place]
            is_possible = any(logger is rule for logger in outcome.loggers)
            return outcome.odds_of(rule) if is_possible else None

        return question

    def is_logged_beyond(self, other: _SortLoad) -> Question:
        return lambda place: self.outcomes[place].odds_beyond(other.outcomes[place])


def _kind(sampled: SampledCall, size: float) -> Kind:
    path = (sampled["files"] or [""])[0]
    program = (sampled["programs"] or [""])[0]
    relation = Relation.AT if path else Relation.NO_FILE
    return Kind(0, round(size), 0, exe=program, relation=relation, path=path)


def _can_log(rule: Rule) -> bool:
    return rule.action == "always" and rule.list in ("exit", "task")


class Load:
    def __init__(self, policy: Policy, sample: Sample, rates: Mapping[int, Range]) -> None:
        self.total, self.by_rule = Logging(), defaultdict[Rule, Logging](Logging)
        # With bytes in a thousand seconds, to find a rule's main program and path.
        self.kinds_by_rule = defaultdict[Rule, list[Kind]](list)
        self.walk_instructions = 0.0  # a second, with the hooks
        self.walk_by_rule = defaultdict[Rule, float](float)
        self.size_by_sort: dict[int, EventSize] = {}  # for each call, logged or not
        self.hidden_calls = 0.0  # a second, of tasks that `never,task` hides
        self._rules, self._unseen_rate = set(policy.rules), unseen_rate(sample["stretches"])
        seen = counts_of(sample["stretches"])
        self._sorts = [_SortLoad(policy, sample, n, rate, seen[n]) for n, rate in rates.items()]
        cost = ListCost([rule for rule in policy.rules if rule.list != "task"], sample["machine"])
        # The kernel skips its hooks while there is no rule at all.
        has_hooks = any(rule.list in ("exit", "task", "io_uring") for rule in policy.rules)
        for place, sort in zip(rates, self._sorts):
            self._add_logging(place, sort)
            if has_hooks:
                self._add_walks(sort, cost)
        self._silent = {r for r in self._rules if _can_log(r) and not self.by_rule[r].events.high}
        for rule in self._silent:
            self._add_unseen(self.by_rule[rule])
        if self._silent:
            self._add_unseen(self.total)

    def _add_logging(self, place: int, sort: _SortLoad) -> None:
        self.size_by_sort[place] = sort.add_to(self.total, sort.is_logged)
        for rule in dict.fromkeys(rule for outcome in sort.outcomes for rule in outcome.loggers):
            sort.add_to(self.by_rule[rule], sort.is_logged_by(rule), rule)
        for at, outcome in enumerate(sort.outcomes[: sort.kept]):
            if outcome.winner and outcome.odds.is_likely:
                size = 1000 * sort.rate.likely / sort.kept * sort.size(at).bytes
                self.kinds_by_rule[outcome.winner].append(_kind(sort.calls[at], size))

    def _add_walks(self, sort: _SortLoad, cost: ListCost) -> None:
        outcomes = sort.outcomes[: sort.kept]
        hidden = sort.rate.likely * sum(outcome.is_hidden for outcome in outcomes) / sort.kept
        audited = sort.rate.likely - hidden
        names = len(shapes.file_arguments(sort.name)) + shapes.works_in_a_folder(sort.name)
        self.hidden_calls += hidden
        self.walk_instructions += audited * (price.HOOKS + names * price.NAME)
        for rule, instructions in cost.prices(call_of(sort.sort)):
            self.walk_instructions += audited * instructions
            self.walk_by_rule[rule] += audited * instructions

    def _add_unseen(self, logging: Logging) -> None:
        """A rule that matched nothing may have done so between the bursts."""
        logging.add(Range(0, 0, self._unseen_rate), USUAL_EVENT)

    def beyond(self, other: Load) -> Logging:
        """What this logs and the other does not, call by call."""
        logging = Logging()
        for mine, theirs in zip(self._sorts, other._sorts):
            mine.add_to(logging, mine.is_logged_beyond(theirs))
        if self._silent - other._rules:
            self._add_unseen(logging)
        return logging
