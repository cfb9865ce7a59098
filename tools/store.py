"""Where records go, and how many stay."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from auditlens.analysis.schema import Record
from auditlens.files import DRAFT_PREFIX, write_atomically

DEFAULT_DIR = "/var/lib/auditlens"
_ABANDONED_SECONDS = 60  # a draft this old belongs to a recorder that was killed


def encode(record: Record) -> bytes:
    return json.dumps(record, allow_nan=False).encode() + b"\n"


def is_folder(destination: str) -> bool:
    path = Path(destination)
    new = destination != "-" and not path.exists() and path.suffix != ".json"
    return new or path.is_dir() or destination.endswith("/")


def host_in_names(record: Record) -> str:
    return re.sub(r"[^\w-]", "_", record["host"])


def _free_path(record: Record, folder: Path) -> Path:
    moment = re.sub(r"[-:]", "", record["recorded_at"])
    path = folder / f"{host_in_names(record)}-{moment}-{record['boot_id'][:8]}.json"
    while path.exists():
        path = path.with_name(f"{path.stem}_.json")
    return path


def _own_files(record: Record, folder: Path) -> list[Path]:
    """What `save` has named for this host, oldest first."""
    pattern = re.compile(rf"{host_in_names(record)}-\d{{8}}T\d{{6}}Z-[0-9a-f]{{8}}_*\.json")
    return sorted(path for path in folder.glob("*.json") if pattern.fullmatch(path.name))


def _layout(record: Record) -> object:
    return record["boot_id"], record["label"], record["rules"], record["entries"]


def same_layout(record: Record, folder: Path) -> Path | None:
    """This boot's latest record, if it has the same rules at the same addresses.

    One whose timings another run's probes spoiled does not count, so that it is taken again.
    """
    earlier = [path for path in _own_files(record, folder) if record["boot_id"][:8] in path.name]
    with suppress(IndexError, OSError, ValueError, KeyError, TypeError):
        latest = json.loads(earlier[-1].read_bytes())
        if _layout(latest) == _layout(record) and "disturbed_by" not in latest:
            return earlier[-1]
    return None


def remove_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{DRAFT_PREFIX}*.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def _tidy(record: Record, saved: Path, keep: int | None) -> None:
    older = [path for path in _own_files(record, saved.parent) if path != saved]
    for path in older[: max(len(older) + 1 - keep, 0)] if keep else ():
        path.unlink(missing_ok=True)
    remove_drafts(saved.parent)


def save(record: Record, destination: str, keep: int | None = None) -> Path:
    """Write to a file, or under a name of its own into a folder, which then keeps so many."""
    into_folder = is_folder(destination)
    path = _free_path(record, Path(destination)) if into_folder else Path(destination)
    write_atomically(path, encode(record))
    if into_folder:
        _tidy(record, path, keep)
    # Whoever ran `sudo auditlens record` can then run `auditlens report` without sudo.
    if path.is_file() and (owner := os.environ.get("SUDO_UID", "")).isdecimal():
        with suppress(OSError):
            os.chown(path, int(owner), -1, follow_symlinks=False)
    return path
