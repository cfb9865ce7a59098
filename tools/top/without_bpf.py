"""The way that loads nothing: call chains from perf's timer, /proc/kcore, and auditd's log."""

from __future__ import annotations

import os
import platform
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.profile.log_slices import RuleFinder, events_in
from auditlens.analysis.profile.parts import BITS, OUT_OF_SCOPE, bits_part
from auditlens.analysis.profile.processes import Process, Usage
from auditlens.analysis.profile.rates import Coverage, LoggedEvents, Sightings
from auditlens.analysis.rules.model import Rule
from auditlens.host import facts, identity
from auditlens.probes import perf_events
from auditlens.probes.memory_lists import MemoryLists
from auditlens.top import sampler
from auditlens.top.daemon_log import SLICE_BYTES, Slice
from auditlens.top.lineage import Lineage
from auditlens.top.observer import EVENTS, RECORDS, RULES, WALKS, Counted, Observer, OwnCost
from auditlens.top.rings import Ring, RingRecordKind, sample_in
from auditlens.top.scope import Scope

MOST_SAMPLES_PER_S = 4000  # over all CPUs, since this process has to read each one
SAMPLE_NS = 8000  # assumed: the interrupt, and unwinding the stack
SLICES_PER_PERCENT = 48  # of the log, at each reading
ADDRESSES_KEPT = 16384
EVENT_BYTES = 500  # the least that an event takes in the log
NO_RULE = 0  # a priority that none has
_IDS = struct.Struct("II")


class SamplingObserver(Observer):
    def __init__(
        self, rules: list[Rule], scope: Scope, budget: float | None, sparing: bool
    ) -> None:
        """With `sparing`, a rule logs our calls, so a reserve stands for the competing lines."""
        super().__init__(rules)
        self._sparing = sparing
        cpus = len(facts.online_cpu_numbers())
        self.hz = min(sampler.hz_for(budget), MOST_SAMPLES_PER_S / cpus)
        self.not_measured = dict.fromkeys((WALKS, RECORDS), "that takes BPF, which is not in use")
        self._slices = max(round(SLICES_PER_PERCENT * (budget or 1)), 8)
        self._lineage, self._own_pid = Lineage(scope), os.getpid()
        self._parts = sampler.parts_table()
        self._rings: list[Ring] = []
        self._most_samples = self._sibling_samples = 0
        self._others, self._dropped = Counter[int](), Counter[str]()
        self._bytes_read, self._heaviest_slice = 0, 1.0
        self._own_events = self._all_events = 0.0
        self._load_rules()
        fds = sampler.on_every_cpu(self._open_timer, self._keep_ring)
        self._timers, self._fds = sampler.Timers(fds, self.hz), fds

    def _open_timer(self, cpu: int) -> int:
        return perf_events.open_chain_timer(cpu, self.hz)

    def _keep_ring(self, timer: int) -> None:
        self._rings.append(self._held.enter_context(closing(Ring(timer, self.hz))))

    def _load_rules(self) -> None:
        """The log shows no priorities, so the rules' places stand in for them."""
        logging = [rule for rule in self.rules if rule.list in ("exit", "task")]
        self._priorities = {rule: len(logging) - place for place, rule in enumerate(logging)}
        self.ledger.load({priority: rule for rule, priority in self._priorities.items()}, {}, [])
        self._finder = RuleFinder(self.rules, platform.machine())
        try:
            with closing(MemoryLists()) as lists:
                self.addresses, self.struct_offsets = (
                    lists.addresses_of(self.rules),
                    lists.struct_offsets,
                )
                if not self._sparing:
                    self.competitors = lists.competitors(len(self.addresses))
        except AuditlensError as error:
            self.not_measured[f"{RULES}.layout"] = str(error)

    def begin(self) -> None:
        for fd in self._fds:
            perf_events.enable(fd, True)

    def end(self) -> None:
        for fd in self._fds:
            perf_events.enable(fd, False)

    def step(self) -> float:
        self._timers.vary()
        self._take_samples()
        return 1.0

    def _count_other(self, address: int) -> None:
        if len(self._others) < ADDRESSES_KEPT or address | 15 in self._others:
            self._others[address | 15] += 1
        else:
            self._dropped["symbols"] += 1

    def _take_sample(self, body: bytes, causes: Counter[tuple[Process | None, int]]) -> None:
        pid, chain = sample_in(body)
        if pid in (0, self._own_pid):
            return
        if identity.is_own(self._lineage.comm(pid)):
            self._sibling_samples += 1
            return
        bits = BITS["daemon"] if pid == self.auditd_pid else self._parts.on(chain)
        if not self._lineage.in_scope(pid):
            causes[None, bits | OUT_OF_SCOPE] += 1
        elif bits:
            causes[self._lineage.process(pid), bits] += 1
        else:
            causes[None, 0] += 1
            if chain:
                self._count_other(chain[0])

    def _take_samples(self) -> None:
        """In order of time over all CPUs, so that a sample gets the name that its process had."""
        causes: Counter[tuple[Process | None, int]] = Counter()
        by_cpu = [list(ring.take()) for ring in self._rings]
        self._most_samples += max(map(len, by_cpu), default=0)
        for _, kind, body in sorted(entry for entries in by_cpu for entry in entries):
            if kind == RingRecordKind.SAMPLE:
                self._take_sample(body, causes)
            elif kind == RingRecordKind.LOST:
                self._dropped["samples"] += struct.unpack_from("8xQ", body)[0]
            elif kind == RingRecordKind.FORK:
                pid, parent = _IDS.unpack_from(body)
                if pid != parent:  # or else it is a new thread
                    self._lineage.forked(pid, parent)
            elif kind == RingRecordKind.COMM:
                pid, thread = _IDS.unpack_from(body)
                if pid == thread:
                    comm = body[_IDS.size :].partition(b"\0")[0]
                    self._lineage.renamed(pid, comm.decode(errors="backslashreplace"))
        for (process, bits), count in causes.items():
            self.samples.add(bits, count)
            if process:
                logging = count if bits_part(bits) == "formatting" else 0
                sightings = Sightings(unwatched_samples=logging)
                self.processes.add(process, Usage(count, logged=sightings))

    def _take_slices(self, pieces: Iterable[Slice]) -> None:
        """They come from one part of the log, in order, and so share one weight."""
        by_rule: dict[int, Counter[int]] = defaultdict(Counter)
        by_process: dict[Process, Counter[int]] = defaultdict(Counter)
        weight = 1.0
        for stretch, piece in enumerate(pieces):
            weight = piece.weight
            self._bytes_read += piece.end - piece.start
            for event in events_in(piece.text, piece.start, piece.end, self._finder):
                self._all_events += weight
                if identity.is_own(event.comm):
                    self._own_events += weight
                elif self._lineage.in_scope(event.pid):
                    by_rule[self._priorities[event.rule] if event.rule else NO_RULE][stretch] += 1
                    by_process[self._lineage.process(event.pid, event.comm)][stretch] += 1
        for priority, counts in by_rule.items():
            self.ledger.events[priority] += Sightings.in_slices(counts, weight)
        for process, counts in by_process.items():
            self.processes.add(process, Usage(logged=Sightings.in_slices(counts, weight)))
        self._heaviest_slice = max(self._heaviest_slice, weight)

    def read(self, last: bool = False) -> None:
        self._take_samples()
        if not self.log:
            return
        if EVENTS in self.not_measured:
            self.log.growth()
            return
        try:
            for part in self.log.growth():
                self._take_slices(self.log.slices(part, self._slices))
        except OSError as error:
            self.not_measured[EVENTS] = f"cannot read {self.log.path}: {error.strerror}"

    def counted(self, duration_s: float, kernel_events: int | None) -> Counted:
        nothing = Counted(Coverage(0, duration_s))
        if not self.log or EVENTS in self.not_measured:
            return nothing
        missing = max((kernel_events or 0) - self._all_events, 0)
        if missing and not self._all_events:
            return nothing
        share = min(self._bytes_read / self.log.grown, 1) if self.log.grown else 1.0
        if missing:
            share *= self._all_events / (self._all_events + missing)
        # By the rule of three, so many events could lie between the slices and never be seen.
        between = 3 * (self._heaviest_slice - 1) * SLICE_BYTES / EVENT_BYTES
        events = LoggedEvents(duration_s, share, between, missing)
        return Counted(
            nothing.records,
            events=events,
            events_source="log",
            own_events=self._own_events,
            all_events=self._all_events,
        )

    def own_cost(self) -> OwnCost:
        return OwnCost(self._most_samples * SAMPLE_NS / 1e9, sibling_samples=self._sibling_samples)

    def other_addresses(self) -> Counter[int]:
        return self._others

    def dropped(self) -> dict[str, int]:
        return {**super().dropped(), "samples": 0, **self._dropped}

    def cgroup_path(self, cgroup: int) -> str | None:
        return self._lineage.cgroup_path(cgroup)
