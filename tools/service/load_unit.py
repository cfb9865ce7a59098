"""Handing the loading of the rules at boot from the host's own unit to auditlens-load.service."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.host.facts import read_text

LOADER = "auditlens-load.service"
DROP_IN = "auditlens-load.conf"
_UNIT_FOLDERS = ("etc/systemd/system", "usr/lib/systemd/system", "lib/systemd/system")
# audit 4 has a unit for the rules. Before it, auditd's own unit loaded them once it had started.
_LOADING_SETTINGS = {"audit-rules.service": "ExecStart", "auditd.service": "ExecStartPost"}
_AUGENRULES = re.compile(r"(-?)(/[\w/]+/augenrules) --load")


def _unit_text(root: Path, name: str) -> str | None:
    """With its drop-ins, but for ours."""
    texts = (read_text(root / folder / name) for folder in _UNIT_FOLDERS)
    if (text := next((found for found in texts if found is not None), None)) is None:
        return None
    drop_ins = {
        path.name: read_text(path) or ""
        for folder in reversed(_UNIT_FOLDERS)
        for path in (root / folder / f"{name}.d").glob("*.conf")
        if path.name != DROP_IN
    }
    return "\n".join([text, *(drop_ins[file] for file in sorted(drop_ins))])


def _values(text: str, setting: str) -> list[str]:
    values: list[str] = []
    for value in re.findall(rf"^[ \t]*{setting}[ \t]*=(.*)$", text, re.MULTILINE):
        values = [*values, value.strip()] if value.strip() else []  # an empty one resets the list
    return values


@dataclass(frozen=True)
class HostLoader:
    unit: str
    setting: str
    prefix: str  # "-" if the unit ignores a failure
    augenrules: str
    before_sysinit: bool  # a site that logs over the network has auditd start later

    def drop_in(self) -> tuple[str, str]:
        """Its file name and its text."""
        own_unit = f"/{_UNIT_FOLDERS[0]}/{LOADER}"
        command = f"[ -s {own_unit} ] || exec {self.augenrules} --load"
        return f"{self.unit}.d/{DROP_IN}", (
            f"# {LOADER} loads the rules, unless it has been deleted or masked.\n"
            f"[Unit]\nWants={LOADER}\n\n"
            f"[Service]\n{self.setting}=\n{self.setting}={self.prefix}/bin/sh -c '{command}'\n"
        )

    def fit(self, text: str) -> str:
        """The shipped unit, for this host."""
        if not self.before_sysinit:
            text = text.replace("Before=sysinit.target\n", "")
        return text.replace("/sbin/", f"{Path(self.augenrules).parent}/")


def find_host_loader(root: Path) -> HostLoader:
    for unit, setting in _LOADING_SETTINGS.items():
        if (text := _unit_text(root, unit)) is None:
            continue
        commands = _values(text, setting)
        if len(commands) != 1 or not (found := _AUGENRULES.fullmatch(commands[0])):
            raise AuditlensError(
                f"{unit} does not load the rules with `augenrules --load` alone, so --load cannot"
                " stand in for it",
                f"put `auditlens rules load` in its {setting}= yourself",
                [f"{setting}={command}" for command in commands],
            )
        earlier = " ".join(_values(_unit_text(root, "auditd.service") or "", "Before")).split()
        return HostLoader(unit, setting, found[1], found[2], "sysinit.target" in earlier)
    raise AuditlensError(f"there is no auditd.service under {root}", "install auditd first")
