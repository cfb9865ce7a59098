"""The record format. The collector builds these types, and the reader checks files against them.

docs/record-format.md describes each key. A key added to format 1 must be optional.
"""

from typing import TYPE_CHECKING, Optional, TypedDict

from auditlens.analysis.incident_schema import Incident
from auditlens.analysis.profile_schema import Profile, WayTaken

if TYPE_CHECKING:
    from auditlens.analysis.terms import Clock, HeadSource, ProbeKind, StackKind, Timed
else:  # files are checked against these types too, and a later release may store other words
    Clock = HeadSource = ProbeKind = StackKind = Timed = str

FORMAT = 1
MAX_ENTRIES = 16384
DRAWN_LABEL, PLACED_LABEL = "drawn", "placed"  # that `lab run --place` adds
PROCESSES_SEARCHED = 8192  # for the busy tasks


class Kernel(TypedDict):
    release: str
    version: str
    arch: str
    cmdline: Optional[str]


class Cpu(TypedDict):
    model: str
    count: int
    page_size: int
    pcid: Optional[bool]
    huge_pages: Optional[str]


class Cache(TypedDict):
    sets: int
    ways: int
    line: int
    cpus: list[int]


class MachineInfo(TypedDict):
    emulated: bool
    clock: Clock
    hypervisor: Optional[str]


class Slab(TypedDict):
    arguments: list[str]
    config: Optional[list[str]]
    kmalloc_512_stride: Optional[int]


class StructOffsets(TypedDict):
    """Sizes and offsets within the kernel's structs. A record keeps them under the key `layout`.

    Everywhere else, a layout is where the allocator put the entries.
    """

    entry_size: int
    offsets: dict[str, int]
    context_size: Optional[int]
    context_major: Optional[int]


class Collector(TypedDict):
    backend: str  # "libbpf", "bcc" or "kcore"
    types: str  # "kernel BTF", "BTF file", "headers" or "assumed"
    head: HeadSource
    trigger: str  # "on demand" or "tracepoint"


class Entry(TypedDict):
    address: str
    rule: str
    key: Optional[str]
    mask: str


class BusyTasks(TypedDict):
    # For each: its task_struct, its audit_context, a line of its signal_struct, and getpid's lines.
    addresses: list[list[str]]
    task_offsets: list[int]  # of the members that every syscall touches
    context_offsets: Optional[list[int]]


class Competitors(TypedDict):
    """What else every syscall keeps in the cache. For a null, the verdict takes a reserve."""

    shared: Optional[dict[str, str]]  # kernel variables and per-CPU data, by name
    stack: Optional[StackKind]
    fields: list[str]  # each entry's array of them
    tasks: Optional[BusyTasks]


class LoadedRules(TypedDict):
    digest: str
    loaded: list[str]


class Distribution(TypedDict):
    samples: int
    preempted: int
    mean_ns: Optional[float]
    p50_ns: Optional[float]
    p90_ns: Optional[float]
    p99_ns: Optional[float]
    max_ns: Optional[float]
    histogram: list[tuple[float, float, int]]  # from, to, count


class SyscallLatency(Distribution):
    name: str
    number: Optional[int]


class _OptionalLatencyParts(TypedDict, total=False):
    timed: Timed  # "walk" where it is absent


class Latency(Distribution, _OptionalLatencyParts):
    probe: ProbeKind
    functions: list[str]
    clock: Clock
    duration_s: float
    probe_cost_ns: float
    missed: int
    syscalls: list[SyscallLatency]


class Bench(TypedDict):
    workload: str
    calls: int
    cpu: Optional[int]
    source: str
    per_call: dict[str, Optional[float]]  # ns, cycles, l1d_misses and other counters


class ModelledCall(TypedDict):
    """The figures are per call."""

    workload: str
    syscall: int
    loads: float
    misses: float
    misses_by_set: list[float]


class CacheModel(TypedDict):
    source: str  # "modelled"
    processes: int
    workloads: list[ModelledCall]


class Placing(TypedDict):
    """What `rules load` said that it did."""

    placed: bool
    reason: Optional[str]
    config_change_records: int
    seconds: float


class Churn(TypedDict):
    seed: int
    objects: int
    freed: int


class _OptionalLabParts(TypedDict, total=False):
    churn: Churn
    draw: int
    placing: Placing


class Lab(_OptionalLabParts):
    kernel: str
    userland: str
    boot: int
    rule_errors: list[str]


class _OptionalParts(TypedDict, total=False):
    auditctl: str  # its version
    collector: Collector
    competitors: Competitors
    cache_model: CacheModel
    incident: Incident
    lab: Lab
    profile: Profile
    way: WayTaken
    disturbed_by: str  # another run's probes, for which `latency` and `bench` are null


class Record(_OptionalParts):
    format: int
    version: str
    recorded_at: str
    boot_id: str
    host: str
    label: Optional[str]
    redacted: bool
    kernel: Kernel
    cpu: Cpu
    l1d: list[Cache]
    machine: MachineInfo
    mitigations: dict[str, str]
    slab: Slab
    audit: Optional[dict[str, int]]
    rules: Optional[LoadedRules]
    layout: Optional[StructOffsets]
    context: Optional[str]
    entries: Optional[list[Entry]]
    latency: Optional[Latency]
    bench: Optional[Bench]
    not_measured: dict[str, str]  # why each null is null
