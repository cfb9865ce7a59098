"""What can be measured here, with which probes, and how to fix what cannot."""

from __future__ import annotations

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.skew import Geometry
from auditlens.bench.measure import Runner
from auditlens.bench.native import binary
from auditlens.host import checks, facts, netlink
from auditlens.host.checks import Check, Finding
from auditlens.probes.entries import ListReader
from auditlens.probes.latency import open_probe


def _contexts() -> Finding:
    with ListReader() as reader:
        own = checks.context_finding(reader.context_address)
        without, total = reader.processes_without_context()
    if own.status == "ok" and without:
        return Finding(
            "warn",
            f"{len(without)} of {total} processes have no audit context, and are neither audited "
            f"nor measured (such as process {without[0]})",
            "boot with audit=1, or restart them; a never,task rule has the same effect",
        )
    return own


def _entries() -> Finding:
    with ListReader() as reader:
        return Finding("ok", f"read {len(reader.snapshot().entries)} entries of the exit list")


def _probes() -> Finding:
    with open_probe("auto", netlink.read_rules()) as probe:
        return Finding("ok", f"{probe.target}, which adds {probe.probe_cost_ns:.0f} ns to a sample")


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


_ACCESS = ("system", "container", "privileges")
_BPF = (*_ACCESS, "lockdown", "btf")
# Name: the check, and those that must not have failed for it to run.
_CHECKS: dict[str, tuple[Check, tuple[str, ...]]] = {
    "system": (checks.check_architecture, ()),
    "container": (checks.check_container, ()),
    "privileges": (checks.check_privileges, ()),
    "audit": (checks.check_audit, _ACCESS),
    "rules": (checks.check_rules, ("audit",)),
    "lockdown": (checks.check_lockdown, ()),
    "btf": (checks.check_btf, ()),
    "symbols": (checks.check_symbols, _ACCESS),
    "contexts": (_contexts, (*_BPF, "audit")),
    "entries": (_entries, (*_BPF, "symbols", "audit")),
    "probes": (_probes, (*_BPF, "symbols", "audit")),
    "counters": (_counters, ("system",)),
    "l1d": (_cache, ()),
    "clock": (_clock, ("system",)),
}


def examine() -> dict[str, Finding]:
    findings: dict[str, Finding] = {}
    for name, (check, needs) in _CHECKS.items():
        if unmet := [need for need in needs if findings[need].status in ("fail", "skipped")]:
            findings[name] = Finding("skipped", f"needs {unmet[0]}")
            continue
        try:
            findings[name] = check()
        except AuditlensError as error:
            findings[name] = Finding("fail", "; ".join([str(error), *error.details]), error.fix)
    return findings
