"""the cost of overflowing a cache set, in ns per walk (replayed on this CPU)"""

from __future__ import annotations

import math
import random

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.room import reserve
from auditlens.analysis.skew import even_counts
from auditlens.bench.replay import Walk, replay, replay_cpu
from auditlens.host.facts import l1d_geometry
from benchmarks.harness import Figure

GETPID = 39
LONG_LIST = 136  # as long as a public set for the RHEL 9 STIG


def _walk(counts: list[int]) -> Walk:
    """As a slab holds them: in few pages, and shuffled. A steady stride would be prefetched."""
    pages = range(max(counts))
    addresses = [
        4096 * page + 512 * slot for page in pages for slot, n in enumerate(counts) if page < n
    ]
    random.Random(1).shuffle(addresses)
    return Walk.of_addresses(addresses, GETPID)


def run() -> list[Figure]:
    geometry = l1d_geometry(replay_cpu()) or Geometry()
    ways = geometry.ways
    entries = 37 * ways // 8

    def with_full(*full: int) -> list[int]:
        """After set 0, which the syscall's own lines fill most."""
        return [2, *full, *even_counts(entries - 2 - sum(full), 7 - len(full))]

    room = reserve(geometry).room[::8]
    layouts = {
        "even": even_counts(entries, 8)[::-1],
        "crowded": [ways - 1, *even_counts(entries - ways + 1, 7)],
        "one over": with_full(ways + 1),
        "three over": with_full(ways + 2, ways + 1),
        "at the room": room,
        "past capacity": [ways + 1] * 8,
        "long, even": even_counts(LONG_LIST, 8),
        "long, two sets": [*even_counts(LONG_LIST - sum(room[2:]), 2), *room[2:]],
        "long, one set": [LONG_LIST - sum(room[1:]), *room[1:]],
    }
    names = {case: " ".join(map(str, counts)) for case, counts in layouts.items()}
    timed = dict(zip(layouts, replay(map(_walk, layouts.values()), geometry)))
    ns = {case: recorded for case, (recorded, _) in timed.items()}

    def ratio(case: str, other: str, low: float = -math.inf, high: float = math.inf) -> Figure:
        return Figure(names[case], f"{case} / {other}", ns[case] / ns[other], low, high)

    per_miss = (ns["one over"] - ns["even"]) / (ways + 1)
    return [
        *(Figure(names[case], "ns", recorded) for case, recorded in ns.items()),
        Figure(names["even"], "against itself", ns["even"] / timed["even"][1], 0.95, 1.05),
        Figure(names["one over"], "ns for each miss", per_miss),
        ratio("crowded", "even", low=1.15),
        ratio("one over", "even", low=1.25),
        ratio("three over", "one over", low=1.15),
        ratio("past capacity", "at the room", low=2),
        ratio("long, two sets", "long, even", high=1),
        ratio("long, two sets", "long, one set"),
    ]
