"""A rule's fields as a set of conditions, in the one form that the solver works on.

A proof takes two conditions to be the same only if they are equal here. So whatever the host leaves
in doubt gets a condition of its own:

- `watch` is a -w whose path could be a file or a directory.
- `dir` ends in a slash, unless the path could be a symbolic link, which the slash would follow.
- `link` is a `dir` that is known to name a symbolic link, and so matches only the link itself.
- `in_class` holds if this kernel counts the call under one of these permissions.
"""

from __future__ import annotations

from collections.abc import Hashable

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.command import Command
from auditlens.analysis.rules.event import ON_A_PATH
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import PERMISSIONS, UNSET, Field

Conditions = frozenset[Field]  # all of which must hold

FIRST_ERROR = -4095 & UNSET  # results from here up are errors
READ_AND_WRITE = PERMISSIONS["r"] | PERMISSIONS["w"]
# An operator that no rule has: "these flags open the file for one of these permissions".
OPENS = "opens"
_SOCKETCALL_BIND = 2


def _directory(path: str, host: RuleHost) -> Field:
    is_link = host.is_link(path)
    if path.endswith("/") or is_link is False:
        return Field("dir", "=", path.rstrip("/") + "/")
    return Field("link" if is_link else "dir", "=", path)


def _normalised(field: Field, command: Command, host: RuleHost) -> Field:
    if field.name == "success" and field.op in ("=", "!="):
        succeeds = bool(field.value) if field.op == "=" else not field.value
        return Field("exit", "<" if succeeds else ">=", FIRST_ERROR)
    if field.name in ("path", "dir") and command.kind_is_guessed:
        return Field("watch", "=", field.value)
    return _directory(str(field.value), host) if field.name == "dir" else field


def conditions_of(command: Command, host: RuleHost) -> Conditions:
    """What must hold, besides the syscall and its ABI."""
    fields = command.rule.fields if command.rule else ()
    return frozenset(_normalised(f, command, host) for f in fields if f.name not in ("key", "arch"))


def needs_file(wanted: Conditions) -> bool:
    return any(field.name in (*ON_A_PATH, "inode") for field in wanted)


def subject_of(condition: Field) -> Hashable:
    """What a condition is about. A guess matters only beside another condition on its subject."""
    return str(condition.value).rstrip("/") if condition.name in ON_A_PATH else condition.name


def guess_behind(condition: Field, command: Command) -> str | None:
    """The question that this condition leaves open, with the option that settles it."""
    name, _, value = condition
    if condition.is_stand_in:
        who = command.id_names.get(condition, "a name")
        option = "--group" if name.endswith("gid") else "--user"
        return f"which id {who} has (give {option} {who}=ID, or --root)"
    if name == "watch":
        return f"whether {value} is a file or a directory (give --file or --directory)"
    if name == "dir" and not str(value).endswith("/"):
        return f"whether {value} is a symbolic link (give --root, or --directory if it is not)"
    if name == "in_class":
        return "whether the kernel counts this call under `perm` (try yours with --lab --kernel)"
    return None


def _permission_at(perm: Field, call: Call, machine: str) -> set[Field]:
    """Most calls always need the same permission. A few need what their arguments say."""
    syscall, wanted = call.name(machine), set()
    if call.bit & calls.in_some_classes(machine):
        classes = sum(b for b in PERMISSIONS.values() if call.bit & calls.permitted(b, machine))
        wanted.add(Field("in_class", "&", int(perm.value) & classes))
    access = int(perm.value) & READ_AND_WRITE
    if syscall == "socketcall":
        wanted.add(Field("a0", "=", _SOCKETCALL_BIND))
    elif syscall in calls.OPEN_FLAGS and access != READ_AND_WRITE:
        wanted.add(Field(calls.OPEN_FLAGS[syscall], OPENS, access))
    return wanted


def conditions_at(wanted: Conditions, call: Call, machine: str) -> Conditions | None:
    """A rule's conditions for a call in its reach, with `perm` resolved. None if none can hold."""
    if call.bit & calls.named(calls.NAMELESS, machine) and needs_file(wanted):
        return None
    if call.name(machine) in ("exit", "exit_group") and any(f.name == "exit" for f in wanted):
        return None  # these never return, so they have no result
    for perm in [field for field in wanted if field.name == "perm"]:
        wanted = (wanted - {perm}) | _permission_at(perm, call, machine)
    return wanted
