"""Is there an event that meets some conditions and escapes some others?

The question has two forms. `possible` proves that there is none, so it assumes nothing about
files, labels or bit tests: a call can name several files, by several paths. `example` builds one
plain event, with one file at most, and its failure proves nothing.
"""

from __future__ import annotations

import errno
import stat
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import chain
from operator import or_
from typing import Any

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.match import COMPARE
from auditlens.analysis.rules.model import COMPARISONS, LABEL_FIELDS, UNSET, Field, Rule

Conditions = frozenset[Field]
Event = dict[Any, Any]  # by field name; "file" stands for path and dir. The rest is as in DEFAULTS.

FILE_OWNER = 4242
DEFAULTS: Event = {
    **dict.fromkeys(("file", "exe", "saddr_fam", *LABEL_FIELDS)),
    "auid": UNSET,
    "sessionid": UNSET,
    "obj_uid": FILE_OWNER,
    "obj_gid": FILE_OWNER,
    "filetype": stat.S_IFREG,
}
FIRST_ERROR = -4095 & UNSET
_USUAL = {
    "exit": [-code & UNSET for code in (errno.EACCES, errno.EPERM, errno.ENOENT)],
    "auid": [1000],
}
# These have exactly one value in an event. gid and egid also match supplementary groups.
_SINGLE = frozenset(
    [
        "pid",
        "ppid",
        "uid",
        "euid",
        "suid",
        "fsuid",
        "sgid",
        "fsgid",
        "auid",
        "sessionid",
        "pers",
        "exit",
        "a0",
        "a1",
        "a2",
        "a3",
    ]
)
_ACCESS = (4, 2, 6, 6)  # the permissions that each access mode of open needs
_SOCKETCALL_BIND = 2
_MOST_STEPS, _DEEPEST = 2000, 300
_NOTHING = object()


class Undecided(Exception):
    """The search was cut off."""


@lru_cache(1 << 16)
def conditions(rule: Rule) -> Conditions:
    """What must hold, besides the syscall and its ABI."""

    def plain(field: Field) -> Field:
        if field.name == "success" and field.op in ("=", "!="):
            return Field(
                "exit", "<" if bool(field.value) == (field.op == "=") else ">=", FIRST_ERROR
            )
        return (
            Field("dir", "=", str(field.value).rstrip("/") + "/") if field.name == "dir" else field
        )

    return frozenset(plain(field) for field in rule.fields if field.name not in ("key", "arch"))


def needs_file(wanted: Conditions) -> bool:
    return any(field.name in ("path", "dir", "inode") for field in wanted)


def conditions_at(rule: Rule, call: Call, machine: str) -> Conditions | None:
    """The same for one call in the rule's reach, with `perm` resolved. None if it cannot match."""
    name, wanted = call.name(machine), conditions(rule)
    if call.bit & calls.named(calls.NAMELESS, machine) and needs_file(wanted):
        return None
    if name in ("exit", "exit_group") and any(field.name == "exit" for field in wanted):
        return None
    for perm in [field for field in wanted if field.name == "perm"]:
        wanted -= {perm}
        if name == "socketcall":
            wanted |= {Field("a0", "=", _SOCKETCALL_BIND)}
        elif name in calls.OPEN_FLAGS and int(perm.value) & 6 != 6:
            wanted |= {Field(calls.OPEN_FLAGS[name], "opens", int(perm.value) & 6)}
    return wanted


def _passes(field: Field, value: Any) -> bool:
    if value is None:
        return field.op == "!=" and field.name != "saddr_fam"
    if field.op == "opens":
        return bool(_ACCESS[value & 3] & int(field.value))
    if field.name == "dir":
        return bool(f"{value}/".startswith(str(field.value)))
    return COMPARE[field.op](value, field.value)


def _variable(field: Field) -> str:
    return "file" if field.name in ("path", "dir") else field.name


def value_of(name: Hashable, event: Event) -> Any:
    return event[name] if name in event else DEFAULTS.get(name, 0)


def _sides(field: Field) -> list[str]:
    return COMPARISONS[int(field.value)].split(",")


def holds_for(field: Field, event: Event) -> bool:
    if field.name == "field_compare":
        return COMPARE[field.op](*(value_of(side, event) for side in _sides(field)))
    return _passes(field, value_of(_variable(field), event))


def _candidates(name: Hashable, demands: Sequence[tuple[Field, bool]]) -> Iterator[Any]:
    yield DEFAULTS.get(name, 0)
    yield from _USUAL.get(str(name), ())
    bits = 0
    for field, wanted in demands:
        if isinstance(field.value, str):
            yield field.value + "auditlens-file" * (field.name == "dir")
        elif field.op == "opens" or "&" in field.op:
            bits |= 3 if field.op == "opens" else field.value * wanted
        else:
            yield from ((field.value + step) & UNSET for step in (0, 1, -1))
    singles = [1 << n for n in range(32) if bits >> n & 1][:8]
    for chosen in range(1 << len(singles)):
        yield reduce(or_, (bit for n, bit in enumerate(singles) if chosen >> n & 1), 0)
    yield bits


class _Search:
    """Start from a default event, and repair the first thing wrong with it, trying every way."""

    def __init__(self, required: Conditions, forbidden: Sequence[Conditions]) -> None:
        self.required, self.forbidden, self.steps = sorted(required, key=str), forbidden, 0

    def holds(self, field: Field, event: Event) -> bool:
        return holds_for(field, event)

    def ways(self, field: Field, wanted: bool, event: Event) -> list[tuple[Hashable, Field, bool]]:
        if field.name != "field_compare":
            return [(_variable(field), field, wanted)]
        left, right = _sides(field)
        return [
            (a, Field(a, field.op, value_of(b, event)), wanted)
            for a, b in ((right, left), (left, right))
        ]

    def choose(self, name: Hashable, demands: Sequence[tuple[Field, bool]]) -> Any:
        fitting = (
            v
            for v in _candidates(name, demands)
            if all(_passes(f, v) == want for f, want in demands)
        )
        return next(fitting, _NOTHING)

    def _faults(self, event: Event) -> list[tuple[Field, bool]] | None:
        for field in self.required:
            if not self.holds(field, event):
                return [(field, True)]
        for other in self.forbidden:
            if all(self.holds(field, event) for field in other):
                return [
                    (field, False) for field in sorted(other, key=str) if field not in self.required
                ]
        return None

    def run(
        self, event: Event, demands: dict[Hashable, list[tuple[Field, bool]]], depth: int = 0
    ) -> Event | None:
        self.steps += 1
        if self.steps > _MOST_STEPS or depth > _DEEPEST:
            raise Undecided
        if (faults := self._faults(event)) is None:
            return event
        for name, field, wanted in chain.from_iterable(
            self.ways(*fault, event) for fault in faults
        ):
            more = [*demands.get(name, ()), (field, wanted)]
            if (value := self.choose(name, more)) is not _NOTHING:
                found = self.run({**event, name: value}, {**demands, name: more}, depth + 1)
                if found is not None:
                    return found
        return None


class _Proof(_Search):
    """A condition that is not a plain comparison of one number is true or false on its own."""

    @staticmethod
    def _name(field: Field) -> Hashable:
        if field.op == "opens":
            return "access"
        return field.name if field.name in _SINGLE and "&" not in field.op else field

    def holds(self, field: Field, event: Event) -> bool:
        value = value_of(name := self._name(field), event)
        return bool(value) if name is field else _passes(field, value)

    def ways(self, field: Field, wanted: bool, event: Event) -> list[tuple[Hashable, Field, bool]]:
        return [(self._name(field), field, wanted)]

    def choose(self, name: Hashable, demands: Sequence[tuple[Field, bool]]) -> Any:
        if not isinstance(name, Field):
            return super().choose(name, demands)
        return demands[0][1] if len({wanted for _, wanted in demands}) == 1 else _NOTHING


def _search(
    kind: type[_Search], required: Conditions, forbidden: Iterable[Conditions]
) -> Event | None:
    others = list(forbidden)
    return (
        None if any(other <= required for other in others) else kind(required, others).run({}, {})
    )


def possible(required: Conditions, forbidden: Iterable[Conditions] = ()) -> bool:
    """False only if no event meets `required` and fails each of `forbidden`."""
    try:
        return _search(_Proof, required, forbidden) is not None
    except Undecided:
        return True


def example(required: Conditions, forbidden: Iterable[Conditions] = ()) -> Event | None:
    """Such an event, with only what matters in it. Raises Undecided if the search is too long."""
    return _search(_Search, required, forbidden)
