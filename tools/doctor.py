"""What can be measured here, with which probes, and how to fix what cannot."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cached_property, partial

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import Choice, Way, Wish
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.readiness import CheckRow, Readiness, readiness_of
from auditlens.analysis.terms import BackendChoice, ProbeKind
from auditlens.bench.measure import Runner
from auditlens.gate import Gate, programs, work
from auditlens.gate.checks import check_audit, check_backlog, check_context_by_rules, check_rules
from auditlens.host import checks, facts, probing
from auditlens.host.checks import Check, CheckResult
from auditlens.native import binary
from auditlens.probes.backends import KERNEL_BTF, choose_backend
from auditlens.probes.entries import ListReader
from auditlens.probes.latency import NoProbeError, open_probe
from auditlens.probes.memory_lists import MemoryLists
from auditlens.probes.perf_events import open_chain_timer
from auditlens.probes.sites import ProbeSite


class _Tracing:
    """The checks that load BPF programs. A warning names the fallback that is in use."""

    def __init__(
        self, gate: Gate, backend: BackendChoice, btf: str | None, stack: ExitStack
    ) -> None:
        self._gate, self._backend, self._btf, self._stack = gate, backend, btf, stack
        self._attached: dict[ProbeSite, float] = {}  # and what each adds to a sample

    @cached_property
    def _reader(self) -> ListReader:
        reader = self._stack.enter_context(ListReader(choose_backend(self._backend, self._btf)))
        self._stack.enter_context(self._gate.unloading_afterwards())
        return reader

    @property
    def has_btf(self) -> bool:
        return bool(self._btf) or os.path.exists(KERNEL_BTF)

    def types(self) -> CheckResult:
        backend = choose_backend(self._backend, self._btf)
        if backend.name == "libbpf":
            return CheckResult("ok", f"libbpf, with {backend.btf or KERNEL_BTF}")
        if self._backend == "bcc":
            return CheckResult("ok", "BCC, with the kernel's headers")
        return CheckResult(
            "warn",
            "this kernel has no BTF; BCC compiles against its headers instead",
            "`top` measures without BPF, unless it is given the kernel's BTF as --btf FILE",
        )

    def trigger(self) -> CheckResult:
        if self._reader.on_demand:
            return CheckResult("ok", "the list readers run on demand, with nothing attached")
        return CheckResult(
            "warn", "no BPF_PROG_TEST_RUN; the list readers attach to task_rename for a moment"
        )

    def contexts(self) -> CheckResult:
        own = checks.check_context(self._reader.context_address)
        without, total = self._reader.processes_without_context()
        if own.status == "ok" and without:
            return CheckResult(
                "warn",
                f"{len(without)} of {total} processes have no audit context, and are neither "
                f"audited nor measured (such as process {without[0]})",
                "boot with audit=1, or restart them; a never,task rule has the same effect",
            )
        return own

    def head(self) -> CheckResult:
        if (source := self._reader.heads.source) == "kallsyms":
            return CheckResult("ok", "audit_filter_list is in kallsyms")
        return CheckResult("warn", f"no audit_filter_list in kallsyms; found it from a {source}")

    def entries(self) -> CheckResult:
        count = len(self._reader.snapshot().entries)
        return CheckResult("ok", f"read {count} entries of the exit list")

    def probe(self, kind: ProbeKind) -> CheckResult:
        try:
            with probing.announced(), open_probe(kind, self._gate.rules, self._reader) as probe:
                self._attached[probe.site] = probe.probe_cost_ns
        except NoProbeError as error:
            return CheckResult("warn", f"no {kind}: {error.details[0]}")
        return CheckResult("ok", f"{probe.site} attaches")

    def probes(self) -> CheckResult:
        if not self._attached:
            return CheckResult(
                "warn", "no probe attaches, so records have addresses and no latency"
            )
        site, cost = next(iter(self._attached.items()))
        detail = f"{site}, which adds {cost:.0f} ns to a sample"
        if site.whole_hook:
            return CheckResult(
                "warn", f"the walk is inlined, so the whole exit hook is timed: {detail}"
            )
        return CheckResult("ok", detail)


def _way(choice: Choice) -> CheckResult:
    records = f"up to {choice.records:,} audit records" if choice.records else "no audit record"
    if choice.way is Way.BPF:
        return CheckResult("ok", f"with BPF: {choice.reason}; `top` causes {records}")
    if choice.way is Way.NO_BPF:
        return CheckResult(
            "warn",
            f"without BPF: {choice.reason}; `top` causes {records}",
            "`top` has no syscall rates, and records have no latency; --allow-bpf overrides this",
        )
    return CheckResult(
        "fail",
        f"`top` reads only audit's status, and `record` does not run: {choice.reason}",
        "remove that obstacle; --allow-bpf overrides this",
    )


def _entries_in_memory() -> CheckResult:
    with closing(MemoryLists()) as lists:
        count = len(lists.snapshot().entries)
    return CheckResult("ok", f"read {count} entries of the exit list through /proc/kcore")


def _sampler() -> CheckResult:
    try:
        os.close(open_chain_timer(facts.online_cpu_numbers()[0], 1))
    except OSError as error:
        return CheckResult(
            "warn",
            f"`top` cannot sample the CPUs: {error.strerror}",
            "where kernel.perf_event_paranoid is above 2, this needs CAP_SYS_ADMIN",
        )
    return CheckResult("ok", "a timer can sample kernel call chains")


def _counters(gate: Gate) -> CheckResult:
    if refusal := gate.refusal(programs.counted_loop()):
        return CheckResult("skipped", refusal)
    runner = Runner()
    runner.totals([binary("loop"), "empty", "1"])
    if reason := runner.not_measured.get("cycles"):
        return CheckResult("warn", f"no cycle counts, so cost is in ns only ({reason})")
    return CheckResult("ok", "perf stat counts cycles")


def _cache() -> CheckResult:
    shapes = [str(Geometry(c["sets"], c["ways"], c["line"])) for c in facts.l1d_caches()]
    if not shapes:
        return CheckResult(
            "warn", "sysfs has no L1d geometry", "give `skew` --sets, --ways and --line"
        )
    return CheckResult("ok", "; ".join(shapes))


def _clock(gate: Gate) -> CheckResult:
    if gate.machine()["emulated"]:
        return CheckResult("warn", "this machine is emulated: its times say nothing about caches")
    return CheckResult("ok", "times are hardware times")


_ACCESS = ("system", "container", "privileges")
# By name: the check, and those that must not have failed for it to run.
Checks = dict[str, tuple[Check, tuple[str, ...]]]


def _checks_with_bpf(tracing: _Tracing) -> Checks:
    return {
        "btf": (tracing.types, ()),
        "readers": (tracing.trigger, (*_ACCESS, "lockdown", "btf")),
        "contexts": (tracing.contexts, ("readers", "audit")),
        "head": (tracing.head, ("readers", "symbols", "audit")),
        "entries": (tracing.entries, ("head",)),
        "fentry": (partial(tracing.probe, "fentry"), ("head",)),
        "kprobes": (partial(tracing.probe, "kprobe"), ("head",)),
        "probes": (tracing.probes, ("head",)),
    }


def _checks_without_bpf(gate: Gate, names: Iterable[str]) -> Checks:
    skipped = partial(CheckResult, "skipped", "that takes BPF, which is not in use")
    return {
        **dict.fromkeys(names, (skipped, ())),
        "contexts": (partial(check_context_by_rules, gate), ("audit",)),
        "entries": (_entries_in_memory, ("way", "lockdown", "symbols")),
    }


def _checks(gate: Gate, choice: Choice, tracing: _Tracing) -> Checks:
    by_way, for_top = _checks_with_bpf(tracing), choice
    if choice.way is not Way.BPF:
        by_way = _checks_without_bpf(gate, by_way)
    elif not tracing.has_btf:
        for_top = gate.fall_back(work.sampling(len(gate.rules)), "this kernel has no BTF")
    return {
        "system": (checks.check_architecture, ()),
        "container": (checks.check_container, ()),
        "privileges": (checks.check_privileges, ()),
        "audit": (partial(check_audit, gate), _ACCESS),
        "rules": (partial(check_rules, gate), ("audit",)),
        "backlog": (partial(check_backlog, gate), ("audit",)),
        "way": (partial(_way, for_top), ("audit",)),
        "lockdown": (checks.check_lockdown, ()),
        "symbols": (checks.check_symbols, _ACCESS),
        **by_way,
        "sampler": (_sampler, ("way", "lockdown")),
        "counters": (partial(_counters, gate), ("system",)),
        "l1d": (_cache, ()),
        "clock": (partial(_clock, gate), ("system",)),
    }


def _run_checks(backend: BackendChoice, btf: str | None, wish: Wish) -> dict[str, CheckResult]:
    results: dict[str, CheckResult] = {}
    if (system := checks.check_architecture()).status == "fail":
        return {"system": system}  # the gate needs its table of syscalls
    gate = Gate(wish)
    choice = gate.choose(work.sampling(len(gate.rules)))
    with ExitStack() as stack:
        tracing = _Tracing(gate, backend, btf, stack)
        for name, (check, needs) in _checks(gate, choice, tracing).items():
            if unmet := [need for need in needs if results[need].status in ("fail", "skipped")]:
                results[name] = CheckResult("skipped", f"needs {unmet[0]}")
                continue
            try:
                results[name] = check()
            except AuditlensError as error:
                results[name] = CheckResult(
                    "fail", "; ".join([str(error), *error.details]), error.fix
                )
    return results


def examine(
    backend: BackendChoice = "auto", btf: str | None = None, wish: Wish = Wish.AUTO
) -> Readiness:
    return readiness_of(
        [
            CheckRow(name=name, status=result.status, detail=result.detail, fix=result.fix)
            for name, result in _run_checks(backend, btf, wish).items()
        ]
    )
