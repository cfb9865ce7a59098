"""`latency`: passing the gate, and timing every walk for a while."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from auditlens.analysis.gate.decision import Wish
from auditlens.analysis.schema import Latency
from auditlens.analysis.terms import BackendChoice, ProbeChoice
from auditlens.gate import work
from auditlens.gate.checks import pass_gate_for_bpf
from auditlens.host import checks, probing
from auditlens.probes.backends import choose_backend
from auditlens.probes.entries import ListReader
from auditlens.probes.latency import open_probe


@dataclass(frozen=True)
class TimingOptions:
    probe: ProbeChoice = "auto"
    backend: BackendChoice = "auto"
    btf: str | None = None
    wish: Wish = Wish.AUTO
    family_only: bool = False  # time only the processes that the workload starts


@contextmanager
def timed_walks(
    options: TimingOptions, workload: Callable[[], object], warn: Callable[[str], None]
) -> Iterator[Latency]:
    """The programs unload when the block ends. That can take seconds, so show the result in it."""
    gate = pass_gate_for_bpf(options.wish, work.bpf(), warn)
    with ExitStack() as stack:
        stack.enter_context(probing.announced())
        reader = stack.enter_context(ListReader(choose_backend(options.backend, options.btf)))
        probe = stack.enter_context(open_probe(options.probe, gate.rules, reader))
        stack.enter_context(gate.unloading_afterwards())
        latency = probe.measure(workload, family_only=options.family_only)
        if not latency["samples"]:
            checks.insist(checks.check_context(reader.context_address))
        yield latency
