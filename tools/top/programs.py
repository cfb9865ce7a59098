"""Loading the programs of `top` with the best probes that attach, and pricing those probes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from auditlens.analysis.histogram import Timings
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.terms import ProbeChoice
from auditlens.host import symbols
from auditlens.probes.libbpf import BpfObject
from auditlens.probes.loaded import BpfError
from auditlens.probes.sites import ProbeSite, walk_sites
from auditlens.probes.walk import QUICK, IdleLoop, ProgramPair, WalkProbe, first_that_attaches
from auditlens.top.maps import TallyKind, TopMaps


class EntryProbe(NamedTuple):
    """A kernel function, and the two programs that the PROBE macro makes for it."""

    function: str
    fentry: str
    kprobe: str


EVENT = EntryProbe("audit_log_exit", "fentry_event", "kprobe_event")
RECORD_START = EntryProbe("audit_log_start", "fentry_record_start", "kprobe_record_start")
RECORD_END = EntryProbe("audit_log_end", "fentry_record_end", "kprobe_record_end")
RULE_CHANGE = EntryProbe("audit_rule_change", "fentry_rule_change", "kprobe_rule_change")
ENTRY_PROBES = (EVENT, RECORD_START, RECORD_END, RULE_CHANGE)


@dataclass(frozen=True)
class Prices:
    added_ns: float = 0.0  # what a pair of probes adds to a syscall
    timed_ns: float = 0.0  # how much of that lies between their two readings of the clock


def _probe_at(site: ProbeSite) -> WalkProbe:
    if site.probe == "kprobe":
        pair = ProgramPair("kprobe_walk_entry", "kprobe_walk_exit")
        return WalkProbe(site, pair, pair)
    on_entry = "fentry_walk_entry" if site.shared else "fentry_plain_entry"
    on_idle = ProgramPair("fentry_idle_entry", "fentry_idle_exit")
    return WalkProbe(site, ProgramPair(on_entry, "fentry_walk_exit"), on_idle)


class Programs(BpfObject):
    """With no `site`, only the sampler."""

    def __init__(self, site: ProbeSite | None, rules: Sequence[Rule], btf: str | None) -> None:
        self.site, self.prices = site, Prices()
        self._walk = _probe_at(site) if site else None
        # By program, the function that it goes on.
        self._fentries: dict[str, str] = {}
        self._kprobes: dict[str, str] = {}
        names = ["sample", "follow_fork"]
        if self._walk:
            self._fentries.update(self._walk.fentry_functions)
            self._place_entry_probes(self._walk.site)
            names += [*self._walk.programs, *self._fentries, *self._kprobes]
        super().__init__("top", names, self._fentries, btf)
        try:
            self.maps = TopMaps(self)
            if self._walk:
                self._walk.try_attaching(self)
                self.prices = self._price(self._walk, IdleLoop(rules, QUICK))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Programs:
        return self

    def _place_entry_probes(self, site: ProbeSite) -> None:
        """They are of the walk's kind, except on a compiler's clone, which has no BTF."""
        for probe in ENTRY_PROBES:
            variants = symbols.variants(probe.function)
            if site.probe == "fentry" and probe.function in variants:
                self._fentries[probe.fentry] = probe.function
            elif variants:
                self._kprobes[probe.kprobe] = min(variants, key=len)

    def _price(self, walk: WalkProbe, loop: IdleLoop) -> Prices:
        timings = Timings()

        def so_far() -> Timings:
            nonlocal timings
            self.maps.next_epoch()
            for tally in self.maps.take_tallies():
                if tally.kind == TallyKind.WALK:
                    timings += Timings(samples=tally.timed, sum_ns=tally.sum_ns)
            return timings

        bare_call_ns = min(loop.rounds())
        self.maps.configure(count_walks=True)
        timed_ns, probed_call_ns = walk.calibrate(self, loop, so_far)
        self.maps.configure(count_walks=False)
        # Noise can hide the difference, but the pair takes at least twice what lies inside it.
        return Prices(max(probed_call_ns - bare_call_ns, 2 * timed_ns), timed_ns)

    def walks(self) -> AbstractContextManager[None]:
        assert self._walk
        return self._walk.attached(self)

    @contextmanager
    def _attach_in_order(self, *probes: EntryProbe) -> Iterator[None]:
        with ExitStack() as stack:
            for probe in probes:
                if probe.fentry in self._fentries:
                    stack.enter_context(self.attached(probe.fentry))
                elif probe.kprobe in self._kprobes:
                    stack.enter_context(self.attached(probe.kprobe, self._kprobes[probe.kprobe]))
                else:
                    raise BpfError(f"the compiler inlined {probe.function}")
            yield

    def events(self) -> AbstractContextManager[None]:
        return self._attach_in_order(EVENT)

    def records(self) -> AbstractContextManager[None]:
        return self._attach_in_order(RECORD_END, RECORD_START)

    def rule_changes(self) -> AbstractContextManager[None]:
        return self._attach_in_order(RULE_CHANGE)


def load_programs(
    probe: ProbeChoice, rules: Sequence[Rule], btf: str | None
) -> tuple[Programs, str]:
    """The programs, and if they are only the sampler, why."""
    opened, failures = first_that_attaches(
        walk_sites(probe), lambda site: Programs(site, rules, btf)
    )
    if opened:
        return opened, ""
    reason = "the compiler inlined the walk, or left only a clone without BTF"
    if failures:
        site, error = failures.popitem()
        reason = f"no probe attaches ({site}: {error})"
    return Programs(None, rules, btf), reason
