"""The systemd units, fitted to this installation and this kernel."""

from __future__ import annotations

import os
import shlex
import sys
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path

from auditlens.analysis.gate.decision import PANIC
from auditlens.files import write_atomically
from auditlens.host import netlink
from auditlens.host.checks import CAP_BPF
from auditlens.host.facts import read_text
from auditlens.service.load_unit import LOADER, HostLoader, find_host_loader

SHIPPED = Path(__file__).parent.with_name("shipped")  # the build copies packaging/ here
UNIT_DIR = "etc/systemd/system"
TIMER, EXPORTER = "auditlens-record.timer", "auditlens-export.service"
RECORDER = "auditlens-record.service"
ONLY_WITH_AUDITD = (
    "# systemd logs each start and stop. With no auditd to take those records, they would pile up\n"
    "# until the kernel panics.\nRequisite=auditd.service\n"
)
USUAL_PROGRAM = "/usr/local/bin/auditlens"


def own_command() -> list[str]:
    """How to run this copy of auditlens."""
    program = os.path.abspath(sys.argv[0])
    if zipfile.is_zipfile(program):  # the single-file collector
        return [sys.executable, program]
    return [program] if Path(program).name == "auditlens" else [sys.executable, "-m", "auditlens"]


def _quoted(word: str) -> str:
    """As systemd reads a command line."""
    plain = (c.isalnum() or c in "/._-" for c in word)
    if all(plain):
        return word
    escaped = (
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\x{b:02x}" for b in os.fsencode(word)
    )
    return '"' + "".join(escaped).replace("%", "%%") + '"'


def needs_sys_admin() -> bool:
    """Before Linux 5.8 there is no CAP_BPF, and Debian's paranoia level 3 ignores CAP_PERFMON."""
    newest, paranoia = (
        int(read_text(f"/proc/sys/kernel/{name}") or 0)
        for name in ("cap_last_cap", "perf_event_paranoid")
    )
    return newest < CAP_BPF or paranoia > 2


def audit_status() -> dict[str, int]:
    """Empty where it cannot be read, as by a user who only wants to see the units."""
    try:
        return netlink.read_status()
    except OSError:
        return {}


def uses_auditd(root: Path, status: dict[str, int]) -> bool:
    """Rather than another daemon, such as Auditbeat."""
    if status.get("pid"):
        return read_text(f"/proc/{status['pid']}/comm") == "auditd"
    return os.path.exists(root / "etc/audit/auditd.conf")


def units(
    exporter: bool,
    command: list[str],
    sys_admin: bool,
    hardened: bool = False,
    with_auditd: bool = False,
    loader: HostLoader | None = None,
) -> dict[str, str]:
    """By file name. A `hardened` host runs `-f 2`, so its units will load no BPF."""

    def fitted(name: str) -> str:
        text = (SHIPPED / name).read_text()
        if sys_admin:
            text = text.replace("CAP_SYSLOG", "CAP_SYSLOG CAP_SYS_ADMIN")
        if hardened:
            text = text.replace("CAP_SYSLOG", "CAP_SYSLOG CAP_SYS_RAWIO")  # for /proc/kcore
        if hardened and with_auditd and name == RECORDER:
            text = text.replace("\n\n[Service]", f"\n{ONLY_WITH_AUDITD}\n[Service]")
        if loader and name == LOADER:
            text = loader.fit(text)
        if zipfile.is_zipfile(command[-1]):  # it unpacks itself, and its usual place is read-only
            place = "CacheDirectory=auditlens\nEnvironment=SHIV_ROOT=%C/auditlens\n"
            text = text.replace("RuntimeDirectory=", f"{place}RuntimeDirectory=")
        return text.replace(USUAL_PROGRAM, " ".join(map(_quoted, command)))

    names = [RECORDER, TIMER, EXPORTER] if exporter else [RECORDER, TIMER]
    texts = {name: fitted(name) for name in names}
    if loader:  # the unit comes first, so that the drop-in never names one that is missing
        texts.update([(LOADER, fitted(LOADER)), loader.drop_in()])
    return texts


def _is_this_host(root: Path) -> bool:
    return root.resolve() == Path("/")


def units_for(root: Path, exporter: bool, hardened: bool, load: bool = False) -> dict[str, str]:
    """For this host, or for the image that is mounted at `root`."""
    command = own_command() if _is_this_host(root) else [USUAL_PROGRAM]
    status = audit_status() if _is_this_host(root) else {}
    hardened = hardened or status.get("failure") == PANIC
    loader = find_host_loader(root) if load else None
    return units(exporter, command, needs_sys_admin(), hardened, uses_auditd(root, status), loader)


def install(root: Path, texts: dict[str, str], warn: Callable[[str], None]) -> list[str]:
    """Returns the paths that it wrote."""
    if _is_this_host(root) and os.stat(program := own_command()[0]).st_uid:
        warn(f"the units run {program} as root, and root does not own it")
    for name, text in texts.items():
        write_atomically(root / UNIT_DIR / name, text.encode(), private=False)
    return [str(root / UNIT_DIR / name) for name in texts]


def enabling_command(root: Path, installed: Collection[str]) -> str:
    names = " ".join(name for name in (TIMER, EXPORTER) if name in installed)
    if _is_this_host(root):
        return f"systemctl daemon-reload && systemctl enable --now {names}"
    return f"systemctl --root {shlex.quote(str(root))} enable {names}"
