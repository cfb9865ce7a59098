"""Evaluations, matches and time for each rule, worked out from how walks ended.

A walk evaluates every rule that covers its syscall, up to the rule that matches. The probes report
the syscall and that rule's priority, so the counts here are exact without a probe for each rule.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest

from auditlens.analysis import syscalls
from auditlens.analysis.profile.parts import Samples
from auditlens.analysis.profile.schema import RuleRow
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.price import evaluation_price
from auditlens.analysis.rules.text import format_rule

TASK_PRIORITY = (1 << 64) - 1
RETIRED_RULES_KEPT = 256
PENDING_PRIORITIES = 16384


@dataclass
class Account:
    evaluations: int = 0
    work: int = 0  # modelled instructions of those evaluations
    visits: int = 0
    matches: int = 0


class RuleLedger:
    def __init__(self, machine: str) -> None:
        self.machine = machine
        self.walks: Counter[tuple[Call, int]] = Counter()  # by the priority that matched, or 0
        self.searches: Counter[tuple[Call, int]] = Counter()  # by inode bucket
        self.events: Counter[int] = Counter()  # by priority
        self.unattributed = 0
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
        retired = nlargest(RETIRED_RULES_KEPT, old.keys() - current, lambda rule: old[rule].matches)
        self._accounts = {rule: old.pop(rule, Account()) for rule in self._rules.values()}
        self._accounts.update({rule: old.pop(rule) for rule in retired if old[rule].matches})
        self.unattributed += sum(a.matches for rule, a in old.items() if rule.action == "always")
        self.settle()
        # What is left came from rules that were loaded and removed between two readings.
        self.unattributed += sum(self.events.values())
        self.events.clear()

    def _charge(self, rule: Rule, call: Call, count: int) -> None:
        facts = {"arch": syscalls.ABI_CODES[call.abi(self.machine)]}
        account = self._accounts[rule]
        account.evaluations += count
        account.work += count * evaluation_price(rule, facts)

    def _settle_walks(self) -> None:
        walking, stops = Counter[Call](), defaultdict(list)
        for (call, priority), count in self.walks.items():
            walking[call] += count
            stops[priority].append((call, count))
        remaining = sum(walking.values())
        bits = [(1 << call.number, call) for call in walking]
        seen = sum({bit for bit, _ in bits})
        for priority, rule in self._rules.items():
            if not rule.on_exit_list:
                continue
            account = self._accounts[rule]
            account.visits += remaining
            for call in (call for bit, call in bits if rule.mask & bit) if rule.mask & seen else ():
                self._charge(rule, call, walking[call])
            for call, count in stops.get(priority, ()):
                walking[call] -= count
                remaining -= count
                account.matches += count * (rule.action == "never")
        self.walks.clear()

    def _settle_searches(self) -> None:
        searches = defaultdict(list)
        for (call, bucket), count in self.searches.items():
            searches[bucket].append((call, count))
        for priority, bucket in self._buckets.items():
            for call, count in searches[bucket] if priority in self._rules else ():
                if self._rules[priority].covers(call.number):
                    self._charge(self._rules[priority], call, count)
        self.searches.clear()

    def settle(self) -> None:
        """Events of unknown priorities wait: their rules may have just been loaded."""
        if self.walks:
            self._settle_walks()
        self._settle_searches()
        for priority in list(self.events):
            if priority in self._rules:
                self._accounts[self._rules[priority]].matches += self.events.pop(priority)
            elif len(self.events) > PENDING_PRIORITIES:
                self.unattributed += self.events.pop(priority)

    def rows(
        self, samples: Samples, walks_s: float, records_s: float, limit: int | None = None
    ) -> list[RuleRow]:
        """Costliest first. Each part's samples are shared out by what each rule did there."""
        self.settle()
        logging = {
            rule: a if rule.action == "always" else replace(a, matches=0)
            for rule, a in self._accounts.items()
        }
        part = samples.by_part
        per_visit = part["walk"] / max(sum(a.visits for a in logging.values()), 1)
        per_work = part["evaluation"] / max(sum(a.work for a in logging.values()), 1)
        events = (
            sum(a.matches for a in logging.values()) + self.unattributed + sum(self.events.values())
        )
        per_event = (part["formatting"] + part["daemon"]) / max(events, 1)
        costs = [
            (
                a.visits * per_visit + a.work * per_work + a.matches * per_event,
                (a.matches, a.work),
                rule,
            )
            for rule, a in logging.items()
        ]
        costs.sort(key=lambda item: item[:2], reverse=True)
        return [
            self._row(rule, samples.percent(cost), walks_s, records_s)
            for cost, _, rule in costs[:limit]
        ]

    def _row(self, rule: Rule, percent: float | None, walks_s: float, records_s: float) -> RuleRow:
        account = self._accounts[rule]
        # A `never` rule's match logs nothing, and shows only if it ends the walk.
        matches_s = records_s if rule.action == "always" else 0 if rule.hashed else walks_s
        if rule.list != "exit" or (rule.hashed and not self._buckets):
            walks_s = 0
        return {
            "rule": format_rule(rule, self.machine),
            "key": rule.key,
            "hashed": rule.hashed,
            "evaluations": account.evaluations if walks_s else None,
            "evaluations_per_s": round(account.evaluations / walks_s, 1) if walks_s else None,
            "matches": account.matches if matches_s else None,
            "matches_per_s": round(account.matches / matches_s, 1) if matches_s else None,
            "estimated_cpu_percent": percent if walks_s or matches_s else None,
        }
