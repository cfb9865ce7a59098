"""Writing files so that a reader sees all of one or none of it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from auditlens.analysis.errors import AuditlensError

DRAFT_PREFIX = ".auditlens-"


def _public_mode() -> int:
    os.umask(mask := os.umask(0o077))
    return 0o666 & ~mask


@contextmanager
def replacing(
    path: Path, *, private: bool = True, inputs: Iterable[str | Path] = ()
) -> Iterator[IO[bytes]]:
    """A stream that becomes `path` when the block ends, unless that is one of the `inputs`."""
    try:
        if path.exists() and any(os.path.exists(name) and path.samefile(name) for name in inputs):
            raise AuditlensError(f"{path} is an input, and would be lost", "choose another name")
        if path.exists() and not path.is_file():  # a device or a pipe: never rename over one
            with path.open("wb") as stream:
                yield stream
            return
        path = path.resolve()  # nor over a link
        path.parent.mkdir(parents=True, exist_ok=True)
        fd, draft = tempfile.mkstemp(dir=path.parent, prefix=DRAFT_PREFIX, suffix=".tmp")
        try:
            with os.fdopen(fd, "wb") as stream:
                yield stream
                stream.flush()
                if not private:
                    os.fchmod(fd, _public_mode())
                os.fsync(fd)
            os.replace(draft, path)
        except BaseException:
            os.unlink(draft)
            raise
    except OSError as error:
        raise AuditlensError(
            f"cannot write {path}: {error.strerror}", "choose a writable place with free space"
        ) from error


def write_atomically(
    path: Path, data: bytes, *, private: bool = True, inputs: Iterable[str | Path] = ()
) -> None:
    with replacing(path, private=private, inputs=inputs) as stream:
        stream.write(data)
