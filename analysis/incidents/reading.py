"""What `watch` knows at the time of a scrape, from which its metrics are drawn."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from auditlens.analysis.incidents.moments import Moment
from auditlens.analysis.schema import Record
from auditlens.analysis.terms import TriggerKind


class Latest(NamedTuple):
    """The latest incident of one kind."""

    id: str
    last_trigger: float  # in seconds since 1970


class Heaviest(TypedDict):
    """Bytes a second in the log, for the few keys and programs that have most."""

    keys: dict[str, float]
    programs: dict[str, float]


@dataclass(frozen=True)
class WatchReading:
    record: Record  # with the rules and their layout, as of their last change
    status: Mapping[str, int]
    hz: float  # samples of a busy CPU in a second; 0 if the CPUs are not sampled
    age_s: float  # of the latest moment
    latest: Moment
    last_minute: Moment
    total: Moment  # since the start
    triggers: Mapping[TriggerKind, int]  # the incidents in which each has held
    open_incidents: int
    incidents: Mapping[TriggerKind, Latest]  # by their gravest trigger
    heaviest: Heaviest | None
