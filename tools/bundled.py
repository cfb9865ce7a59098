"""Finding the files that come with auditlens, in every form that it ships in.

In the single file they have no place on a disk. So code that opens one, or hands its path to a
library or a program, asks `on_disk` for that path. In every other form the path stays as it is.
"""

from __future__ import annotations

import sys
from pathlib import Path

# scripts/bundle/boot.py, which starts the copies that carry their own interpreter.
_boot = sys.modules.get("_auditlens_boot")


def has_own_interpreter() -> bool:
    """True for the .deb, the .rpm and the single file. `sys.executable` is then auditlens."""
    return _boot is not None


def is_single_file() -> bool:
    return _boot is not None and bool(_boot.SINGLE_FILE)


def on_disk(path: Path) -> Path:
    """A path by which this process and its children can read, load or run the file."""
    return Path(_boot.on_disk(str(path))) if _boot else path


def files_in(folder: Path) -> list[Path]:
    """In the order of their names. Pass each to `on_disk` to open it."""
    if _boot and is_single_file():
        return sorted(map(Path, _boot.files_in(str(folder))))
    return sorted(folder.iterdir())


def how_to_get_libraries() -> str:
    """Advice for when a command needs a library that this copy lacks."""
    if is_single_file():
        return "copy the files to a machine that has the auditlens-report package, and run it there"
    if has_own_interpreter():
        return "install the auditlens-report package, or copy the files to a machine that has it"
    return "install auditlens with its dependencies"
