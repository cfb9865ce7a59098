"""the cost of overflowing a cache set, in ns per walk (replayed on this CPU)"""

from __future__ import annotations

import random

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.skew import even_counts
from auditlens.bench.replay import Walk, replay, replay_cpu
from auditlens.host.facts import l1d_geometry
from benchmarks.harness import Figure

GETPID = 39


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
        return [*full, *even_counts(entries - sum(full), 8 - len(full))]

    layouts = [
        with_full(),
        with_full(ways, ways),
        with_full(ways + 1),
        with_full(ways + 2, ways + 1),
        [ways] * 8,
        [ways + 1] * 8,
    ]
    names = [" ".join(map(str, counts)) for counts in layouts]
    timed = replay(map(_walk, layouts), geometry)
    even, full, one_over, three_over, at_capacity, past = (recorded for recorded, _ in timed)
    return [
        *(Figure(name, "ns", recorded) for name, (recorded, _) in zip(names, timed)),
        Figure(names[0], "against itself", even / timed[0][1], 0.95, 1.05),
        Figure(names[1], "full sets / even", full / even, high=1.15),
        Figure(names[2], "one line over / even", one_over / even, low=1.25),
        Figure(names[3], "three lines over / one line over", three_over / one_over, low=1.15),
        Figure(names[5], "past capacity / at capacity", past / at_capacity, low=2),
    ]
