"""The text of a -F or -C option, read as auditctl reads it and checked as the kernel does."""

from __future__ import annotations

import errno
import hashlib
import re
import stat
from collections.abc import Callable
from typing import Literal

from auditlens.analysis import syscalls
from auditlens.analysis.rules.model import (
    ARGUMENTS,
    COMPARISONS,
    FIELDS,
    OBJECT_LABELS,
    PERMISSIONS,
    STRING_FIELDS,
    UNSET,
    Field,
)

USERS = frozenset(("uid", "euid", "suid", "fsuid", "auid", "obj_uid"))
GROUPS = frozenset(("gid", "egid", "sgid", "fsgid", "obj_gid"))
FILE_TYPES = {
    "file": stat.S_IFREG,
    "dir": stat.S_IFDIR,
    "socket": stat.S_IFSOCK,
    "link": stat.S_IFLNK,
    "character": stat.S_IFCHR,
    "block": stat.S_IFBLK,
    "fifo": stat.S_IFIFO,
}
_FILE_SYSTEMS = {"tracefs": 0x74726163, "debugfs": 0x64626720}
_ERRORS = {name: getattr(errno, name) for name in dir(errno) if name.startswith("E")}
_MACHINES = {"i[3-6]86": "i386", r"arm\w*": "arm", **{abi: abi for abi in syscalls.ABI_CODES}}
_ADDRESS_FAMILIES = 46
_NAMES = frozenset(FIELDS.values()) - {"loginuid_set"}
_EXIT_ONLY = (
    *("exit", "success", "ppid", "field_compare"),
    *("path", "dir", "perm", "filetype", "devmajor", "devminor", "inode"),
    *OBJECT_LABELS,
)

# Field: the lists that take it. The others go on any list but `filesystem`.
_LISTS = {
    **dict.fromkeys(_EXIT_ONLY, ("exit",)),
    "msgtype": ("exclude", "user"),
    "sessionid": ("exit", "exclude", "user"),
    "fstype": ("filesystem",),
}
_EQUALITY = ("=", "!=")
# Field: the operators that it takes. The others take all but & and &=.
_OPERATORS = {
    **dict.fromkeys(("path", "dir", "perm", "key"), ("=",)),
    **dict.fromkeys(("arch", "exe", "inode", "filetype", "fstype", "field_compare"), _EQUALITY),
    **dict.fromkeys(("subj_user", "subj_role", "subj_type"), _EQUALITY),
    **dict.fromkeys(("obj_user", "obj_role", "obj_type"), _EQUALITY),
}
_TAKE_BITS = (*ARGUMENTS, "pers", "devminor")

NamedThing = Literal["user", "group", "msgtype"]
Lookup = Callable[[NamedThing, str], int]  # from a name to its number


class Rejected(Exception):
    """auditctl or the kernel would refuse the line."""

    def __init__(self, sentence: str, code: Literal["syntax", "unknown-name"] = "syntax") -> None:
        super().__init__(sentence)
        self.code = code


def stand_in(kind: str, name: str) -> int:
    """The value of a name whose id is unknown. See `Field.is_stand_in`."""
    mark = int(hashlib.sha256(ascii((kind, name)).encode()).hexdigest()[:16], 16) | 1
    return mark << 32 | 200_000 + mark % 100_000


def integer(text: str, signed: bool = False) -> int | None:
    """As strtol with base 0, which stops quietly at the first character that does not fit."""
    found = re.match(r"(-?)(?:0[xX]([0-9a-fA-F]+)|0([0-7]*)|([0-9]+))", text)
    if not found:
        return None
    minus, hexadecimal, octal, decimal = found.groups()
    if minus and not signed:
        return None
    if hexadecimal is not None:
        digits, base = hexadecimal, 16
    elif octal is not None:
        digits, base = octal, 8
    else:
        digits, base = decimal, 10
    value = min(int(digits.lstrip("0")[:24] or "0", base), (1 << 64) - 1)
    return (-value if minus else value) & UNSET


def permissions(text: str) -> int:
    if len(text) > 4 or set(text.lower()) - set(PERMISSIONS):
        raise Rejected(f"permissions are up to four of r, w, x and a, not {text!r}")
    return sum(PERMISSIONS[letter] for letter in set(text.lower()))


def _arch(text: str, machine: str) -> int | None:
    if (text.lower(), machine) == ("b32", "ppc64le"):
        raise Rejected("auditctl takes no arch=b32 on ppc64le")
    aliases = {"b64": machine, "b32": syscalls.COMPAT_ABI[machine], **_MACHINES}
    for pattern, abi in aliases.items():
        if re.fullmatch(pattern, text.lower()):
            return syscalls.ABI_CODES[abi]
    return code if (code := integer(text)) in syscalls.ABI_NAMES else None


def _by_name(name: str, text: str, lookup: Lookup) -> int | None:
    if text == "unset" and name in (*USERS, "sessionid"):
        return UNSET
    if name in USERS | GROUPS:
        return lookup("user" if name in USERS else "group", text)
    if name == "msgtype":
        return lookup("msgtype", text)
    if name == "exit" and (code := _ERRORS.get(text.upper().removeprefix("-"))):
        return int(-code if text[0] == "-" else code) & UNSET
    if name == "fstype":
        return _FILE_SYSTEMS.get(text.lower())
    return 0 if name in ("sessionid", "saddr_fam") else None


def _value(name: str, text: str, machine: str, lookup: Lookup) -> int | str | None:
    if name in STRING_FIELDS:
        return (
            text if len(text.encode(errors="replace")) <= (256 if name == "key" else 4096) else None
        )
    if name == "arch":
        return _arch(text, machine)
    if name == "perm":
        return permissions(text)
    if name == "filetype":
        return FILE_TYPES.get(text.lower())
    number = integer(text, signed=name in (*USERS, *ARGUMENTS, "exit", "sessionid"))
    return _by_name(name, text, lookup) if number is None else number


def _field_name(text: str) -> str:
    name = "auid" if text.lower() == "loginuid" else text.lower()
    if name not in _NAMES:
        raise Rejected(f"there is no field {text!r}")
    return name


def _split(text: str) -> tuple[str, str, str]:
    for op in ("!=", ">=", "<=", "&=", "=", ">", "<", "&"):
        name, found, value = text.partition(op)
        if found and value:
            return _field_name(name), op, value
        if found:
            break
    raise Rejected(f"{text!r} needs a field, an operator and a value")


def written_value(text: str) -> str:
    """What follows the operator of a -F option."""
    return _split(text)[2]


def _checked(field: Field, list_name: str) -> Field:
    name, op, value = field
    if list_name not in _LISTS.get(name, (list_name,)) or (
        list_name == "filesystem" and name not in ("fstype", "key")
    ):
        raise Rejected(f"the {list_name} list does not take {name}")
    if op not in _OPERATORS.get(name, (op,)) or ("&" in op and name not in _TAKE_BITS):
        raise Rejected(f"{name} does not take the operator {op}")
    if value == UNSET and name in USERS | GROUPS and (name != "auid" or op not in _EQUALITY):
        raise Rejected("only auid can be compared with unset, and only with = or !=")
    if name == "saddr_fam" and int(value) >= _ADDRESS_FAMILIES:
        raise Rejected(f"there is no address family {value}")
    if name in ("path", "dir", "exe") and not str(value).startswith("/"):
        raise Rejected(f"{name} must start with /")
    if name in ("path", "exe") and str(value).endswith("/"):
        raise Rejected(f"{name} must not end with /")
    return field


def parse_field(text: str, list_name: str, machine: str, lookup: Lookup) -> Field:
    name, op, written = _split(text)
    value = _value(name, written, machine, lookup)
    if value is None or (name == "field_compare" and value not in COMPARISONS):
        raise Rejected(f"{written[:80]!r} is not a value for {name}")
    return _checked(Field(name, op, value), list_name)


def parse_comparison(text: str, list_name: str) -> Field:
    left, op, right = _split(text)
    sides = sorted((left, _field_name(right)))
    for code, pair in COMPARISONS.items():
        if sorted(pair) == sides:
            return _checked(Field("field_compare", op, code), list_name)
    raise Rejected(f"-C compares two different user ids or two group ids, not {text!r}")
