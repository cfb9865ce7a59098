"""Where records go."""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path

from auditlens.analysis.schema import Record
from auditlens.files import write_atomically

DEFAULT_DIR = "/var/lib/auditlens"


def encode(record: Record) -> bytes:
    return json.dumps(record, allow_nan=False).encode() + b"\n"


def _file_name(record: Record) -> str:
    host = re.sub(r"[^\w-]", "_", record["host"])
    moment = re.sub(r"[-:]", "", record["recorded_at"])
    return f"{host}-{moment}-{record['boot_id'][:8]}.json"


def save(record: Record, destination: str) -> Path:
    """Write to a file, or under a name of its own into a folder."""
    path = Path(destination)
    if path.is_dir() or destination.endswith("/") or not (path.exists() or path.suffix == ".json"):
        path /= _file_name(record)
    write_atomically(path, encode(record))
    # Whoever ran `sudo auditlens record` can then run `auditlens report` without sudo.
    if path.is_file() and (owner := os.environ.get("SUDO_UID", "")).isdecimal():
        with contextlib.suppress(OSError):
            os.chown(path, int(owner), -1, follow_symlinks=False)
    return path
