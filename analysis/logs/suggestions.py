"""Exclusions as `log` and `top` both report them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from auditlens.analysis.logs import breakdown, losses
from auditlens.analysis.logs.exclusions import Exclusion, find_exclusions
from auditlens.analysis.logs.folders import Usable
from auditlens.analysis.logs.kinds import Kind, total_bytes
from auditlens.analysis.logs.origins import Origins
from auditlens.analysis.logs.tally import Tally
from auditlens.analysis.profile_schema import ExclusionRow

_NAMES_LISTED = 20


def _events_by(amounts: breakdown.Breakdown) -> dict[str, int]:
    named = [(name, amount.number) for name, amount in amounts.items() if name]
    return dict(named[:_NAMES_LISTED])


def _rows(
    plan: Sequence[Exclusion], tally: Tally, bytes_per_day: float | None
) -> Iterator[ExclusionRow]:
    for exclusion in plan:
        share = exclusion.bytes / tally.event_bytes
        most = share + total_bytes(exclusion.unsure) / tally.event_bytes
        yield {
            "rule": exclusion.text,
            "percent": round(100 * share, 1),
            "most_percent": round(100 * most, 1),
            "events_percent": round(100 * exclusion.events / tally.events, 1),
            "events": exclusion.events,
            "bytes": exclusion.bytes,
            "bytes_per_day": None if bytes_per_day is None else round(share * bytes_per_day),
            "no_longer_logged": losses.description(exclusion),
            "keys": _events_by(breakdown.by_key(exclusion.removed)),
            "programs": _events_by(breakdown.by_program(exclusion.removed)),
            "blind_spots": losses.blind_spots(exclusion, tally.open_folders),
            "cautions": losses.cautions(exclusion),
        }


def suggest(
    tally: Tally,
    bytes_per_day: float | None,
    origins: Origins | None = None,
    usable: Usable = lambda field, kind: True,
) -> list[ExclusionRow]:
    kinds: list[Kind] = tally.kinds
    if origins:
        plan = find_exclusions(list(map(origins.placed, kinds)), usable, origins.can_be_excluded)
    else:
        plan = find_exclusions(kinds, usable)
    return list(_rows(plan, tally, bytes_per_day))
