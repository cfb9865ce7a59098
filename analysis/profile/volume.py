"""Whether a host logs a lot. On a large host a full disk a day takes next to no CPU time."""

from __future__ import annotations

from auditlens.analysis.profile_schema import Measured

DAY = 86_400
# Each of these is about a gigabyte a day.
LARGE_BYTES_PER_DAY = 1e9
LARGE_EVENTS_PER_S = 20
LARGE_RECORDS_PER_S = 100
SHORTEST_SECONDS = 5  # a shorter run must still see this many seconds' worth


def size_text(size: float) -> str:
    """Three figures, in the unit that suits them."""
    for unit, factor in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= 0.9995 * factor:
            return f"{float(f'{size / factor:.3g}'):,g} {unit}"
    return f"{size:.0f} B"


def daily(bytes_per_day: float | None) -> str:
    return "an unknown amount" if bytes_per_day is None else f"{size_text(bytes_per_day)} a day"


def _is_large(rate: float | None, threshold: float, seconds: float) -> bool:
    return rate is not None and rate * min(seconds / SHORTEST_SECONDS, 1) >= threshold


def _in_words(bytes_per_day: float | None, events_per_s: float | None) -> str:
    amounts = []
    if bytes_per_day:
        amounts.append(f"{bytes_per_day / 1e9:,.1f} GB a day")
    if events_per_s:
        amounts.append(f"{events_per_s:,.0f} events a second")
    return ", in ".join(amounts)


def large_on_the_host(measured: Measured) -> str | None:
    """The amount in words, if it is large."""
    volume, seconds = measured["volume"], measured["duration_s"]
    size, events = volume["host_bytes_per_day"], volume["host_events_per_s"]
    if _is_large(size, LARGE_BYTES_PER_DAY, seconds) or _is_large(
        events, LARGE_EVENTS_PER_S, seconds
    ):
        return _in_words(size, events or (volume["events_per_s"] if volume["whole_host"] else None))
    return None


def large_amount(measured: Measured) -> str | None:
    """The same for the scope. Where its own part cannot be told, the host's stands for it."""
    volume, seconds = measured["volume"], measured["duration_s"]
    on_the_host = large_on_the_host(measured)
    if on_the_host and volume["whole_host"]:
        return on_the_host
    if on_the_host and volume["events_per_s_ci95"] is None:
        return f"{on_the_host} on this host"
    if _is_large(volume["events_per_s"], LARGE_EVENTS_PER_S, seconds):
        return _in_words(None, volume["events_per_s"])
    records = sum(row["records_per_s"] or 0 for row in measured["cgroups"])
    if _is_large(records, LARGE_RECORDS_PER_S, seconds):
        return f"{records:,.0f} records a second"
    return None


def is_known_to_be_small(measured: Measured) -> bool:
    """Given that it was not found to be large."""
    volume = measured["volume"]
    host_known = volume["host_events_per_s"] is not None or volume["host_bytes_per_day"] is not None
    if host_known and not large_on_the_host(measured):
        return True
    interval = volume["events_per_s_ci95"]
    if interval is None:
        return False
    return not _is_large(interval[1], LARGE_EVENTS_PER_S, measured["duration_s"])
