"""Loading rules with the host's own augenrules and auditctl, which alone know what a file means."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import read_input
from auditlens.analysis.rules.lock import PRINT_VERSION, SplitFile
from auditlens.host.userland import audit_program

SYSTEM_FOLDER, SYSTEM_FILE = Path("/etc/audit/rules.d"), Path("/etc/audit/audit.rules")
_VERSION_LINE = re.compile(r"^auditctl version .*\n", re.MULTILINE)


def require_program(name: str) -> str:
    if path := audit_program(name):
        return path
    raise AuditlensError(f"loading rules takes {name}", "install the auditd or audit package")


def _run(command: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode < 0:
        raise AuditlensError(f"{command[0]} was killed before it finished", "load the rules again")
    return done


def _redirected(script: str, folder: Path, merged: Path) -> str:
    """augenrules has no options for its two paths, but every release sets them in the same way."""
    for name, path in (("SourceRulesDir", folder), ("DestinationFile", merged)):
        if not (setting := re.search(f"^{name}=.*$", script, re.MULTILINE)):
            raise AuditlensError(
                f"this augenrules can merge only {SYSTEM_FOLDER}", "put the files there"
            )
        script = script.replace(setting[0], f"{name}={shlex.quote(str(path))}", 1)
    return script


def merge(folder: Path, scratch: Path) -> Path:
    """The one file that augenrules makes of a folder. The system's goes to its usual place."""
    augenrules = require_program("augenrules")
    if folder.resolve() == SYSTEM_FOLDER.resolve():
        merged, done = SYSTEM_FILE, _run([augenrules])
    else:
        (link := scratch / "rules.d").symlink_to(folder.resolve())  # the script quotes no path
        merged = scratch / "audit.rules"
        script = _redirected(read_input(augenrules), link, merged)
        done = _run(["/bin/sh", "-c", script, augenrules])
    if done.returncode or not merged.exists():
        raise AuditlensError(f"augenrules could not merge {folder}", "", done.stdout.splitlines())
    return merged


class Auditctl:
    """Runs a file, whole or in its two parts, and keeps what auditctl said."""

    def __init__(self, file: Path, scratch: Path) -> None:
        self._program, self._file = require_program("auditctl"), file
        self._copy = scratch / "part.rules"
        self.errors = False
        self.messages: list[str] = []

    def _run_text(self, text: str) -> subprocess.CompletedProcess[str]:
        """The copy has the file's owner and mode, for which some releases refuse to load it."""
        original = self._file.stat()
        self._copy.unlink(missing_ok=True)
        self._copy.write_bytes(text.encode(errors="surrogateescape"))
        os.chown(self._copy, original.st_uid, original.st_gid)
        self._copy.chmod(original.st_mode & 0o777)
        return _run([self._program, "-R", self._copy])

    def _keep(self, done: subprocess.CompletedProcess[str]) -> None:
        said = _VERSION_LINE.sub("", done.stdout).replace(str(self._copy), str(self._file))
        self.messages += said.splitlines()
        self.errors = self.errors or done.returncode != 0

    def reads_copies(self) -> bool:
        """It may distrust the file's owner or mode, or a policy may keep it from the copy."""
        return bool(_VERSION_LINE.search(self._run_text(f"{PRINT_VERSION}\n").stdout))

    def load_whole(self) -> None:
        self._keep(_run([self._program, "-R", self._file]))

    def load_up_to_lock(self, split: SplitFile) -> bool:
        """Returns whether it came to the lock. After an error, auditctl never would."""
        self._keep(done := self._run_text(split.before_lock))
        return len(_VERSION_LINE.findall(done.stdout)) == split.versions_printed

    def load_from_lock(self, split: SplitFile) -> None:
        self._keep(self._run_text(split.from_lock or ""))
