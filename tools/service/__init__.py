"""The systemd units, fitted to this installation and this kernel."""

from __future__ import annotations

import os
import re
import shlex
import sys
import zipfile
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from auditlens.analysis.gate.decision import PANIC
from auditlens.bundled import has_own_interpreter, is_single_file, on_disk
from auditlens.files import write_atomically
from auditlens.host import netlink
from auditlens.host.checks import CAP_BPF
from auditlens.host.facts import read_text
from auditlens.service.load_unit import LOADER, HostLoader, find_host_loader

SHIPPED = Path(__file__).parent.with_name("shipped")  # the build copies packaging/ here
UNIT_DIR = "etc/systemd/system"
TIMER, EXPORTER = "auditlens-record.timer", "auditlens-export.service"
RECORDER, WATCHER = "auditlens-record.service", "auditlens-watch.service"
ONLY_WITH_AUDITD = (
    "# systemd logs each start and stop. With no auditd to take those records, they would pile up\n"
    "# until the kernel panics.\nRequisite=auditd.service\n"
)
USUAL_PROGRAM = "/usr/local/bin/auditlens"
PACKAGED_PROGRAM = "/usr/bin/auditlens"  # the link that the .deb and the .rpm install


def own_command() -> list[str]:
    """How to run this copy of auditlens."""
    if has_own_interpreter():
        is_installed = os.path.realpath(PACKAGED_PROGRAM) == sys.executable
        return [PACKAGED_PROGRAM if is_installed else sys.executable]
    program = os.path.abspath(sys.argv[0])
    if zipfile.is_zipfile(program):  # auditlens.pyz
        return [sys.executable, program]
    return [program] if Path(program).name == "auditlens" else [sys.executable, "-m", "auditlens"]


def _program_in_image(root: Path) -> str:
    """The copy that the image has, or else one that is installed in the same way as this one."""
    for program in (USUAL_PROGRAM, PACKAGED_PROGRAM):
        if os.path.lexists(root / program.lstrip("/")):
            return program
    return PACKAGED_PROGRAM if has_own_interpreter() and not is_single_file() else USUAL_PROGRAM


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


def _listening(watch_unit: str) -> str:
    """The watch unit, with the network, and serving metrics."""
    with_network = watch_unit.replace("PrivateNetwork=yes\n", "")
    return re.sub(r"^ExecStart=.*", r"\g<0> --listen", with_network, flags=re.MULTILINE)


def units(
    exporter: bool,
    command: list[str],
    sys_admin: bool,
    hardened: bool = False,
    with_auditd: bool = False,
    loader: HostLoader | None = None,
    watch: bool = False,
) -> dict[str, str]:
    """By file name. A `hardened` host runs `-f 2`, so its units will load no BPF.

    With both `watch` and `exporter`, the watch unit serves the metrics.
    """
    is_pyz = len(command) > 1 and zipfile.is_zipfile(command[-1])

    def fitted(name: str) -> str:
        text = on_disk(SHIPPED / name).read_text()
        if exporter and name == WATCHER:
            text = _listening(text)
        if sys_admin:
            text = text.replace("CAP_SYSLOG", "CAP_SYSLOG CAP_SYS_ADMIN")
        if hardened:
            text = text.replace("CAP_SYSLOG", "CAP_SYSLOG CAP_SYS_RAWIO")  # for /proc/kcore
        if hardened and with_auditd and name == RECORDER:
            text = text.replace("\n\n[Service]", f"\n{ONLY_WITH_AUDITD}\n[Service]")
        if loader and name == LOADER:
            text = loader.fit(text)
        if is_pyz:  # it unpacks itself, and its usual place is read-only
            place = "CacheDirectory=auditlens\nEnvironment=SHIV_ROOT=%C/auditlens\n"
            text = text.replace("RuntimeDirectory=", f"{place}RuntimeDirectory=")
        return text.replace(USUAL_PROGRAM, " ".join(map(_quoted, command)))

    names = [RECORDER, TIMER]
    if watch:
        names.append(WATCHER)
    elif exporter:
        names.append(EXPORTER)
    texts = {name: fitted(name) for name in names}
    if loader:  # the unit comes first, so that the drop-in never names one that is missing
        texts.update([(LOADER, fitted(LOADER)), loader.drop_in()])
    return texts


def units_of_the_packages() -> dict[str, str]:
    """They are written for an unknown host, so they suit an old kernel and `-f 2`.

    The unit that loads the rules is not among them, since it depends on the host's own units.
    """
    fit = partial(
        units, command=[PACKAGED_PROGRAM], sys_admin=True, hardened=True, with_auditd=True
    )
    return {**fit(exporter=True), **fit(exporter=False, watch=True)}


def _is_this_host(root: Path) -> bool:
    return root.resolve() == Path("/")


def units_for(
    root: Path, exporter: bool, hardened: bool, load: bool = False, watch: bool = False
) -> dict[str, str]:
    """For this host, or for the image that is mounted at `root`."""
    command = own_command() if _is_this_host(root) else [_program_in_image(root)]
    status = audit_status() if _is_this_host(root) else {}
    hardened = hardened or status.get("failure") == PANIC
    loader = find_host_loader(root) if load else None
    with_auditd = uses_auditd(root, status)
    return units(exporter, command, needs_sys_admin(), hardened, with_auditd, loader, watch)


def install(root: Path, texts: dict[str, str], warn: Callable[[str], None]) -> list[str]:
    """Returns the paths that it wrote."""
    if _is_this_host(root) and os.stat(program := own_command()[0]).st_uid:
        warn(f"the units run {program} as root, and root does not own it")
    for name, text in texts.items():
        write_atomically(root / UNIT_DIR / name, text.encode(), private=False)
    return [str(root / UNIT_DIR / name) for name in texts]


def enabling_command(root: Path, installed: Collection[str]) -> str:
    names = " ".join(name for name in (TIMER, WATCHER, EXPORTER) if name in installed)
    if _is_this_host(root):
        return f"systemctl daemon-reload && systemctl enable --now {names}"
    return f"systemctl --root {shlex.quote(str(root))} enable {names}"
