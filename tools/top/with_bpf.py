"""The way that uses BPF: a sampler that always runs, and groups of probes attached in bursts."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import NamedTuple

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.profile.rates import Coverage, ProbedEvents, Sightings
from auditlens.gate import Gate
from auditlens.host import probing, tasks
from auditlens.probes.backends import choose_backend
from auditlens.probes.entries import ListReader
from auditlens.probes.loaded import BpfError
from auditlens.probes.perf_events import open_timer
from auditlens.top import sampler
from auditlens.top.budget import CONTINUOUS, Allowance, Bursts
from auditlens.top.maps import Tally, TallyKind
from auditlens.top.observer import EVENTS, RECORDS, RULES, WALKS, Counted, Observer, OwnCost
from auditlens.top.options import TopOptions
from auditlens.top.programs import Programs, load_programs

# For a budget of 1%: each group's share of a CPU, its credit for a burst, and its longest wait.
# The rest of the budget is for the sampler and this process. The probe on events is cheap beside
# the events themselves, and names the culprit, so it gets most. What it leaves goes to the walks.
ALLOWANCES = {
    EVENTS: Allowance(0.004, 0.040, 0.5),
    RECORDS: Allowance(0.001, 0.010, 0.25),
    WALKS: Allowance(0.002, 0.005, 0.1),
}
# What one run of a group's probe costs, in pairs of probes on the walk, whose cost is calibrated.
RUN_IN_PAIRS = {EVENTS: 0.8, RECORDS: 0.5, WALKS: 1.0}
FIRST_WALKS_SECONDS = 0.2  # a first burst during a command's start-up would be wasted on it
INTERRUPT_NS = 2000  # assumed: a program cannot time the interrupt that runs it


def allowance_of(group: str, budget: float | None) -> Allowance:
    if budget is None:
        return CONTINUOUS
    usual = ALLOWANCES[group]
    return Allowance(usual.share * budget, usual.burst_s * budget, usual.longest_wait)


class Loaded(NamedTuple):
    """The programs that a profile takes. Nothing is attached yet."""

    reader: ListReader
    programs: Programs
    why_only_the_sampler: str  # empty if there are probes too


class BpfObserver(Observer):
    def __init__(self, gate: Gate, options: TopOptions, loaded: Loaded | None = None) -> None:
        """Programs that are `loaded` already stay loaded afterwards."""
        super().__init__(gate.rules)
        self._options, self.hz = options, sampler.hz_for(options.budget)
        self._bursts: dict[str, Bursts] = {}
        self._links = ExitStack()
        self._changes = self._changes_read = 0
        self._cgroup_names = tasks.CgroupNames()
        with ExitStack() as stack:
            stack.enter_context(probing.announced())
            if not loaded:
                reader = stack.enter_context(ListReader(choose_backend("libbpf", options.btf)))
                loaded = Loaded(reader, *load_programs(options.probe, gate.rules, options.btf))
                stack.enter_context(loaded.programs)
                stack.enter_context(gate.unloading_afterwards())
            self._reader, self._programs, reason = loaded
            stack.enter_context(self._links)
            if reason:
                self.not_measured.update(dict.fromkeys((WALKS, EVENTS, RECORDS), reason))
            self._configure()
            self._held = stack.pop_all()

    def _configure(self) -> None:
        self._maps, site = self._programs.maps, self._programs.site
        self.calls.probe_ns, self.struct_offsets = (
            self._programs.prices.timed_ns,
            self._reader.struct_offsets,
        )
        base, table = sampler.parts_table()
        self._maps.fill_parts(table)
        self._maps.configure(
            text_base=base,
            own_pid=os.getpid(),
            hide_own=True,
            exit_list=self._exit_list() if site and site.shared else 0,
            scope=self._options.scope.apply(self._programs, self._links),
        )

    def _exit_list(self) -> int:
        """Without kallsyms the head shows only in a walk. If there is none, nothing needs it."""
        with suppress(AuditlensError):
            return self._reader.heads.walked
        return 0

    def _add_group(self, group: str, probes: Callable[[], AbstractContextManager[None]]) -> None:
        bursts = Bursts(
            probes,
            lambda on: self._maps.count(group, on),
            lambda: self._maps.runs(group),
            RUN_IN_PAIRS[group] * self._programs.prices.added_ns / 1e9,
            allowance_of(group, self._options.budget),
        )
        try:
            if not (group == WALKS and self._options.scope.command and self._options.budget):
                bursts.attach()
        except BpfError as error:
            self.not_measured[group] = str(error)
        else:
            self._links.callback(bursts.detach)
            self._bursts[group] = bursts

    def prepare(self) -> None:
        if self._programs.site:
            with suppress(BpfError):
                self._links.enter_context(self._programs.rule_changes())
        self._read_rules()
        self._maps.configure(auditd_pid=self.auditd_pid)
        fds = sampler.on_every_cpu(lambda cpu: open_timer(cpu, self.hz), self._attach_sampler)
        self._timers = sampler.Timers(fds, self.hz)
        if self._programs.site:
            self._add_group(EVENTS, self._programs.events)
            self._add_group(RECORDS, self._programs.records)
            self._add_group(WALKS, self._programs.walks)
            for group, bursts in self._bursts.items():
                if group != WALKS:
                    bursts.heir = self._bursts.get(WALKS)

    def _attach_sampler(self, timer: int) -> None:
        self._links.enter_context(self._programs.attached("sample", perf_event=timer))

    def begin(self) -> None:
        self._events_before = sum(self._maps.runs(EVENTS)), sum(self._maps.meter("own_events"))
        for group, bursts in self._bursts.items():
            late = group == WALKS and self._options.scope.command
            bursts.begin(FIRST_WALKS_SECONDS if late else 0)
        self._maps.configure(count_samples=True)

    def step(self) -> float:
        self._timers.vary()
        return min((bursts.step() for bursts in self._bursts.values()), default=1.0)

    def end(self) -> None:
        self._maps.configure(count_samples=False)
        for bursts in self._bursts.values():
            bursts.end()

    def detach(self) -> None:
        self._links.close()

    def _read_rules(self) -> None:
        changes = sum(self._maps.meter("rule_changes"))
        try:
            found = self._reader.identities()
        except AuditlensError as error:
            self.not_measured[RULES] = str(error)
            return
        self.not_measured.pop(RULES, None)
        self.rules, self.addresses = found.rules, found.addresses
        with suppress(AuditlensError):
            self.competitors = self._reader.competitors(len(found.addresses))
        self.ledger.load(found.by_priority, found.buckets, found.rules)
        self._changes_read = changes

    def _take(self, tally: Tally, rules_known: bool) -> None:
        """Walks of a list that was changing count for their syscalls, and for no rule."""
        call = self.calls.bounded(tally.call)
        if tally.kind == TallyKind.SAMPLE:
            self.samples.add(tally.detail, tally.hits)
        elif tally.kind == TallyKind.EVENT:
            self.ledger.events[tally.detail] += Sightings(events=tally.hits)
        elif tally.kind == TallyKind.WATCHED_LOGGING:
            self.ledger.events[tally.detail] += Sightings(watched_samples=tally.hits)
        elif tally.kind == TallyKind.UNWATCHED_LOGGING:
            self.ledger.events[tally.detail] += Sightings(unwatched_samples=tally.hits)
        elif tally.kind == TallyKind.UNWATCHED_WALK:
            self.calls.add_unwatched_samples(call, tally.hits)
        elif tally.kind == TallyKind.WALK:
            self.calls.add_walks(call, tally.hits, tally.timed, tally.sum_ns)
            if rules_known:
                self.ledger.walks[call, tally.detail] += tally.hits
        elif tally.kind == TallyKind.BUCKET and rules_known:
            self.ledger.searches[call, tally.detail] += tally.hits

    def read(self, last: bool = False) -> None:
        """Rules are read again once they have stopped changing, as reading them is costly."""
        before, self._changes = self._changes, sum(self._maps.meter("rule_changes"))
        known = self._changes == self._changes_read
        for bursts in () if last else self._bursts.values():
            bursts.settle()
        self._maps.next_epoch(auditd_pid=self.auditd_pid)
        for tally in self._maps.take_tallies():
            self._take(tally, known)
        for process, usage in self._maps.take_processes():
            self.processes.add(process, usage)
        if not known and (self._changes == before or last):
            self._read_rules()
        if self.log:
            self.log.growth()

    def _coverage(self, group: str, duration_s: float) -> Coverage:
        if not (bursts := self._bursts.get(group)):
            return Coverage(0, duration_s)
        # A run with a gap is never whole, however the clocks round.
        watched_s = min(bursts.watched_s, 0.999 * duration_s) if bursts.has_gaps else duration_s
        return Coverage(watched_s, duration_s)

    def counted(self, duration_s: float, kernel_events: int | None) -> Counted:
        records = self._coverage(RECORDS, duration_s)
        calls = self.calls.rates(self._coverage(WALKS, duration_s), self.hz)
        if EVENTS not in self._bursts:
            return Counted(records, calls)
        events = ProbedEvents(self._coverage(EVENTS, duration_s), self.ledger.everyone, self.hz)
        all_before, own_before = self._events_before
        return Counted(
            records,
            calls,
            events,
            "probes",
            sum(self._maps.meter("own_events")) - own_before,
            sum(self._maps.runs(EVENTS)) - all_before,
        )

    def own_cost(self) -> OwnCost:
        by_cpu = zip(self._maps.meter("sampler_ns"), self._maps.meter("samples"))
        return OwnCost(
            max(ns + INTERRUPT_NS * samples for ns, samples in by_cpu) / 1e9,
            sum(bursts.spent_s for bursts in self._bursts.values()),
            str(self._programs.site) if self._programs.site else None,
            sum(self._maps.meter("sibling_samples")),
        )

    def other_addresses(self) -> Counter[int]:
        return Counter(self._maps.other_addresses())

    def dropped(self) -> dict[str, int]:
        return {
            "tallies": sum(self._maps.meter("tallies_dropped")),
            "processes": sum(self._maps.meter("processes_dropped")),
            "symbols": sum(self._maps.meter("symbols_dropped")),
        }

    def cgroup_path(self, cgroup: int) -> str | None:
        return self._cgroup_names(cgroup)
