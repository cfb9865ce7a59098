"""Collecting one boot's record."""

from __future__ import annotations

import hashlib
import platform
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from auditlens import __version__, store
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import Way, Wish
from auditlens.analysis.measurements import METRICS, Measurement
from auditlens.analysis.perfstat import PerfStat
from auditlens.analysis.profile_schema import Profile
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.schema import FORMAT, Record
from auditlens.analysis.terms import BackendChoice, ProbeChoice
from auditlens.bench.measure import Runner
from auditlens.bench.safety import flood_risk
from auditlens.gate import Gate, programs, work
from auditlens.gate.checks import check_audit, check_context_by_rules, require_rules_to_measure
from auditlens.host import checks, facts, userland
from auditlens.host.probing import Undisturbed
from auditlens.host.recording_lock import recording_lock
from auditlens.native import binary, run_json
from auditlens.probes.backends import choose_backend
from auditlens.probes.checked import CheckedLists, Snapshot
from auditlens.probes.entries import ListReader
from auditlens.probes.latency import NoProbeError, open_probe
from auditlens.probes.memory_lists import MemoryLists

LOOP_SECONDS = 0.5  # of the latency window; the host's own syscalls fill the rest
SECONDS_AFTER_A_PROFILE = 0.2  # the latency window in a record from `top -o`


@dataclass(frozen=True)
class RecordOptions:
    duration: float = 2.0  # of the latency window; 0 for none
    label: str | None = None
    probe: ProbeChoice = "auto"
    saved_run: tuple[PerfStat, int] | None = None  # and its calls, in place of our own loop
    partial: bool = False  # record null for what cannot be measured, rather than stop
    backend: BackendChoice = "auto"
    btf: str | None = None
    own_loop: bool = True  # without it, the window holds only the host's own syscalls
    wish: Wish = Wish.AUTO
    redact: bool = False


def present_moment() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def blank_record(label: str | None, gate: Gate) -> Record:
    return {
        "format": FORMAT,
        "version": __version__,
        "recorded_at": present_moment(),
        "boot_id": facts.boot_id(),
        "host": platform.node(),
        "label": label,
        "redacted": False,
        "kernel": facts.kernel(),
        "cpu": facts.cpu(),
        "l1d": facts.l1d_caches(),
        "machine": gate.machine(),
        "mitigations": facts.mitigations(),
        "slab": facts.slab(),
        "audit": None,
        "rules": None,
        "layout": None,
        "context": None,
        "entries": None,
        "latency": None,
        "bench": None,
        "not_measured": {},
    }


def add_rules(record: Record, gate: Gate) -> None:
    if not gate.state:
        reason = check_audit(gate).detail
        record["not_measured"].update(dict.fromkeys(("audit", "rules"), reason))
        return
    record["audit"] = dict(gate.state.status)
    texts = [format_rule(rule, platform.machine()) for rule in gate.rules]
    digest = hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]
    record["rules"] = {"digest": digest, "loaded": texts}


def add_entries(record: Record, reader: CheckedLists, snapshot: Snapshot) -> None:
    record["collector"], record["layout"] = reader.collector, reader.struct_offsets
    if isinstance(reader, ListReader):
        record["context"] = hex(reader.context_address)
        reason = "no kernel header has audit_context"
    else:
        reason = record["not_measured"]["context"] = "that takes BPF, which is not in use"
    for name in (key for key, value in reader.struct_offsets.items() if value is None):
        record["not_measured"][f"layout.{name}"] = reason
    record["entries"] = snapshot.for_record()
    record["competitors"] = reader.competitors(len(snapshot.entries))
    if not record["competitors"]["tasks"]:
        found_none = "no other process is audited"
        record["not_measured"]["competitors.tasks"] = (
            found_none if isinstance(reader, ListReader) else reason
        )
    if not record["competitors"]["shared"]:
        unnamed = "/proc/kallsyms names no data"
        record["not_measured"].update({"competitors.shared": unnamed, "competitors.stack": unnamed})


def _add_latency(record: Record, gate: Gate, reader: ListReader, options: RecordOptions) -> None:
    def workload() -> None:
        end = time.monotonic() + options.duration
        if options.own_loop and not flood_risk(gate.rules, "getpid"):
            run_json([binary("loop"), "getpid", "1000", str(min(options.duration, LOOP_SECONDS))])
        time.sleep(max(end - time.monotonic(), 0))

    try:
        with open_probe(options.probe, gate.rules, reader) as probe, gate.unloading_afterwards():
            record["latency"] = probe.measure(workload)
    except NoProbeError as error:
        if options.probe != "auto":
            raise
        record["not_measured"]["latency"] = str(error)


def _add_bench(record: Record, gate: Gate) -> None:
    reason = flood_risk(gate.rules_in_force, "getpid") or gate.refusal(programs.counted_loop(6))
    if gate.blind:
        reason = "the rules could not be read, and one of them may log every call"
    if reason:
        record["not_measured"]["bench"] = reason
        return
    add_measurement(record, Runner().measure("getpid"))


def add_measurement(record: Record, measurement: Measurement) -> None:
    record["bench"] = measurement.for_record()
    for metric, reason in measurement.not_measured.items():
        record["not_measured"][f"bench.per_call.{metric}"] = reason


def _add_saved_run(record: Record, saved: PerfStat, calls: int) -> None:
    reasons = {**saved.not_measured, **dict.fromkeys(saved.user_only, "counted in user space only")}
    counted = saved.per_call(calls)
    record["bench"] = {
        "workload": "the saved run's call",
        "calls": calls,
        "cpu": None,
        "source": "saved perf stat",
        "per_call": {name: None if name in reasons else counted[name] for name in METRICS},
    }
    record["not_measured"]["bench.cpu"] = "not in perf stat's output"
    record["not_measured"].update(
        {f"bench.per_call.{n}": reasons[n] for n in METRICS if n in reasons}
    )


def _open_reader(record: Record, gate: Gate, options: RecordOptions) -> CheckedLists:
    """It notes the way that it took in the record."""
    planned = work.describing_the_host() + work.reading_the_list(len(gate.rules))
    choice = gate.choose_for_latency(planned) if options.duration else gate.choose(planned)
    record["way"] = choice.as_json()
    if choice.way is Way.BPF:
        try:
            return ListReader(choose_backend(options.backend, options.btf))
        except AuditlensError as error:
            if not options.partial:
                raise
            choice = gate.fall_back(planned, f"BPF does not work here: {error}")
            record["way"] = choice.as_json()
    if choice.way is Way.STATUS_ONLY:
        raise AuditlensError(
            f"reading the list is not safe here: {choice.reason}",
            "`auditlens doctor` shows audit's state",
        )
    record["not_measured"]["latency"] = f"that takes BPF, which is not in use: {choice.reason}"
    return MemoryLists()


def _drop_timings(record: Record, options: RecordOptions, disturbance: str) -> None:
    """Another run's probes add a third to a syscall's cost, which would pass for this boot's."""
    record["disturbed_by"] = disturbance
    if record["latency"]:
        record["latency"], record["not_measured"]["latency"] = None, disturbance
    if record["bench"] and not options.saved_run:
        record["bench"], record["not_measured"]["bench"] = None, disturbance


def _measure(options: RecordOptions) -> Record:
    # The gate comes after the wait, so that its reading is fresh.
    calm = Undisturbed(wait=options.own_loop) if options.duration or options.own_loop else None
    gate = Gate(options.wish)
    record = blank_record(options.label, gate)
    add_rules(record, gate)
    if not record["l1d"]:
        record["not_measured"]["l1d"] = "sysfs has no L1d geometry"

    @contextmanager
    def unless_partial(*keys: str) -> Iterator[None]:
        try:
            yield
        except AuditlensError as error:
            if not options.partial:
                raise
            record["not_measured"].update({key: str(error) for key in keys if not record.get(key)})

    snapshot = None
    with ExitStack() as stack:
        with unless_partial("layout", "context", "entries", "latency"):
            require_rules_to_measure(gate)
            reader = stack.enter_context(closing(_open_reader(record, gate, options)))
            if isinstance(reader, ListReader):
                stack.enter_context(gate.unloading_afterwards())
                checks.insist(checks.check_context(reader.context_address))
            else:
                checks.insist(check_context_by_rules(gate))
            snapshot = reader.snapshot()
            add_entries(record, reader, snapshot)
            if options.duration and isinstance(reader, ListReader):
                _add_latency(record, gate, reader, options)
        if options.saved_run:
            _add_saved_run(record, *options.saved_run)
        elif options.own_loop:
            with unless_partial("bench"):
                _add_bench(record, gate)
        if snapshot and (gate.rules != snapshot.rules or reader.snapshot() != snapshot):
            raise AuditlensError(
                "the rules were reloaded during the recording, so its parts would disagree",
                "record again",
            )
    if calm and (disturbance := calm.disturbance()):
        _drop_timings(record, options, disturbance)
    if not gate.refusal(programs.ausearch()) and (version := userland.auditctl_version()):
        record["auditctl"] = version
    return record


def _redact(record: Record) -> None:
    """Keep the address bits that pick a cache set, and which entries share a page."""
    span = max([record["cpu"]["page_size"], *(c["sets"] * c["line"] for c in record["l1d"])])
    pages: dict[int, int] = {}

    def disguise(address: str) -> str:
        page, offset = divmod(int(address, 16), span)
        return hex(pages.setdefault(page, len(pages) + 1) * span + offset)

    for entry in record["entries"] or []:
        entry["address"] = disguise(entry["address"])
    record["context"] = record["context"] and disguise(record["context"])
    if competitors := record.get("competitors"):
        competitors["fields"] = list(map(disguise, competitors["fields"]))
        if shared := competitors["shared"]:
            competitors["shared"] = {name: disguise(address) for name, address in shared.items()}
        if tasks := competitors["tasks"]:
            tasks["addresses"] = [list(map(disguise, task)) for task in tasks["addresses"]]
    record["kernel"]["cmdline"] = None
    record["not_measured"]["kernel.cmdline"] = "redacted"
    record["redacted"] = True


def collect(options: RecordOptions) -> Record:
    checks.require(checks.ACCESS)
    with recording_lock():
        cpus = facts.online_cpus()
        try:
            record = _measure(options)
        finally:  # it explains whatever else went wrong
            if (now := facts.online_cpus()) != cpus:
                raise AuditlensError(
                    f"the online CPUs changed from {cpus} to {now} during the recording",
                    "record again",
                )
    if options.redact:
        _redact(record)
    return record


def unchanged_since(options: RecordOptions, folder: Path) -> Path | None:
    """This boot's latest record in the folder, if the list still has its layout."""
    glance = collect(replace(options, duration=0, own_loop=False))
    return store.same_layout(glance, folder)


def collect_with_profile(profile: Profile, options: RecordOptions, command_runs: bool) -> Record:
    """Probes and a benchmark would disturb a command that still runs, or a host that is stalled."""
    calm = not command_runs and profile["verdict"] != "backlog"
    seconds = SECONDS_AFTER_A_PROFILE if calm else 0
    record = collect(replace(options, duration=seconds, own_loop=calm, partial=True))
    record["profile"] = profile
    return record
