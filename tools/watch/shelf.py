"""The folder of incident records, which never holds more than it is allowed to."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from auditlens import store
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.schema import Record
from auditlens.watch.options import WatchOptions


class _Stored(NamedTuple):
    id: str
    trigger: str
    path: Path
    size: int


def check_folder(folder: str) -> None:
    """So that a mistake shows at the start, and not at the first incident."""
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise AuditlensError(
            f"cannot make the folder {folder}: {error.strerror}", "name another with -o"
        ) from error
    if not os.access(folder, os.W_OK | os.X_OK):
        raise AuditlensError(f"cannot write to {folder}", "name another folder with -o")


def _stored(folder: Path, prefix: str) -> list[_Stored]:
    """What `put` has named for this host, oldest first. No other file is ever touched."""
    pattern = re.compile(rf"{re.escape(prefix)}-(\d{{8}}T\d{{6}}Z_*)-([a-z]+)\.json")
    names = ((pattern.fullmatch(path.name), path) for path in folder.iterdir())
    return sorted(_Stored(m[1], m[2], path, path.stat().st_size) for m, path in names if m)


def _make_room(others: list[_Stored], keep: int, most_bytes: int) -> None:
    """The oldest of the commonest kind goes first, so that a nightly stall outlives daily noise."""
    by_trigger: dict[str, list[_Stored]] = defaultdict(list)
    for stored in others:
        by_trigger[stored.trigger].append(stored)
    count, size = len(others), sum(stored.size for stored in others)
    while count and (count > keep or size > most_bytes):
        oldest = max(by_trigger.values(), key=len).pop(0)
        oldest.path.unlink(missing_ok=True)
        count, size = count - 1, size - oldest.size


def _sync(folder: Path) -> None:
    """Or else a panic could leave the record under the hidden name of its draft."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def put(record: Record, options: WatchOptions) -> Path:
    """In place of any earlier record of the same incident, whose trigger may have been another."""
    folder, incident = Path(options.folder), record["incident"]
    prefix = f"incident-{store.host_in_names(record)}"
    path = folder / f"{prefix}-{incident['id']}-{incident['trigger']}.json"
    store.save(record, str(path))
    _sync(folder)
    others = []
    for stored in _stored(folder, prefix):
        if stored.id != incident["id"]:
            others.append(stored)
        elif stored.path != path:
            stored.path.unlink(missing_ok=True)
    _make_room(others, options.keep - 1, options.most_bytes - path.stat().st_size)
    store.remove_drafts(folder)
    return path
