"""How to make a described event happen: the arguments of its syscall, and the state of its file."""

from __future__ import annotations

import errno
import os
import socket
import stat
import struct
from collections.abc import Container

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.conditions import FIRST_ERROR
from auditlens.analysis.rules.event import Event, values_of
from auditlens.analysis.rules.model import ARGUMENTS, UNSET
from auditlens.analysis.rules.solver import number_in
from auditlens.lab.trial.stage import CALLER, OTHER_NAME, PASSED_FD, PLAIN_FILE, Action, Subject

# Arguments with which each call works. P is the file's path, N the same where it must not exist
# yet, and F a descriptor of it; O is another name, D AT_FDCWD, B zeroed memory, X an attribute's
# name, S a socket, A its address, H a struct open_how, and G a file handle.
_RECIPES = {
    "open": "P 0 511", "openat": "D P 0 511", "openat2": "D P H 24", "creat": "P 511",
    "open_by_handle_at": "F G 0", "execve": "P 0 0", "execveat": "D P 0 0 0",
    "stat lstat stat64 lstat64 statfs readlink listxattr llistxattr": "P B 256",
    "newfstatat fstatat64": "D P B 0", "readlinkat": "D P B 256", "statx": "D P 0 0 B",
    "access truncate truncate64 utime utimes unlink rmdir chdir chroot umount2 swapon": "P 0 0",
    "faccessat faccessat2 utimensat futimesat unlinkat": "D P 0 0",
    "ftruncate ftruncate64": "F 0 0", "fallocate": "F 0 0 1 1 0",
    "flistxattr fstat fstat64": "F B 256",
    "mkdir": "N 511", "mkdirat": "D N 511", "mknod": "N 4607 0", "mknodat": "D N 4607 0",
    "symlink": "X N", "symlinkat": "X D N", "link rename": "P O",
    "linkat renameat renameat2": "D P D O 0",
    "chmod": "P 511", "fchmod": "F 511", "fchmodat fchmodat2": "D P 511 0",
    "chown chown32 lchown lchown32": "P 1 1", "fchown fchown32": "F 1 1", "fchownat": "D P 1 1 0",
    "setxattr lsetxattr getxattr lgetxattr removexattr lremovexattr": "P X B 1 0",
    "fsetxattr fgetxattr fremovexattr": "F X B 1 0",
    "setxattrat getxattrat removexattrat": "D P 0 X B 16", "listxattrat": "D P 0 B 256",
    "file_getattr file_setattr": "D P B 24 0", "mount": "X P X 0 0",
    "bind connect": "S A 110", "socket": "1 2 0", "kill": "0 0", "adjtimex": "B",
    "clock_adjtime": "0 B", "settimeofday": "0 0", "ptrace": "0 0 0 0", "memfd_create": "X 0",
    "setuid setgid setreuid setregid setresuid setresgid": "0 0 0",
}  # fmt: skip
RECIPES = {name: recipe.split() for names, recipe in _RECIPES.items() for name in names.split()}
_REMOVE_A_NAME = ("rename", "renameat", "renameat2", "rmdir", "unlink", "unlinkat")
_KINDS = {
    **dict.fromkeys(("rmdir", "chdir", "chroot"), stat.S_IFDIR),
    **dict.fromkeys(("readlink", "readlinkat"), stat.S_IFLNK),
}
_IDENTITY = ("pers", "uid", "euid", "suid", "fsuid", "gid", "egid", "sgid", "fsgid")


def _pointer(data: bytes) -> str:
    return f"x{data.hex()}"


def _arguments(name: str, event: Event, path: str, error: int) -> list[str]:
    """Where there is no recipe, -1 in every place makes a call fail at once, and do no harm."""
    file, family = os.fsencode(path), event.get("saddr_fam") or socket.AF_UNIX
    given = dict(values_of(event))
    flags = os.O_NOATIME if error == errno.EPERM else 0  # only a file's owner may use that flag
    if name in calls.OPEN_FLAGS:
        flags = int(given.setdefault(calls.OPEN_FLAGS[name], flags) or 0)
    meanings = {
        **dict.fromkeys("PN", _pointer(file)),
        **dict.fromkeys("FS", str(PASSED_FD)),
        "O": _pointer(OTHER_NAME.encode()),
        "D": "-100",
        "B": _pointer(b""),
        "X": _pointer(b"user.x" if error else b"trusted.x"),
        "A": _pointer(struct.pack("H", family) + (file if family == socket.AF_UNIX else b"")),
        "H": _pointer(struct.pack("Q", flags)),
        "G": _pointer(struct.pack("II", 12, 1)),
    }
    words = [*(meanings.get(word, word) for word in RECIPES.get(name, ())), *["-1"] * 6][:6]
    for place, argument in enumerate(ARGUMENTS):
        if argument in given:
            words[place] = str(given[argument])
    return words


def _subject(name: str, event: Event, path: str, error: int) -> Subject:
    absent = error == errno.ENOENT or ("N" in RECIPES[name]) or name == "bind"
    denied = error not in (0, errno.EPERM, errno.ENOENT)
    return {
        "path": path,
        "kind": 0 if absent else event.get("filetype") or _KINDS.get(name, stat.S_IFREG),
        "owner": [number_in(event, "obj_uid"), number_in(event, "obj_gid")],
        "mode": 0 if denied else 0o777,
        # A watch matches only a name that the call could look up.
        "folder_mode": 0o777 if not denied else 0o555 if event.get("file") else 0,
        "immutable": error == errno.EPERM,
    }


def action_for(
    call: Call, event: Event, machine: str, directories: Container[str]
) -> Action | None:
    """None for what would wreck the trial: a signal to others, or the loss of a directory."""
    name, path = call.name(machine), event.get("file") or PLAIN_FILE
    result = number_in(event, "exit")
    error = UNSET + 1 - result if result >= FIRST_ERROR else 0
    if (name in _REMOVE_A_NAME and path in directories) or (
        name in calls.SIGNALS.split() and event.get("a0")
    ):
        return None
    recipe = RECIPES.get(name, ())
    numbers = [
        call.compat,
        call.number,
        bool(recipe) and not error,
        *(number_in(event, field) for field in _IDENTITY),
    ]
    return {
        "program": event.get("exe") or CALLER,
        "words": [*(str(int(number)) for number in numbers), *_arguments(name, event, path, error)],
        "auid": number_in(event, "auid"),
        "subject": _subject(name, event, path, error) if set("PNFA") & set(recipe) else None,
        "descriptor": "file" if "F" in recipe else "socket" if "S" in recipe else None,
    }
