"""What an unpacked sosreport says about the host that it came from."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from auditlens.analysis import syscalls
from auditlens.analysis.inputs import read_input
from auditlens.analysis.rules.forms import SOS_LISTING

# As rpm and dpkg list the package.
_AUDIT_PACKAGE = re.compile(
    r"^(?:audit-|ii +auditd +(?:[0-9]+:)?)([0-9]+(?:\.[0-9]+)+)", re.MULTILINE
)


@dataclass(frozen=True)
class Sosreport:
    arch: str | None
    auditctl: str | None
    listing: str | None  # the file that has its loaded rules


def _text_of(folder: Path, *names: str) -> str:
    return "\n".join(read_input(folder / name) for name in names if (folder / name).is_file())


def read_sosreport(path: str) -> Sosreport | None:
    """None if this is not one."""
    folder = Path(path)
    if not os.path.isdir(folder / "sos_commands"):
        return None
    uname = _text_of(folder, "uname", "sos_commands/kernel/uname_-a").split()
    package = _AUDIT_PACKAGE.search(_text_of(folder, "installed-rpms", "installed-debs"))
    return Sosreport(
        next((word for word in uname if word in syscalls.COMPAT_ABI), None),
        package[1] if package else None,
        str(folder / SOS_LISTING) if (folder / SOS_LISTING).is_file() else None,
    )
