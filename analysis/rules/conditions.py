"""A rule's fields as a set of conditions, in the one form that the solver works on."""

from __future__ import annotations

from functools import lru_cache

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.model import PERMISSIONS, UNSET, Field, Rule

Conditions = frozenset[Field]  # all of which must hold

FIRST_ERROR = -4095 & UNSET  # results from here up are errors
READ_AND_WRITE = PERMISSIONS["r"] | PERMISSIONS["w"]
# An operator that no rule has: "these flags open the file for one of these permissions".
OPENS = "opens"
_SOCKETCALL_BIND = 2


def _normalised(field: Field) -> Field:
    """`success` becomes a range of `exit`, and a directory ends in one slash."""
    if field.name == "success" and field.op in ("=", "!="):
        succeeds = bool(field.value) if field.op == "=" else not field.value
        return Field("exit", "<" if succeeds else ">=", FIRST_ERROR)
    if field.name == "dir":
        return Field("dir", "=", str(field.value).rstrip("/") + "/")
    return field


@lru_cache(1 << 16)
def conditions(rule: Rule) -> Conditions:
    """What must hold, besides the syscall and its ABI."""
    return frozenset(_normalised(f) for f in rule.fields if f.name not in ("key", "arch"))


def needs_file(wanted: Conditions) -> bool:
    return any(field.name in ("path", "dir", "inode") for field in wanted)


def _permission_at(perm: Field, syscall: str) -> set[Field]:
    """Most calls always need the same permission. A few need what their arguments say."""
    if syscall == "socketcall":
        return {Field("a0", "=", _SOCKETCALL_BIND)}
    access = int(perm.value) & READ_AND_WRITE
    if syscall in calls.OPEN_FLAGS and access != READ_AND_WRITE:
        return {Field(calls.OPEN_FLAGS[syscall], OPENS, access)}
    return set()


def conditions_at(rule: Rule, call: Call, machine: str) -> Conditions | None:
    """The same for one call in the rule's reach, with `perm` resolved. None if it cannot match."""
    name, wanted = call.name(machine), conditions(rule)
    if call.bit & calls.named(calls.NAMELESS, machine) and needs_file(wanted):
        return None
    if name in ("exit", "exit_group") and any(field.name == "exit" for field in wanted):
        return None  # these never return, so they have no result
    for perm in [field for field in wanted if field.name == "perm"]:
        wanted = (wanted - {perm}) | _permission_at(perm, name)
    return wanted
