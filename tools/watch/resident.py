"""The BPF programs of `watch`. They are loaded once, and only a capture attaches them."""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import SMALLEST_BACKLOG, Way, Wish, lack_of_room
from auditlens.analysis.gate.footprint import excludes_bpf_records
from auditlens.analysis.incidents.changes import Policy
from auditlens.gate import Gate, work
from auditlens.host import checks, facts, probing
from auditlens.probes.backends import Backend, choose_backend
from auditlens.probes.checked import Heads
from auditlens.probes.entries import ListReader
from auditlens.probes.heads import find_heads
from auditlens.probes.perf_events import open_timer
from auditlens.top.programs import Programs, load_programs
from auditlens.top.with_bpf import Loaded
from auditlens.watch.options import WatchOptions


class _ResidentReader(ListReader):
    """Finding the lists can load a program, so that is tried at the start and never again."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._found: Heads | AuditlensError
        try:
            self._found = find_heads(self, backend)
        except AuditlensError as error:
            self._found = error

    @cached_property
    def heads(self) -> Heads:
        if isinstance(self._found, AuditlensError):
            raise self._found
        return self._found


def _attach_once(programs: Programs) -> None:
    """The first time that libbpf attaches to a timer, it loads a program to test the kernel."""
    timer = open_timer(facts.online_cpu_numbers()[0], 1)
    with programs.attached("sample", perf_event=timer):
        pass


class Resident:
    def __init__(self, gate: Gate, options: WatchOptions) -> None:
        self._gate, self._held = gate, ExitStack()
        self.loaded: Loaded | None = None
        self._harmless_under: Policy | None = None
        choice = gate.choose(work.sampling(len(gate.rules)))
        self.reason = choice.reason  # for loading them, or for not doing so
        if choice.way is Way.BPF:
            try:
                self._load(options)
            except (AuditlensError, OSError) as error:
                if options.btf:  # the user's own file is at fault
                    raise
                self.reason = f"BPF does not work here: {error}"

    def _load(self, options: WatchOptions) -> None:
        checks.require(checks.TRACING)
        with probing.announced(), ExitStack() as stack:
            reader = stack.enter_context(_ResidentReader(choose_backend("libbpf", options.btf)))
            loaded = Loaded(reader, *load_programs("auto", self._gate.rules, options.btf))
            stack.enter_context(loaded.programs)
            stack.enter_context(self._gate.unloading_afterwards())
            _attach_once(loaded.programs)
            self.loaded, self._held = loaded, stack.pop_all()

    def close(self) -> None:
        self.loaded = None
        self._held.close()

    def leave_if_hardened(self, policy: Policy) -> bool:
        """Under -f 2 the unloads at our end could panic the host, so they are done in a calm.

        Returns whether the programs were unloaded now.
        """
        gate = self._gate
        if not (self.loaded and gate.state and gate.state.panics) or gate.wish is Wish.ALLOW_BPF:
            return False
        if gate.state.in_trouble or policy is self._harmless_under:
            return False
        too_small = 0 < gate.state.status["backlog_limit"] < 2 * SMALLEST_BACKLOG
        if too_small or lack_of_room(gate.state, SMALLEST_BACKLOG):
            return False  # unloading now would itself be the panic
        if excludes_bpf_records(policy.rules):
            self._harmless_under = policy
            return False
        self.reason = "the failure mode became 2 (-f 2), so the programs were unloaded"
        self.close()
        return True
