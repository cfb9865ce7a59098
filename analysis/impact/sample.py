"""A sample of a host's syscalls, as `rules impact` saves it. docs/impact.md describes the keys."""

from typing import Literal, Optional, TypedDict, Union

from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.model import Field, Rule
from auditlens.analysis.terms import Clock, DaemonState, RuleAction

SAMPLE_FORMAT = 1
# The opens of one syscall are of four sorts. Any other syscall has one, as have opens without BPF.
Variant = Literal["any", "reads", "writes", "denied", "fails"]


class SampledCall(TypedDict):
    fields: Event  # what rules can test, other than the paths; one that is left out is unknown
    comm: str
    # As the host shows them, which may be in several places. Null is unknown.
    programs: Optional[list[str]]
    files: Optional[list[str]]  # that the call found, or whose folders it did
    # For the size of its records.
    names: list[str]  # as the program gave them
    creates: bool
    command_bytes: int
    argument_bytes: int  # of an EXECVE record


class Sort(TypedDict):
    number: int
    compat: bool
    variant: Variant
    one_in: float  # its counts are estimated from one call in so many, without BPF
    calls: list[SampledCall]  # each of those that were counted is as likely to be here


class Stretch(TypedDict):
    seconds: float
    counts: Optional[dict[str, int]]  # by the sort's place in the list; null between the bursts


class StoredRule(TypedDict):
    list: str
    action: RuleAction
    mask: str  # in hexadecimal
    fields: list[tuple[str, str, Union[int, str]]]


class LogStyle(TypedDict):
    """What makes this host's records longer than another's."""

    enriched: bool
    node_bytes: int
    label_bytes: int
    has_labels: bool  # without SELinux or Smack, no rule on a label ever matches


class Sample(TypedDict):
    sample_format: int
    recorded_at: str
    host: str
    kernel: str
    machine: str
    auditctl: Optional[str]
    clock: Clock
    way: str  # "bpf" or "no-bpf"
    why_that_way: str
    cpus: int
    busy_cores: float
    ns_per_instruction: Optional[float]
    overhead_percent: float  # of one CPU
    probe_share: float  # of the watched time; the stretches leave it out, and it is an estimate
    status: dict[str, int]  # as `auditctl -s` has it
    auditd: DaemonState
    log: LogStyle
    loaded: list[StoredRule]
    links: dict[str, str]  # symbolic links that rules are likely to go through
    calls_without_context: int  # of those kept; their tasks cannot be audited until they restart
    sorts: list[Sort]
    stretches: list[Stretch]


def unknown_call() -> SampledCall:
    """Its sizes are usual ones."""
    return SampledCall(
        fields=Event(),
        comm="usual-name",
        programs=None,
        files=None,
        names=[],
        creates=False,
        command_bytes=64,
        argument_bytes=0,
    )


def stored(rule: Rule) -> StoredRule:
    return StoredRule(
        list=rule.list, action=rule.action, mask=hex(rule.mask), fields=list(rule.fields)
    )


def restored(rule: StoredRule) -> Rule:
    fields = tuple(Field(*field) for field in rule["fields"])
    return Rule(rule["list"], rule["action"], int(rule["mask"], 16), fields)
