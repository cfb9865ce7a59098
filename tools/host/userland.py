"""What a rule file depends on in this host, or in a copy of one: auditctl, awk, paths and users."""

from __future__ import annotations

import grp
import os
import pwd
import re
import shutil
import stat
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from auditlens.analysis.inputs import resolved_under
from auditlens.analysis.rules.host import DIRECTORY, FILE, Awk, NameKind, PathFacts


def audit_program(name: str) -> str | None:
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    return shutil.which(name, path=search)


def auditctl_version() -> str | None:
    """ausearch comes in the same package, and tells its version to any user without netlink."""
    if not (program := audit_program("ausearch")):
        return None
    found = re.search(
        rb"\d+(\.\d+)+", subprocess.run([program, "--version"], capture_output=True).stdout
    )
    return found[0].decode() if found else None


def facts_under(root: str, path: str) -> PathFacts | None:
    """None behind a folder that this user may not enter."""
    is_link = None
    folder, name = os.path.split(path)
    try:
        is_link = stat.S_ISLNK(os.lstat(f"{resolved_under(root, folder)}/{name}").st_mode)
        is_directory = stat.S_ISDIR(os.stat(resolved_under(root, path)).st_mode)
    except PermissionError:
        return None
    except (OSError, ValueError):
        return PathFacts(None, is_link)
    return PathFacts(DIRECTORY if is_directory else FILE, is_link)


def awk_under(root: str) -> Awk | None:
    program = os.path.basename(resolved_under(root, "/usr/bin/awk"))
    known: dict[str, Awk] = {"gawk": "gawk", "busybox": "gawk", "mawk": "mawk"}
    return known.get(program)


def number_of(kind: NameKind, name: str) -> int | None:
    with suppress(KeyError, OSError, ValueError):
        return pwd.getpwnam(name).pw_uid if kind == "user" else grp.getgrnam(name).gr_gid
    return None


@cache
def ids_under(root: str, kind: NameKind) -> dict[str, int]:
    """Those in its files. A directory service may know more."""
    with suppress(OSError):
        file = resolved_under(root, "/etc/passwd" if kind == "user" else "/etc/group")
        rows = re.findall(r"(?m)^([^:\n]+):[^:\n]*:([0-9]{1,9}):", Path(file).read_text("latin-1"))
        return {name: int(number) for name, number in rows[::-1]}
    return {}
