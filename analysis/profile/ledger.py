"""Evaluations, matches and time for each rule, worked out from how walks ended.

A walk evaluates every rule that covers its syscall, up to the rule that matches. The probes report
the syscall and that rule's priority, so the counts here are exact without a probe for each rule.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from auditlens.analysis import syscalls
from auditlens.analysis.profile.calls import CallRates
from auditlens.analysis.profile.parts import Samples
from auditlens.analysis.profile.rates import EventRates, Range, Sightings, total_of
from auditlens.analysis.profile_schema import RuleRow
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.model import Rule, mask_of
from auditlens.analysis.rules.price import evaluation_price
from auditlens.analysis.rules.text import format_rule

TASK_PRIORITY = (1 << 64) - 1
RETIRED_RULES_KEPT = 256
PENDING_PRIORITIES = 16384


@dataclass
class Account:
    evaluations: Counter[Call] = field(default_factory=Counter)
    stops: Counter[Call] = field(default_factory=Counter)  # walks that a `never` rule ended
    visits: int = 0
    logged: Sightings = field(default_factory=Sightings)


class _Rates(NamedTuple):
    """One rule's, per second. None is not measured."""

    evaluations: Range | None
    work: float  # modelled instructions of those evaluations
    matches: Range | None


class RuleLedger:
    def __init__(self, machine: str) -> None:
        self.machine = machine
        self.walks: Counter[tuple[Call, int]] = Counter()  # by the priority that matched, or 0
        self.searches: Counter[tuple[Call, int]] = Counter()  # by inode bucket
        self.events: dict[int, Sightings] = defaultdict(Sightings)  # by priority
        self._unattributed = Sightings()
        self._walked = Counter[Call]()
        self._rules: dict[int, Rule] = {}
        self._buckets: Mapping[int, int] = {}
        self._accounts: dict[Rule, Account] = {}

    def load(
        self, by_priority: Mapping[int, Rule], buckets: Mapping[int, int], rules: Sequence[Rule]
    ) -> None:
        """Close the books on the earlier rules. A rule that is loaded again keeps its account."""
        self.settle()
        self._rules, self._buckets = dict(by_priority), buckets
        if tasks := [rule for rule in rules if (rule.list, rule.action) == ("task", "always")]:
            self._rules[TASK_PRIORITY] = tasks[0]
        old, current = self._accounts, set(self._rules.values())
        retired = sorted(old.keys() - current, key=lambda rule: -old[rule].logged.events)
        del retired[RETIRED_RULES_KEPT:]
        self._accounts = {rule: old.pop(rule, Account()) for rule in self._rules.values()}
        self._accounts.update({rule: old.pop(rule) for rule in retired if old[rule].logged.events})
        self._unattributed = sum((account.logged for account in old.values()), self._unattributed)
        self.settle()
        # What is left came from rules that were loaded and removed between two readings.
        self._unattributed = self.unattributed
        self.events.clear()

    @property
    def unattributed(self) -> Sightings:
        """The events of no rule that is known, such as those that the kernel itself raises."""
        return sum(self.events.values(), self._unattributed)

    @property
    def everyone(self) -> Sightings:
        return sum((account.logged for account in self._accounts.values()), self.unattributed)

    def _settle_walks(self) -> None:
        """Follow all walks down the list at once. Each drops out at the rule that ended it."""
        still_walking = Counter[Call]()
        ended_by: dict[int, list[tuple[Call, int]]] = defaultdict(list)
        for (call, priority), count in self.walks.items():
            still_walking[call] += count
            ended_by[priority].append((call, count))
        self._walked.update(still_walking)
        remaining = sum(still_walking.values())
        numbers_seen = mask_of(call.number for call in still_walking)
        for priority, rule in self._rules.items():
            if not rule.on_exit_list:
                continue
            account = self._accounts[rule]
            account.visits += remaining
            if rule.mask & numbers_seen:  # most rules cover no call that was seen
                for call, count in still_walking.items():
                    if rule.covers(call.number):
                        account.evaluations[call] += count
            for call, count in ended_by.get(priority, ()):
                still_walking[call] -= count
                remaining -= count
                if rule.action == "never":
                    account.stops[call] += count
        self.walks.clear()

    def _settle_searches(self) -> None:
        """A search of an inode bucket evaluates each watch in it that covers the call."""
        searches = defaultdict(list)
        for (call, bucket), count in self.searches.items():
            searches[bucket].append((call, count))
        for priority, bucket in self._buckets.items():
            if watch := self._rules.get(priority):
                for call, count in searches[bucket]:
                    if watch.covers(call.number):
                        self._accounts[watch].evaluations[call] += count
        self.searches.clear()

    def settle(self) -> None:
        """Events of unknown priorities wait: their rules may have just been loaded."""
        if self.walks:
            self._settle_walks()
        self._settle_searches()
        for priority in list(self.events):
            if priority in self._rules:
                self._accounts[self._rules[priority]].logged += self.events.pop(priority)
            elif len(self.events) > PENDING_PRIORITIES:
                self._unattributed += self.events.pop(priority)

    def _scaled_up(self, counts: Counter[Call], calls: CallRates) -> dict[Call, Range]:
        """Between the bursts, a syscall's walks are taken to end as they did during them."""
        return {
            call: calls.by_call[call].scaled(count / self._walked[call])
            for call, count in counts.items()
            if call in calls.by_call and self._walked[call]
        }

    def _rates(
        self, rule: Rule, calls: CallRates, only_sampled: Sequence[Call], events: EventRates | None
    ) -> _Rates:
        account = self._accounts[rule]
        matches = events.rate(account.logged) if events and rule.action == "always" else None
        if not calls.share or rule.list != "exit" or (rule.hashed and not self._buckets):
            return _Rates(None, 0, matches)
        evaluations = self._scaled_up(account.evaluations, calls)
        if not rule.hashed:
            evaluations.update({c: calls.by_call[c] for c in only_sampled if rule.covers(c.number)})
            if rule.action == "never":  # its match logs nothing, and shows as the end of a walk
                matches = total_of(self._scaled_up(account.stops, calls).values())
        work = 0.0
        for call, rate in evaluations.items():
            event = Event(arch=syscalls.ABI_CODES[call.abi(self.machine)])
            work += rate.likely * evaluation_price(rule, event)
        total = total_of(evaluations.values())
        if not rule.hashed:  # a call can evaluate a file watch once for each of its names
            total = total._replace(high=max(min(total.high, calls.most), total.likely))
        return _Rates(total, work, matches)

    def rows(
        self,
        samples: Samples,
        calls: CallRates,
        events: EventRates | None,
        limit: int | None = None,
    ) -> list[RuleRow]:
        """Costliest first. Each part's samples are shared out by what each rule did there."""
        self.settle()
        only_sampled = [call for call in calls.by_call if not self._walked[call]]
        rates = {rule: self._rates(rule, calls, only_sampled, events) for rule in self._accounts}
        logged = {
            rule: found.matches.likely if found.matches and rule.action == "always" else 0
            for rule, found in rates.items()
        }
        all_logged = sum(logged.values()) + (events.rate(self.unattributed).likely if events else 0)
        part = samples.by_part
        per_visit = part["walk"] / max(sum(a.visits for a in self._accounts.values()), 1)
        per_work = part["evaluation"] / (sum(found.work for found in rates.values()) or 1)
        per_event = (part["formatting"] + part["daemon"]) / (all_logged or 1)
        costs = {
            rule: self._accounts[rule].visits * per_visit
            + found.work * per_work
            + logged[rule] * per_event
            for rule, found in rates.items()
        }
        ranked = sorted(rates, key=lambda r: (costs[r], logged[r], rates[r].work), reverse=True)
        # The rules that log most stay in, however short the table, or the verdict would miss them.
        loudest = sorted(ranked, key=logged.__getitem__, reverse=True)[:2]
        kept = ranked if limit is None else dict.fromkeys([*ranked[:limit], *loudest])
        events_share = events.share if events else 0.0
        return [
            self._row(rule, rates[rule], samples.percent(costs[rule]), calls.share, events_share)
            for rule in kept
        ]

    def _row(
        self, rule: Rule, rates: _Rates, percent: float | None, walks: float, events: float
    ) -> RuleRow:
        """`walks` and `events` are the shares of the run in which those were counted."""
        account, (evaluations, _, matches) = self._accounts[rule], rates
        logs = rule.action == "always"
        seen = account.logged.events if logs else sum(account.stops.values())
        return {
            "rule": format_rule(rule, self.machine),
            "key": rule.key,
            "action": rule.action,
            "hashed": rule.hashed,
            "evaluations": sum(account.evaluations.values()) if evaluations else None,
            "evaluations_per_s": _figure(evaluations, walks),
            "evaluations_per_s_ci95": _interval(evaluations, walks),
            "evaluations_coverage": round(walks, 4) if evaluations else 0.0,
            "matches": seen if matches else None,
            "matches_per_s": _figure(matches, events if logs else walks),
            "matches_per_s_ci95": _interval(matches, events if logs else walks),
            "matches_coverage": round(events if logs else walks, 4) if matches else 0.0,
            "logging_samples": account.logged.samples,
            "estimated_cpu_percent": percent if evaluations or matches else None,
            # tools/top/explaining.py fills these in, from the rule files and the log.
            "file": None,
            "line": None,
            "bytes_per_day": None,
            "program": None,
            "path_prefix": None,
        }


def _interval(rate: Range | None, share: float) -> tuple[float, float] | None:
    """None too where nothing was seen, and nothing bounds what the gaps may have held."""
    return rate.interval if rate and (rate.high or share == 1) else None


def _figure(rate: Range | None, share: float) -> float | None:
    return rate.figure if rate and _interval(rate, share) else None
