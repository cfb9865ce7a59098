"""What `rules verify` found, by reasoning and in the lab, and the one verdict on both."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.steps import Outcome

VerifyVerdict = Literal["equivalent", "different", "unknown"]
Side = Literal["old", "new"]
Case = tuple[Call, Event]


@dataclass(frozen=True)
class Difference:
    """An event that the two sets treat differently, by our own reading of them."""

    call: Call
    event: Event
    old: Outcome
    new: Outcome


class ChangedSetting(NamedTuple):
    option: str
    old: str | None  # None: the file leaves it as it is
    new: str | None


class GivenUp(NamedTuple):
    """Records that accompany the kernel's own events, which one side drops and the other keeps."""

    side: Side
    record: Literal["SYSCALL", "OBJ_PID"]
    syscalls: tuple[str, ...]  # empty for all of them
    sentence: str


class TrialEvent(TypedDict):
    """An event that a real kernel logged, without what differs from run to run."""

    compat: bool
    number: int
    error: int
    key: str | None
    records: list[int]  # their types
    names: list[list[str]]  # of each PATH record


@dataclass(frozen=True)
class Mismatch:
    """A call that a real kernel logged differently under the two sets."""

    case: Case
    only_old: list[TrialEvent]
    only_new: list[TrialEvent]


@dataclass(frozen=True)
class Trial:
    calls: int
    events: int  # under the old rules
    mismatches: list[Mismatch]
    exercised: list[Line]  # the old rules that were the first to match some call
    unexercised: list[Line]  # those that could have been, and were not
    misread: list[str]  # the sets that the guest loaded otherwise than they were read here


@dataclass(frozen=True)
class LabResult:
    kernel: str
    auditctl: Version
    trial: Trial
    # Instructions per call, by workload.
    one_rule: dict[str, float]
    old: dict[str, float]
    new: dict[str, float]


@dataclass
class Verification:
    differences: list[Difference] = field(default_factory=list)
    settings: list[ChangedSetting] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    suspects: list[Difference] = field(default_factory=list)  # differences on some hosts only
    given_up: list[GivenUp] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # worth knowing, and no matter to the verdict
    names: dict[int, str] = field(default_factory=dict)  # by the id that stands in for each
    lab: LabResult | None = None

    @property
    def verdict(self) -> VerifyVerdict:
        """The lab can show a difference. It tries only some calls, so it cannot settle a doubt."""
        if self.differences or self.settings or (self.lab and self.lab.trial.mismatches):
            return "different"
        return "unknown" if self.doubts else "equivalent"

    @property
    def notes(self) -> list[str]:
        return [*(loss.sentence for loss in self.given_up), *self.caveats]
