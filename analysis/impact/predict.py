"""A proposal's figures: what it adds to the log and to the CPUs, for each new rule and in all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from auditlens.analysis.impact import rates
from auditlens.analysis.impact.headroom import Demand, headroom
from auditlens.analysis.impact.load import NOTHING, Load, Logging
from auditlens.analysis.impact.policy import Policy
from auditlens.analysis.impact.proposal import Proposal
from auditlens.analysis.impact.sample import Sample
from auditlens.analysis.impact.schema import Added, Amounts, Headroom, RuleImpact
from auditlens.analysis.logs import breakdown
from auditlens.analysis.profile.rates import Range, total_of
from auditlens.analysis.profile.volume import DAY
from auditlens.analysis.profile_schema import Interval
from auditlens.analysis.rules import price
from auditlens.analysis.rules.line import Line

SIZE_ERROR = 1.15  # the factor by which a modelled record's length may be out
PRICE_ERROR = 1.4  # and modelled instructions, between kernels and ways of scheduling auditd
# A CPU runs the kernel's instructions more slowly than those of the tight loop that timed it. This
# factor is assumed, and holds for every clock but the instruction clock.
SLOWER_THAN_A_LOOP = Range(1, 1.5, 3)
IDLE_CORES = 0.02  # with less running, a share of it means nothing


@dataclass(frozen=True)
class Prediction:
    rules: list[RuleImpact]
    added: Added
    total: Amounts
    backlog: Headroom
    calls_per_s: Range
    hidden_share: float  # of the calls, by `never,task`


def _rounded(amount: Range, digits: int) -> tuple[float, Interval]:
    low, likely, high = (round(end, digits) + 0 for end in amount)
    return likely, (min(low, likely), max(high, likely))


def _net(likely: float, gained: Range, dropped: Range) -> Range:
    """The likely figure also has events that only change in size, as when a record is excluded."""
    below = gained.likely - gained.low + dropped.high - dropped.likely
    above = gained.high - gained.likely + dropped.likely - dropped.low
    return Range(likely - below, likely, likely + above)


def _times(amount: Range, factor: Range) -> Range:
    """The amount may be a saving, which is negative."""
    ends = [end * scale for end in amount for scale in factor]
    return Range(min(ends), amount.likely * factor.likely, max(ends))


def _widened(amount: Range, factor: float) -> Range:
    return _times(amount, Range(1 / factor, 1, factor))


class _Model:
    def __init__(self, proposal: Proposal, sample: Sample) -> None:
        self._sample, self._status = sample, proposal.status
        self._unsampled = proposal.unsampled
        self.call_rates = rates.call_rates(sample)
        loaded = proposal.loaded if sample["status"].get("enabled") else []
        self.before = Load(Policy(loaded, sample), sample, self.call_rates)
        self.after = Load(Policy(proposal.rules, sample, proposal.guessed), sample, self.call_rates)
        self._gained, self._dropped = self.after.beyond(self.before), self.before.beyond(self.after)
        self._wake_up = self._wake_up_price()
        walks = self.after.walk_instructions - self.before.walk_instructions
        logging = self._added(lambda logging: self.instructions(logging, 0))
        self.added_instructions = total_of([logging, Range.exactly(walks)])

    def _added(self, measure: Callable[[Logging], Range]) -> Range:
        likely = measure(self.after.total).likely - measure(self.before.total).likely
        return _net(likely, measure(self._gained), measure(self._dropped))

    def _wake_up_price(self) -> float:
        """The daemons wake for each event, unless events come so close together as to queue."""
        events, speed = self.after.total.events.likely, self._sample["ns_per_instruction"]
        if not (events and speed):
            return price.wake_up_price(self._sample["log"]["enriched"])
        between = self._sample["busy_cores"] * 1e9 / speed / events
        closeness = min(between / price.EVENTS_QUEUE_WITHIN, 1)
        return price.wake_up_price(self._sample["log"]["enriched"]) * closeness

    def instructions(self, logging: Logging, walks: float) -> Range:
        waking = logging.events.scaled(self._wake_up)
        parts = (
            logging.caller_instructions,
            logging.daemon_instructions,
            waking,
            Range.exactly(walks),
        )
        return total_of(parts)

    def _all_of(self, load: Load) -> Range:
        return self.instructions(load.total, load.walk_instructions)

    def cores(self, instructions: Range) -> Range | None:
        if not (speed := self._sample["ns_per_instruction"]):
            return None
        slower = Range.exactly(1) if self._sample["clock"] == "instructions" else SLOWER_THAN_A_LOOP
        return _widened(_times(instructions.scaled(speed / 1e9), slower), PRICE_ERROR)

    def pace(self) -> Range:
        """The share of its present rate at which the workload would run.

        It is likely to slow only as far as the CPUs run out. At worst all of it waits for the CPU.
        """
        busy, added = self._sample["busy_cores"], self.cores(self.added_instructions)
        if not added or added.likely <= 0 or busy < IDLE_CORES:
            return Range.exactly(1)
        likely = min(self._sample["cpus"] / (busy + added.likely), 1)
        return Range(min(busy / (busy + added.high), likely), likely, 1)

    def amounts(self, events: Range, size: Range, instructions: Range, is_open: bool) -> Amounts:
        """If nothing is seen to be logged, and the question `is_open`, the figures are null."""
        pace, is_known = self.pace(), events.likely or not is_open
        events_per_s, events_bounds = _rounded(_times(events, pace), 2)
        daily, daily_bounds = _rounded(_widened(_times(size, pace).scaled(DAY), SIZE_ERROR), 0)
        cores = self.cores(instructions.scaled(pace.likely))
        cpu_cores, cpu_bounds = _rounded(cores, 5) if cores else (None, None)
        return {
            "events_per_s": events_per_s if is_known else None,
            "events_per_s_ci95": events_bounds,
            "bytes_per_day": daily if is_known else None,
            "bytes_per_day_ci95": daily_bounds,
            "cpu_cores": cpu_cores,
            "cpu_cores_ci95": cpu_bounds,
        }

    def of_a_line(self, line: Line) -> RuleImpact:
        logging = self.after.by_rule.get(line.rule, Logging())
        instructions = self.instructions(logging, self.after.walk_by_rule.get(line.rule, 0))
        is_open = bool(logging.undecided) or line in self._unsampled
        kinds = [kind for kind in self.after.kinds_by_rule[line.rule] if kind.bytes]
        return {
            "rule": line.text.strip(),
            "key": line.rule.key,
            "file": line.file,
            "line": line.number,
            **self.amounts(logging.events, logging.bytes, instructions, is_open),
            "undecided_per_s": round(logging.undecided, 2),
            "program": breakdown.leader(breakdown.by_program(kinds)),
            "path_prefix": breakdown.main_prefix(kinds),
        }

    def added(self) -> Added:
        events, size = self._added(attrgetter("events")), self._added(attrgetter("bytes"))
        busy = self._sample["busy_cores"]
        percent, bounds = None, None
        if (cores := self.cores(self.added_instructions)) and busy >= IDLE_CORES:
            lost = Range(*(100 * end / max(busy + end, busy / 10) for end in cores))
            percent, bounds = _rounded(lost, 1)
        return {
            **self.amounts(events, size, self.added_instructions, bool(self._gained.undecided)),
            "throughput_lost_percent": percent,
            "throughput_lost_percent_ci95": bounds,
        }

    def total(self) -> Amounts:
        total = self.after.total
        return self.amounts(
            total.events, total.bytes, self._all_of(self.after), bool(total.undecided)
        )

    def headroom(self) -> Headroom:
        """A burst is not slowed in time for the backlog, so the peak is at the present rates."""
        stretches, sizes = self._sample["stretches"], self.after.size_by_sort
        peak = rates.peak_of(stretches, {place: size.records for place, size in sizes.items()})
        work = rates.peak_of(stretches, {p: size.daemon_instructions for p, size in sizes.items()})
        cores = self.cores(Range.exactly(work))
        # The intervals may reach above the peak, as where calls are undecided.
        total = self.after.total
        most_cores = self.cores(Range.exactly(max(work, total.daemon_instructions.high)))
        demand = Demand(
            peak,
            total.records.high,
            cores.likely if cores else None,
            most_cores.likely if most_cores else None,
        )
        return headroom(self._status, self._sample["auditd"], demand)


def predict(proposal: Proposal, sample: Sample) -> Prediction:
    model = _Model(proposal, sample)
    rows = sorted(
        map(model.of_a_line, proposal.new_lines),
        key=lambda row: (
            -(row["bytes_per_day"] or 0),
            -row["bytes_per_day_ci95"][1],
            -(row["cpu_cores"] or 0),
        ),
    )
    calls = total_of([NOTHING, *model.call_rates.values()])
    hidden = model.after.hidden_calls / calls.likely if calls.likely else 0
    return Prediction(rows, model.added(), model.total(), model.headroom(), calls, hidden)
