"""Taking a sample of this host's syscalls: passing the gate, counting, and describing the host."""

from __future__ import annotations

import platform
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import MANY_RECORDS, Choice, Way, Wish
from auditlens.analysis.impact.sample import SAMPLE_FORMAT, Sample, stored
from auditlens.analysis.rules.calls import reach
from auditlens.analysis.rules.model import ALL_SYSCALLS, Rule
from auditlens.gate import Gate, work
from auditlens.host import checks, facts, probing, userland
from auditlens.impact import surroundings
from auditlens.impact.decoding import Decoder
from auditlens.impact.mounts import Mounts
from auditlens.impact.stretches import Recorder
from auditlens.impact.tap import Tap
from auditlens.impact.with_bpf import BpfTap
from auditlens.impact.without_bpf import PerfTap
from auditlens.native import binary
from auditlens.probes.libbpf import BpfObject

ELSEWHERE = "take a sample on a host like this one with -o, and judge it with --sample"


@dataclass(frozen=True)
class SamplingOptions:
    seconds: float
    budget: float | None = 1.0  # percent of a CPU; None keeps the probe attached
    btf: str | None = None
    wish: Wish = Wish.AUTO


def _calls_logged_by(rules: Iterable[Rule]) -> int:
    """Leaving out rules on every call, which would single out none."""
    calls = 0
    for rule in rules:
        is_selective = rule.mask != ALL_SYSCALLS or rule.field("perm")
        if rule.list == "exit" and rule.action == "always" and is_selective:
            calls |= reach(rule, platform.machine())
    return calls


def _load_program(gate: Gate, btf: str | None, stack: ExitStack) -> BpfObject:
    stack.enter_context(probing.announced())
    bpf = stack.enter_context(BpfObject("calls", ["sample_call"], btf=btf))
    stack.enter_context(gate.unloading_afterwards())
    return bpf


def _open_tap(
    gate: Gate, proposed: Sequence[Rule], options: SamplingOptions, stack: ExitStack
) -> tuple[Tap, Choice]:
    assert gate.state
    checks.require(checks.TRACING)
    auditd_pid, has_labels = gate.state.status["pid"], surroundings.log_style()["has_labels"]
    wanted = _calls_logged_by([*proposed, *gate.rules])
    without_bpf = work.sampling_calls_without_bpf(options.seconds)
    choice = gate.choose(without_bpf, work.sampling_calls_with_bpf(options.seconds))
    if choice.way is Way.BPF:
        try:
            bpf = _load_program(gate, options.btf, stack)
        except AuditlensError as error:
            if options.btf:  # the user's own file is at fault
                raise
            choice = gate.fall_back(without_bpf, f"BPF does not work here: {error}")
        else:
            decoder = Decoder(Mounts(Path("/proc/self/mountinfo").read_bytes()), has_labels)
            return BpfTap(bpf, decoder, auditd_pid, wanted), choice
    if choice.way is Way.STATUS_ONLY:
        raise AuditlensError(f"sampling is not safe here: {choice.reason}", ELSEWHERE)
    if choice.records > MANY_RECORDS:
        raise AuditlensError(
            f"the loaded rules would log up to {choice.records:,} records of the sampling itself",
            f"use a shorter --duration, or {ELSEWHERE}",
        )
    return PerfTap(auditd_pid, has_labels, wanted), choice


def _speed(gate: Gate, clock: str) -> float | None:
    if clock == "instructions":
        return 1.0
    with suppress(AuditlensError):
        if not gate.refusal(work.launching(binary("pace"))):
            return surroundings.ns_per_instruction()
    return None


def take_sample(
    proposed: Sequence[Rule],
    options: SamplingOptions,
    ended: Callable[[], bool],
    on_start: Callable[[], None],
) -> Sample:
    checks.require(checks.ACCESS)
    gate = Gate(options.wish)
    if not gate.state:
        raise AuditlensError(f"audit does not answer: {gate.error}", ELSEWHERE)
    with ExitStack() as stack:
        tap, choice = _open_tap(gate, proposed, options, stack)
        clock = gate.machine()["clock"]
        speed = _speed(gate, clock)
        start, busy, own = time.monotonic(), surroundings.busy_seconds(), time.process_time()
        recorder = Recorder(tap, options.budget)
        recorder.run(options.seconds, ended, on_start)
        seconds, own = time.monotonic() - start, time.process_time() - own + recorder.probe_s
        busy = max(surroundings.busy_seconds() - busy - own, 0)
        sorts = tap.sorts()
    places = {index: str(place) for place, index in enumerate(sorts)}
    may_launch = not gate.refusal(work.launching("ausearch", libraries=8))
    return Sample(
        sample_format=SAMPLE_FORMAT,
        recorded_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        host=platform.node(),
        kernel=platform.release(),
        machine=platform.machine(),
        auditctl=userland.auditctl_version() if may_launch else None,
        clock=clock,
        way=choice.way.value,
        why_that_way=choice.reason,
        cpus=len(facts.online_cpu_numbers()),
        busy_cores=round(busy / seconds, 4),
        ns_per_instruction=speed,
        overhead_percent=round(100 * own / seconds, 2),
        probe_share=round(recorder.probe_share, 4),
        status=dict(gate.state.status),
        auditd=gate.state.daemon,
        log=surroundings.log_style(),
        loaded=list(map(stored, gate.rules)),
        links=surroundings.links_for([*proposed, *gate.rules]),
        calls_without_context=tap.calls_without_context,
        sorts=list(sorts.values()),
        stretches=[stretch.stored(places) for stretch in recorder.stretches],
    )
