"""What can be measured here, with which probes, and how to fix what cannot."""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property, partial

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.skew import Geometry
from auditlens.bench.measure import Runner
from auditlens.bench.native import binary
from auditlens.host import checks, facts, netlink
from auditlens.host.checks import Check, Finding
from auditlens.probes.backends import KERNEL_BTF, choose_backend
from auditlens.probes.entries import ListReader
from auditlens.probes.latency import NoProbeError, open_probe
from auditlens.probes.targets import Target


class _Tracing:
    """The checks that load BPF programs. A warning names the fallback that is in use."""

    def __init__(self, backend: str, btf: str | None, stack: ExitStack) -> None:
        self._backend, self._btf, self._stack = backend, btf, stack
        self._attached: dict[Target, float] = {}  # and what each adds to a sample

    @cached_property
    def _reader(self) -> ListReader:
        return self._stack.enter_context(ListReader(choose_backend(self._backend, self._btf)))

    def types(self) -> Finding:
        backend = choose_backend(self._backend, self._btf)
        if backend.name == "libbpf":
            return Finding("ok", f"libbpf, with {backend.btf or KERNEL_BTF}")
        if self._backend == "bcc":
            return Finding("ok", "BCC, with the kernel's headers")
        return Finding(
            "warn",
            "this kernel has no BTF; BCC compiles against its headers instead",
            "`top` needs the kernel's BTF, as --btf FILE",
        )

    def trigger(self) -> Finding:
        if self._reader.on_demand:
            return Finding("ok", "the list readers run on demand, with nothing attached")
        return Finding(
            "warn", "no BPF_PROG_TEST_RUN; the list readers attach to task_rename for a moment"
        )

    def contexts(self) -> Finding:
        own = checks.context_finding(self._reader.context_address)
        without, total = self._reader.processes_without_context()
        if own.status == "ok" and without:
            return Finding(
                "warn",
                f"{len(without)} of {total} processes have no audit context, and are neither "
                f"audited nor measured (such as process {without[0]})",
                "boot with audit=1, or restart them; a never,task rule has the same effect",
            )
        return own

    def head(self) -> Finding:
        if (source := self._reader.heads.source) == "kallsyms":
            return Finding("ok", "audit_filter_list is in kallsyms")
        return Finding("warn", f"no audit_filter_list in kallsyms; found it from a {source}")

    def entries(self) -> Finding:
        count = len(self._reader.snapshot().entries)
        return Finding("ok", f"read {count} entries of the exit list")

    def probe(self, kind: str) -> Finding:
        try:
            with open_probe(kind, netlink.read_rules(), self._reader) as probe:
                self._attached[probe.target] = probe.probe_cost_ns
        except NoProbeError as error:
            return Finding("warn", f"no {kind}: {error.details[0]}")
        return Finding("ok", f"{probe.target} attaches")

    def probes(self) -> Finding:
        if not self._attached:
            return Finding("warn", "no probe attaches, so records have addresses and no latency")
        target, cost = next(iter(self._attached.items()))
        detail = f"{target}, which adds {cost:.0f} ns to a sample"
        if target.whole_hook:
            return Finding(
                "warn", f"the walk is inlined, so the whole exit hook is timed: {detail}"
            )
        return Finding("ok", detail)


def _counters() -> Finding:
    runner = Runner()
    runner.totals([binary("loop"), "empty", "1"])
    if reason := runner.not_measured.get("cycles"):
        return Finding("warn", f"no cycle counts, so cost is in ns only ({reason})")
    return Finding("ok", "perf stat counts cycles")


def _cache() -> Finding:
    shapes = [str(Geometry(c["sets"], c["ways"], c["line"])) for c in facts.l1d_caches()]
    if not shapes:
        return Finding("warn", "sysfs has no L1d geometry", "give `skew` --sets, --ways and --line")
    return Finding("ok", "; ".join(shapes))


def _clock() -> Finding:
    if facts.machine()["emulated"]:
        return Finding("warn", "this machine is emulated: its times say nothing about caches")
    return Finding("ok", "times are hardware times")


def _checks(tracing: _Tracing) -> dict[str, tuple[Check, tuple[str, ...]]]:
    """By name: the check, and those that must not have failed for it to run."""
    access = ("system", "container", "privileges")
    return {
        "system": (checks.check_architecture, ()),
        "container": (checks.check_container, ()),
        "privileges": (checks.check_privileges, ()),
        "audit": (checks.check_audit, access),
        "rules": (checks.check_rules, ("audit",)),
        "lockdown": (checks.check_lockdown, ()),
        "btf": (tracing.types, ()),
        "symbols": (checks.check_symbols, access),
        "readers": (tracing.trigger, (*access, "lockdown", "btf")),
        "contexts": (tracing.contexts, ("readers", "audit")),
        "head": (tracing.head, ("readers", "symbols", "audit")),
        "entries": (tracing.entries, ("head",)),
        "fentry": (partial(tracing.probe, "fentry"), ("head",)),
        "kprobes": (partial(tracing.probe, "kprobe"), ("head",)),
        "probes": (tracing.probes, ("head",)),
        "counters": (_counters, ("system",)),
        "l1d": (_cache, ()),
        "clock": (_clock, ("system",)),
    }


def examine(backend: str = "auto", btf: str | None = None) -> dict[str, Finding]:
    findings: dict[str, Finding] = {}
    with ExitStack() as stack:
        for name, (check, needs) in _checks(_Tracing(backend, btf, stack)).items():
            if unmet := [need for need in needs if findings[need].status in ("fail", "skipped")]:
                findings[name] = Finding("skipped", f"needs {unmet[0]}")
                continue
            try:
                findings[name] = check()
            except AuditlensError as error:
                findings[name] = Finding("fail", "; ".join([str(error), *error.details]), error.fix)
    return findings
