"""A rule as the kernel holds it."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from auditlens.analysis.terms import RuleAction

MASK_BITS = 2048 - 16  # the kernel clears the top 16 bits, which name syscall classes
ALL_SYSCALLS = (1 << MASK_BITS) - 1
UNSET = 0xFFFFFFFF
KEY_SEPARATOR = "\x01"

LISTS = {0: "user", 1: "task", 4: "exit", 5: "exclude", 6: "filesystem", 7: "io_uring"}
ACTIONS: dict[int, RuleAction] = {0: "never", 2: "always"}
PERMISSIONS = {"r": 4, "w": 2, "x": 1, "a": 8}
OPERATORS = {
    0x08000000: "&",
    0x10000000: "<",
    0x20000000: ">",
    0x30000000: "!=",
    0x40000000: "=",
    0x48000000: "&=",
    0x50000000: "<=",
    0x60000000: ">=",
}


def _numbered(first: int, names: str) -> dict[int, str]:
    return dict(enumerate(names.split(), first))


FIELDS = {
    **_numbered(0, "pid uid euid suid fsuid gid egid sgid fsgid auid pers arch msgtype"),
    **_numbered(13, "subj_user subj_role subj_type subj_sen subj_clr ppid"),
    **_numbered(19, "obj_user obj_role obj_type obj_lev_low obj_lev_high"),
    **_numbered(24, "loginuid_set sessionid fstype"),
    **_numbered(100, "devmajor devminor inode exit success path perm dir filetype"),
    **_numbered(109, "obj_uid obj_gid field_compare exe saddr_fam"),
    **_numbered(200, "a0 a1 a2 a3"),
    210: "key",
}
ARGUMENTS = ("a0", "a1", "a2", "a3")
SUBJECT_LABELS = ("subj_user", "subj_role", "subj_type", "subj_sen", "subj_clr")
OBJECT_LABELS = ("obj_user", "obj_role", "obj_type", "obj_lev_low", "obj_lev_high")
LABEL_FIELDS = frozenset(SUBJECT_LABELS + OBJECT_LABELS)
STRING_FIELDS = LABEL_FIELDS | {"path", "dir", "exe", "key"}
# The two sides of each -C comparison.
COMPARISONS = {
    1: ("uid", "obj_uid"), 2: ("gid", "obj_gid"), 3: ("euid", "obj_uid"), 4: ("egid", "obj_gid"),
    5: ("auid", "obj_uid"), 6: ("suid", "obj_uid"), 7: ("sgid", "obj_gid"),
    8: ("fsuid", "obj_uid"), 9: ("fsgid", "obj_gid"), 10: ("uid", "auid"), 11: ("uid", "euid"),
    12: ("uid", "fsuid"), 13: ("uid", "suid"), 14: ("auid", "fsuid"), 15: ("auid", "suid"),
    16: ("auid", "euid"), 17: ("euid", "suid"), 18: ("euid", "fsuid"), 19: ("suid", "fsuid"),
    20: ("gid", "egid"), 21: ("gid", "fsgid"), 22: ("gid", "sgid"), 23: ("egid", "fsgid"),
    24: ("egid", "sgid"), 25: ("sgid", "fsgid"),
}  # fmt: skip


class Field(NamedTuple):
    name: str
    op: str
    value: int | str

    @property
    def is_stand_in(self) -> bool:
        """The value stands for a name whose id is unknown. It is larger than any real id."""
        return isinstance(self.value, int) and self.value > UNSET

    @property
    def concrete(self) -> Field:
        """A stand-in's low 32 bits are an id that the name could have, for examples and the lab."""
        return self._replace(value=int(self.value) & UNSET) if self.is_stand_in else self


@dataclass(frozen=True)
class Rule:
    list: str
    action: RuleAction
    mask: int  # bit n is set if the rule covers syscall n
    fields: tuple[Field, ...]

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    def covers(self, syscall: int) -> bool:
        return bool(self.mask >> syscall & 1)

    @property
    def keys(self) -> tuple[str, ...]:
        field = self.field("key")
        return tuple(str(field.value).split(KEY_SEPARATOR)) if field else ()

    @property
    def key(self) -> str | None:
        return ",".join(self.keys) or None

    @property
    def hashed(self) -> bool:
        """File watches live in a hash table by inode, and cost only calls that name a file."""
        return any(f.name == "path" or (f.name, f.op) == ("inode", "=") for f in self.fields)

    @property
    def on_exit_list(self) -> bool:
        return self.list == "exit" and not self.hashed


def mask_of(syscalls: Iterable[int]) -> int:
    return sum(1 << number for number in set(syscalls))


def syscalls_in(mask: int) -> list[int]:
    """The numbers of the bits that are set. Searching text is far quicker than 2,048 shifts."""
    lowest_bit_first = f"{mask:b}"[::-1]
    return [found.start() for found in re.finditer("1", lowest_bit_first)]


_HEADER = struct.Struct("<III256s64I64I64II")


def decode_rule(data: bytes) -> Rule:
    """Read a `struct audit_rule_data`, as netlink lists it."""
    flags, action, count, mask, *words = _HEADER.unpack_from(data)
    position = _HEADER.size
    fields = []
    for code, value, operator in zip(words[:count], words[64:], words[128:]):
        name = FIELDS.get(code, f"f{code}")
        if name in STRING_FIELDS:
            start, position = position, position + value
            value = data[start:position].decode(errors="backslashreplace")
        fields.append(Field(name, OPERATORS[operator], value))
    return Rule(
        LISTS.get(flags, str(flags)), ACTIONS[action], int.from_bytes(mask, "little"), tuple(fields)
    )


def _code(names: Mapping[int, str], name: str) -> int:
    return next(code for code, known in names.items() if known == name)


def encode_rule(rule: Rule) -> bytes:
    """The `struct audit_rule_data` that `decode_rule` reads as this rule."""
    codes, values, operators, strings = [0] * 64, [0] * 64, [0] * 64, b""
    for index, (name, op, value) in enumerate(rule.fields):
        codes[index], operators[index] = _code(FIELDS, name), _code(OPERATORS, op)
        if isinstance(value, str):
            strings += value.encode()
            value = len(value.encode())
        values[index] = value
    mask = rule.mask.to_bytes(256, "little")
    start = _code(LISTS, rule.list), _code(ACTIONS, rule.action), len(rule.fields), mask
    return _HEADER.pack(*start, *codes, *values, *operators, len(strings)) + strings
