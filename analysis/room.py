"""How much of each cache set the rest of a syscall takes, and so how much room the entries have.

A set that is asked for more lines on every call than it has ways evicts each of them just before
it is needed again. So it costs nothing up to its ways, and with one more line nearly all of them
miss. Some competing lines are there for certain, and some only in some tasks or on some calls.
Each set therefore has a chance of holding each number of them, and misses are an expectation.

Where a record has the addresses of those lines, they are used. Where it does not, a reserve stands
in. Its figures are the lines that the lab's cache model saw a getpid touch, on x86-64 kernels from
5.10 to 7.x; `make bench ONLY=verdict` tests them on fresh layouts.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Literal, NamedTuple

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.schema import BusyTasks, Competitors

BAD_MISSES = 4.0  # per call; a layout with fewer fits
# The kernel stores to some competing lines before it loads from them, and a store is no load miss.
_SHARE_THAT_IS_LOADED = 0.4
_NEGLIGIBLE_CHANCE = 1e-4

CompetitorsSource = Literal["addresses", "addresses and reserve", "reserve"]
Chances = Sequence[float]  # that a set holds 0, 1, 2 ... competing lines


class _Guess(NamedTuple):
    """A line of an object whose address is unknown, but for its alignment."""

    offset: int
    alignment: int
    chance: float = 1.0  # that a call touches it


_PAGE = 4096
_ANYWHERE = _Guess(0, 64)
# Per-CPU data starts on a page: the stack's canary, the task state segment, and the descriptor
# that clearing the CPU's buffers reads. The entry code and its stack are aligned to pages too.
_SHARED_RESERVE = (
    *[_Guess(0, _PAGE)] * 3,
    *(_Guess(0x40, _PAGE), _Guess(0xFC0, _PAGE)),
    *[_ANYWHERE] * 8,
)
_CONTEXT_OFFSETS = (0, 0x58, 0x298, 0x2C8, 0x318, 0x350, 0x3D8)
_LARGE_CONTEXT_OFFSETS = (0, 0x58, 0x310, 0x340, 0x390, 0x3E0, 0x468)
_TASK_RESERVE = (_ANYWHERE,) * 7
_FIELDS_RESERVE = (_ANYWHERE,) * 3
_NEVER_LOCATED = (_ANYWHERE,) * 3  # the caller's own stack and data, and the state of its FPU
_OF_GETPID = ("sys_call_table", "init_pid_ns")
_TWO_FIELDS = 64  # bytes, of the two that most rules test before one fails

# Every kernel stack ends on a page boundary. The saved registers lie there, and the frames below.
_REGISTERS_START = 0xF20
_FRAME_BYTES = {"fixed": 200, "not random": 330, "random": 330}
_RANDOM_SHIFTS = range(0, 1024, 16)  # by which the kernel lowers the frames, anew for each call


class KernelTraits(NamedTuple):
    """What a reserve can know of a kernel. The defaults suit most, and so an unknown one."""

    stack: str = "random"
    large_context: bool = False  # over 1,024 bytes, so that it starts in only two of 64 sets

    @classmethod
    def of(cls, release: str | None, context_size: int | None = None) -> KernelTraits:
        if not (found := re.match(r"(\d{1,3})(?:\.(\d{1,3}))?", release or "")):
            return cls()
        version = int(found[1]), int(found[2] or 0)
        large = context_size > 1024 if context_size else version >= (7, 0)
        return cls("fixed" if version < (5, 13) else "random", large)

    @property
    def task_reserve(self) -> tuple[_Guess, ...]:
        if self.large_context:
            return (*(_Guess(offset, 2048) for offset in _LARGE_CONTEXT_OFFSETS), *_TASK_RESERVE)
        return (*(_Guess(offset, 1024) for offset in _CONTEXT_OFFSETS), *_TASK_RESERVE)


ANY_KERNEL = KernelTraits()


def _stack(kind: str) -> list[_Guess]:
    shifts = _RANDOM_SHIFTS if kind == "random" else range(1)
    touches: Counter[int] = Counter()
    for shift in shifts:
        top = _REGISTERS_START - shift
        frames = range((top - _FRAME_BYTES[kind]) // 64, top // 64 + 1)
        touches.update({*frames, *range(_REGISTERS_START // 64, _PAGE // 64)})
    return [_Guess(64 * line, _PAGE, count / len(shifts)) for line, count in touches.items()]


def _sum_of(first: Chances, second: Chances) -> Chances:
    """The chances for the lines of two independent sources together."""
    both = [0.0] * (len(first) + len(second) - 1)
    for some, chance in enumerate(first):
        if chance:
            for more, other_chance in enumerate(second):
                both[some + more] += chance * other_chance
    return both


@lru_cache(maxsize=64)
def _guessed(geometry: Geometry, guesses: tuple[_Guess, ...], stack: str) -> list[Chances]:
    span = geometry.sets * geometry.line
    by_set: list[Chances] = [[1.0]] * geometry.sets
    for guess in (*guesses, *_stack(stack)):
        starts = range(0, span, guess.alignment)
        places = Counter(geometry.set_of(start + guess.offset) for start in starts)
        for index, count in places.items():
            chance = guess.chance * count / len(starts)
            chances = _sum_of(by_set[index], (1 - chance, chance))
            by_set[index] = chances[:-1] if chances[-1] < _NEGLIGIBLE_CHANCE else chances
    return by_set


def _lines_by_set(addresses: Iterable[int], geometry: Geometry) -> Counter[int]:
    lines = {address // geometry.line for address in addresses}
    return Counter(line % geometry.sets for line in lines)


def _of_tasks(tasks: BusyTasks, geometry: Geometry) -> dict[int, list[float]]:
    """Each task is taken to make as many calls as any other."""
    share = 1 / len(tasks["addresses"])
    by_set: dict[int, list[float]] = {}
    for addresses in tasks["addresses"]:
        task, context, *touched = (int(address, 16) for address in addresses)
        touched += (task + offset for offset in tasks["task_offsets"])
        touched += (context + offset for offset in tasks["context_offsets"] or _CONTEXT_OFFSETS)
        for index, count in _lines_by_set(touched, geometry).items():
            chances = by_set.setdefault(index, [1.0])
            chances += [0.0] * (count + 1 - len(chances))
            chances[0] -= share
            chances[count] += share
    return by_set


@dataclass(frozen=True)
class Competition:
    geometry: Geometry
    certain: list[int]  # the lines that each set holds on every call of every task
    chances: list[Chances]  # of each set's further lines
    source: CompetitorsSource

    def misses_in(self, index: int, walked: int) -> float:
        """Per call, in a set from which the walk reads so many lines."""
        if not walked:
            return 0.0
        certain, chances = self.certain[index], self.chances[index]
        fewest_too_many = max(self.geometry.ways + 1 - walked - certain, 0)
        return sum(
            chance * (walked + _SHARE_THAT_IS_LOADED * (certain + further))
            for further, chance in enumerate(chances[fewest_too_many:], fewest_too_many)
        )

    def misses_by_set(self, walked: Sequence[int]) -> list[float]:
        return [round(self.misses_in(index, count), 2) for index, count in enumerate(walked)]

    @cached_property
    def room(self) -> list[int]:
        """For each set, the most entries that it can take before it alone makes a layout bad."""
        rooms = []
        for index in range(self.geometry.sets):
            room = max(self.geometry.ways - self.certain[index], 0)
            while self.misses_in(index, room) >= BAD_MISSES:
                room -= 1
            rooms.append(room)
        return rooms

    def total_room(self, sets: Sequence[int]) -> int:
        """The longest list that fits. Each set's few misses add up, so not all can be full."""
        steps = sorted(
            self.misses_in(index, count + 1) - self.misses_in(index, count)
            for index in sets
            for count in range(self.room[index])
        )
        return sum(total < BAD_MISSES for total in accumulate(steps))

    @cached_property
    def mean_lines(self) -> list[float]:
        return [
            round(certain + sum(further * chance for further, chance in enumerate(chances)), 2)
            for certain, chances in zip(self.certain, self.chances)
        ]


@lru_cache(maxsize=16)
def reserve(geometry: Geometry, kernel: KernelTraits = ANY_KERNEL) -> Competition:
    """For a host of whose addresses nothing is known."""
    guesses = (*_SHARED_RESERVE, *kernel.task_reserve, *_FIELDS_RESERVE, *_NEVER_LOCATED)
    chances = _guessed(geometry, guesses, kernel.stack)
    return Competition(geometry, [0] * geometry.sets, chances, "reserve")


def fields_read(address: int) -> tuple[int, int]:
    """The first and last byte that a call reads of the fields of a rule that covers it."""
    return address, address + _TWO_FIELDS - 1


def usual_room(geometry: Geometry) -> int:
    """For a rule file, which has no addresses yet."""
    return reserve(geometry).total_room(geometry.reachable_sets())


def without_getpids_own(competitors: Competitors | None) -> Competitors | None:
    """For another syscall, which does not read the lines in which getpid finds its answer."""
    if not competitors:
        return None
    others = competitors.copy()
    if shared := competitors["shared"]:
        others["shared"] = {k: at for k, at in shared.items() if not k.startswith(_OF_GETPID)}
    if tasks := competitors["tasks"]:
        others["tasks"] = {**tasks, "addresses": [row[:3] for row in tasks["addresses"]]}
    return others


def competition(
    geometry: Geometry,
    competitors: Competitors | None,
    covers: Sequence[bool],
    kernel: KernelTraits = ANY_KERNEL,
) -> Competition:
    """`covers` says of each entry whether the call evaluates its rule's fields."""
    if not competitors:
        return reserve(geometry, kernel)
    shared, tasks = competitors["shared"], competitors["tasks"]
    touched = [int(address, 16) for address in (shared or {}).values()]
    for fields, covered in zip(competitors["fields"], covers):
        if covered:
            touched += fields_read(int(fields, 16))
    guesses: tuple[_Guess, ...] = _NEVER_LOCATED
    if not shared:
        guesses += _SHARED_RESERVE
    if not tasks:
        guesses += kernel.task_reserve
    stack = competitors["stack"] if competitors["stack"] in _FRAME_BYTES else kernel.stack
    chances = list(_guessed(geometry, guesses, stack))
    if tasks:
        for index, of_tasks in _of_tasks(tasks, geometry).items():
            chances[index] = _sum_of(chances[index], of_tasks)
    by_set = _lines_by_set(touched, geometry)
    return Competition(
        geometry,
        [by_set[index] for index in range(geometry.sets)],
        chances,
        "addresses" if shared and tasks else "addresses and reserve",
    )
