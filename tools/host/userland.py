"""What a rule file depends on in this host: auditctl, paths, users and message types."""

from __future__ import annotations

import ctypes
import grp
import os
import pwd
import re
import shutil
import stat
import subprocess
from contextlib import suppress

from auditlens.analysis.rules.host import DIRECTORY, FILE, NameKind, PathKind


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


def kind_under(root: str, path: str, used_as_directory: bool) -> PathKind | None:
    """Behind a folder that this user may not enter, the rule's own spelling is all there is."""
    try:
        return DIRECTORY if stat.S_ISDIR(os.stat(root.rstrip("/") + path).st_mode) else FILE
    except PermissionError:
        return DIRECTORY if used_as_directory else FILE
    except (OSError, ValueError):
        return None


def number_of(kind: NameKind, name: str) -> int | None:
    with suppress(KeyError, OSError, ValueError):
        if kind == "user":
            return pwd.getpwnam(name).pw_uid
        if kind == "group":
            return grp.getgrnam(name).gr_gid
        number = ctypes.CDLL("libaudit.so.1").audit_name_to_msg_type(os.fsencode(name))
        return int(number) if number > 0 else None
    return None
