"""Reading logs from start to end, in bounded memory."""

from __future__ import annotations

import lzma
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import BinaryIO

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import input_name
from auditlens.analysis.logs.notes import Notes
from auditlens.analysis.logs.schema import FileRow
from auditlens.analysis.logs.tally import Tally
from auditlens.log import sources
from auditlens.log.scanner import FOREVER_MS, Scanner

CHUNK_BYTES = 1 << 18
_START_BYTES = 1024
_RECORD = re.compile(rb"audit\(\d+\.\d{3}:\d+\)|audit(\[\d+\])?: [A-Z_]+ ")
_USE_ISO_TIMES = "journalctl -o short-iso-precise"
# What a file with no record in it may be instead, by its start, and what to do about that.
_OTHER_FORMS = {
    rb"audit\(\S+ \d\d:\d\d:\d\d": ("is the output of `ausearch -i`", "use `ausearch --raw`"),
    rb"\A(\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd)": (
        "is compressed",
        "unpack it, or end its name with .gz, .bz2, .xz or .zst",
    ),
    rb"\ALPKSHHRH": ("is a journal's own file", f"pipe in `{_USE_ISO_TIMES} --file NAME`"),
    rb"\x00": ("is binary or UTF-16", "save it as UTF-8 text"),
    rb"\A\s*[\[{]\s*[{\"]": ("is JSON", "give the log as auditd or syslog wrote it"),
    rb"\r[^\n]": ("has carriage returns for line ends", "save it with LF or CRLF line ends"),
    rb" audit(\[\d+\])?: [A-Z_]+ ": ("has times in an unknown form", f"use `{_USE_ISO_TIMES}`"),
}


@dataclass
class Scanned:
    tally: Tally = field(default_factory=Tally)
    notes: Notes = field(default_factory=Notes)
    files: list[FileRow] = field(default_factory=list)


@dataclass(frozen=True)
class LogOptions:
    since_ms: int = 0
    until_ms: int = FOREVER_MS
    on_progress: Callable[[int], None] = lambda stored_bytes: None
    on_events: Callable[[bytes], None] | None = None  # gets rows of text, one for each event


def stored_size(files: Sequence[str]) -> int | None:
    """None if one of them is a pipe."""
    found = [os.stat(0 if file == sources.STDIN else file) for file in files]
    return sum(f.st_size for f in found) if all(stat.S_ISREG(f.st_mode) for f in found) else None


def _chunks(stream: BinaryIO, row: FileRow) -> Iterator[bytes]:
    """What comes before the damage in an archive still counts."""
    try:
        while chunk := stream.read(CHUNK_BYTES):
            row["bytes"] += len(chunk)
            yield chunk
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        row["problem"] = f"could not be read to its end ({error})"


def _other_form(start: bytes) -> tuple[str, str] | None:
    return next((form for sign, form in _OTHER_FORMS.items() if re.search(sign, start)), None)


class _Reader:
    def __init__(self, scanner: Scanner, options: LogOptions) -> None:
        self._scanner, self._options = scanner, options
        self.scanned = Scanned()
        self.starts: dict[bytes, str] = {}  # of the files so far

    def drain(self) -> None:
        self.scanned.notes.take(self._scanner.take_notes())
        if self._options.on_events:
            self._options.on_events(self._scanner.take_events())

    def _look_at_start(self, start: bytes, row: FileRow) -> None:
        if not _RECORD.search(start) and (form := _other_form(start)):
            row["problem"] = f"{form[0]}; {form[1]}"
        elif start in self.starts and _RECORD.search(start):
            row["problem"] = f"begins as {self.starts[start]} does, so its events count twice"
        self.starts.setdefault(start, row["name"])

    def read(self, path: str) -> None:
        row = FileRow(name=input_name(path), bytes=0, problem=None)
        self.scanned.files.append(row)
        with sources.open_file(path) as stored:
            position = 0
            for number, chunk in enumerate(_chunks(sources.unpacked(path, stored), row)):
                if not number:
                    self._look_at_start(chunk[:_START_BYTES], row)
                self._scanner.feed(chunk)
                self.drain()
                before, position = position, stored.tell() if stored.seekable() else row["bytes"]
                self._options.on_progress(position - before)
        self._scanner.end_file()


def _require_a_log(reader: _Reader) -> None:
    scanned = reader.scanned
    if scanned.tally.events or scanned.tally.outside.number or scanned.notes.troubles:
        return
    for start, name in reader.starts.items():
        if form := _other_form(start):
            raise AuditlensError(f"{name} {form[0]}", form[1])
    for file in scanned.files:
        if file["problem"]:
            raise AuditlensError(f"{file['name']} {file['problem']}")


def scan(files: Sequence[str], options: LogOptions) -> Scanned:
    listing = options.on_events is not None
    with closing(Scanner(options.since_ms, options.until_ms, list_events=listing)) as scanner:
        reader = _Reader(scanner, options)
        has_many_folders = len(set(map(os.path.dirname, map(os.path.abspath, files)))) > 1
        for path in files:
            if has_many_folders:  # one for each host, as far as anything says
                scanner.name_host(f"{os.path.dirname(os.path.normpath(path)) or '.'}/"[-100:])
            reader.read(path)
        scanner.close_events()
        reader.drain()
        reader.scanned.tally = scanner.tally()
    _require_a_log(reader)
    return reader.scanned
