"""What a list of rules logs and costs at the sampled rates, for each rule and in all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from auditlens.analysis.impact import shapes
from auditlens.analysis.impact.policy import Policy, any_call_of, call_of
from auditlens.analysis.impact.rates import unseen_rate
from auditlens.analysis.impact.sample import Sample, SampledCall, Sort
from auditlens.analysis.impact.sizes import records_of
from auditlens.analysis.logs.kinds import Kind, Relation
from auditlens.analysis.profile.parts import interval
from auditlens.analysis.profile.rates import Range, total_of
from auditlens.analysis.rules import price
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.model import Rule

NOTHING = Range.exactly(0)


class EventSize(NamedTuple):
    bytes: float
    records: float
    caller_instructions: float  # to format them
    daemon_instructions: float  # in kauditd and auditd


USUAL_EVENT = EventSize(1000, 6, price.event_price(names_a_file=True), 0)


@dataclass
class Logging:
    """Each of these is for one second."""

    events: Range = NOTHING
    bytes: Range = NOTHING
    records: Range = NOTHING
    caller_instructions: Range = NOTHING
    daemon_instructions: Range = NOTHING
    undecided: float = 0.0  # events that hang on something that the sample lacks
    kinds: list[Kind] = field(default_factory=list)  # with thousandths of bytes, to name the source

    def add(self, events: Range, size: EventSize) -> None:
        self.events = total_of([self.events, events])
        for name, each in size._asdict().items():
            setattr(self, name, total_of([getattr(self, name), events.scaled(each)]))


@dataclass
class Load:
    total: Logging = field(default_factory=Logging)
    by_rule: dict[Rule, Logging] = field(default_factory=lambda: defaultdict(Logging))
    walk_instructions: float = 0.0  # a second, with the hooks
    walk_by_rule: dict[Rule, float] = field(default_factory=lambda: defaultdict(float))
    size_by_sort: dict[int, EventSize] = field(default_factory=dict)  # for each call, logged or not


@dataclass
class _Hits:
    """Of the calls that were kept of one sort."""

    least: int = 0  # that are sure to be logged so
    likely: int = 0  # that are, if no rule that is in doubt matches
    most: int = 0
    sizes: list[EventSize] = field(default_factory=list)

    def add(self, least: bool, likely: bool, size: EventSize) -> None:
        self.least += least
        self.likely += likely
        self.most += 1
        self.sizes.append(size)

    @property
    def mean_size(self) -> EventSize:
        return EventSize(*(sum(column) / len(column) for column in zip(*self.sizes)))

    def share(self, kept: int, is_every_call: bool) -> Range:
        if is_every_call:
            return Range(self.least, self.likely, self.most).scaled(1 / kept)
        low, high = interval(self.least, kept)[0], interval(self.most, kept)[1]
        return Range(low / 100 if self.least else 0, self.likely / kept, high / 100)


def _kind(sampled: SampledCall, weight: float) -> Kind:
    program, path = (sampled["programs"] or [""])[0], (sampled["files"] or [""])[0]
    relation = Relation.AT if path else Relation.NO_FILE
    return Kind(
        0,
        round(weight),
        0,
        "SYSCALL",
        "",
        None,
        None,
        None,
        program,
        None,
        None,
        None,
        relation,
        path,
    )


class _SortLoad:
    """Adds what the calls of one sort log to a `Load`."""

    def __init__(self, policy: Policy, sample: Sample, sort: Sort) -> None:
        self._policy, self._style, self._sort = policy, sample["log"], sort
        self._name = call_of(sort).name(sample["machine"])
        self._total, self._by_rule = _Hits(), defaultdict[Rule, _Hits](_Hits)

    def _size(self, sampled: SampledCall, rule: Rule) -> EventSize:
        all_records = records_of(self._name, sampled, rule, self._style)
        records = [r for r in all_records if not self._policy.excludes(r.type, sampled)]
        types, size = [r.type for r in records], sum(r.bytes for r in records)
        daemon = price.daemon_price(len(records), self._style["enriched"])
        return EventSize(size, len(records), price.formatting_price(types, size), daemon)

    def _count(self, sampled: SampledCall, load: Load, per_s: float) -> None:
        if not (chances := list(self._policy.chances(self._sort, sampled))):
            return
        for rule, matches, is_first in chances:
            size = self._size(sampled, rule)
            self._by_rule[rule].add(matches and is_first, matches, size)
            if matches:
                load.by_rule[rule].kinds.append(_kind(sampled, 1000 * per_s * size.bytes))
        is_sure = self._policy.is_sure_to_log(self._sort, sampled)
        self._total.add(is_sure, chances[-1].matches, size)

    def add_to(self, load: Load, rate: Range, seen: int) -> EventSize:
        """Returns what one call logs on average."""
        unknown_call = any_call_of(self._sort)
        kept = self._sort["calls"] or [unknown_call]
        for sampled in kept:
            self._count(sampled, load, rate.likely / len(kept))
        # What the sort alone decides has no sampling error. Other rules may match unkept calls.
        possible = list(self._policy.chances(self._sort, unknown_call))
        certain = {chance.rule for chance in possible if chance.matches and chance.is_first}
        is_every_call = len(kept) >= seen or not self._sort["calls"]
        for rule, _, _ in () if is_every_call else possible:
            for hits in (self._by_rule[rule], self._total):
                hits.sizes = hits.sizes or [self._size(kept[0], rule)]
        found = [(load.by_rule[r], hits, r in certain) for r, hits in self._by_rule.items()]
        if not found:
            return EventSize(0, 0, 0, 0)
        found.append(
            (load.total, self._total, self._policy.is_sure_to_log(self._sort, unknown_call))
        )
        for logging, hits, is_certain in found:
            logging.add(
                rate.times(hits.share(len(kept), is_every_call or is_certain)), hits.mean_size
            )
            logging.undecided += rate.likely * (hits.most - hits.least) / len(kept)
        return EventSize(*(each * self._total.likely / len(kept) for each in self._total.mean_size))


def _add_walks(load: Load, policy: Policy, sample: Sample, rates: Mapping[int, Range]) -> None:
    """The kernel skips its hooks only while there is no rule at all."""
    machine = sample["machine"]
    cost = ListCost([rule for rule in policy.rules if rule.list != "task"], machine)
    if not any(rule.list in ("exit", "task", "io_uring") for rule in policy.rules):
        return
    for place, rate in rates.items():
        sort = sample["sorts"][place]
        call, kept = call_of(sort), sort["calls"] or [any_call_of(sort)]
        audited = rate.likely * sum(not policy.is_hidden(sort, one) for one in kept) / len(kept)
        names = len(shapes.file_arguments(call.name(machine)))
        names += shapes.works_in_a_folder(call.name(machine))
        load.walk_instructions += audited * (price.HOOKS + names * price.NAME)
        for rule, instructions in cost.prices(call):
            load.walk_instructions += audited * instructions
            load.walk_by_rule[rule] += audited * instructions


def _add_unseen(load: Load, policy: Policy, per_s: float) -> None:
    """A rule that matched nothing may have done so between the bursts."""
    silent = [
        r
        for r in policy.rules
        if (r.list, r.action) == ("exit", "always") and not load.by_rule[r].events.high
    ]
    for logging in [load.total, *(load.by_rule[rule] for rule in silent)] if silent else ():
        logging.add(Range(0, 0, per_s), USUAL_EVENT)


def load_of(policy: Policy, sample: Sample, rates: Mapping[int, Range]) -> Load:
    load, seen = Load(), Counter[int]()
    for stretch in sample["stretches"]:
        seen.update({int(place): count for place, count in (stretch["counts"] or {}).items()})
    for place, rate in rates.items():
        sort = sample["sorts"][place]
        load.size_by_sort[place] = _SortLoad(policy, sample, sort).add_to(load, rate, seen[place])
    _add_unseen(load, policy, unseen_rate(sample["stretches"]))
    _add_walks(load, policy, sample, rates)
    return load
