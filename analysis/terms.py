"""The fixed words that records and results use, as types, so that the checker finds a typo."""

from typing import Literal

Clock = Literal["wall", "emulated", "instructions"]
ProbeKind = Literal["fentry", "kprobe"]
ProbeChoice = Literal["auto", "fentry", "kprobe"]
Timed = Literal["walk", "exit hook"]
BackendName = Literal["libbpf", "bcc"]
BackendChoice = Literal["auto", "libbpf", "bcc"]
HeadSource = Literal["kallsyms", "probe argument", "rule pointer"]
StackKind = Literal["fixed", "random", "not random"]  # the first is of kernels that cannot shift it
CheckStatus = Literal["ok", "warn", "fail", "skipped"]

RuleAction = Literal["always", "never"]
TopVerdict = Literal["rule-walk", "flood", "backlog", "fixed-cost", "none", "unknown"]
DaemonState = Literal["running", "stopped", "absent"]
Stall = Literal["stopped", "blocked"]
ConsumerKind = Literal["disk", "plugin", "auditd"]
EventsSource = Literal["probes", "log"]
ChangeKind = Literal["exclusion", "guard", "fast guard", "placement"]

TriggerKind = Literal["lost", "daemon", "backlog", "volume", "cpu", "rules"]  # the gravest first
IncidentState = Literal["open", "over", "new level", "interrupted"]
