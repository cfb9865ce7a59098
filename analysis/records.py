"""Finding, checking and opening records."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Union, cast

import msgspec

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.incident_schema import Incident
from auditlens.analysis.inputs import input_name, read_input
from auditlens.analysis.schema import FORMAT, MAX_ENTRIES, Competitors, Record

Paths = Union[str, Path, Iterable[Union[str, Path]]]

_ADDRESS = re.compile(r"0x[0-9a-f]{1,16}")
_MASK = re.compile(r"0x[0-9a-f]{1,512}")
_LARGEST_NUMBER = 1e20
_MOST_TASKS_OR_MEMBERS = 256
_LONGEST_INCIDENT = 1e9  # seconds


class NewerFormatError(AuditlensError):
    """The record is sound, but a later release wrote it."""


def _check_numbers(value: Any) -> None:
    """Every number in a record is a count, a size or a time."""
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) is not str:
                _check_numbers(item)
    elif isinstance(value, (int, float)) and abs(value) > _LARGEST_NUMBER:
        raise ValueError("a number is out of range")


def _competing_addresses(competitors: Competitors) -> list[str]:
    addresses = [*(competitors["shared"] or {}).values(), *competitors["fields"]]
    if tasks := competitors["tasks"]:
        addresses += (address for task in tasks["addresses"] for address in task)
        members = len(tasks["task_offsets"]) + len(tasks["context_offsets"] or [])
        if not tasks["addresses"] or max(len(tasks["addresses"]), members) > _MOST_TASKS_OR_MEMBERS:
            raise ValueError("the busy tasks are impossible")
        if not all(2 <= len(task) <= _MOST_TASKS_OR_MEMBERS for task in tasks["addresses"]):
            raise ValueError("a busy task lacks its addresses")
    return addresses


def _check_incident(incident: Incident) -> None:
    started = datetime.strptime(incident["started_at"], "%Y-%m-%dT%H:%M:%SZ")
    spans = [(t["from_s"], t["to_s"]) for t in incident["triggers"]]
    steps = [(step["from_s"], step["to_s"]) for step in incident["timeline"]]
    times = [incident["duration_s"], *(time for pair in (*spans, *steps) for time in pair)]
    if not spans or not 1969 < started.year < 9000 or max(map(abs, times)) > _LONGEST_INCIDENT:
        raise ValueError("the incident's times are impossible")
    if incident["started_at"] != f"{started.isoformat()}Z":
        raise ValueError("the incident's start is not written in full")


def _check_values(record: Record) -> None:
    entries = record["entries"] or []
    if len(entries) > MAX_ENTRIES:
        raise ValueError(f"more than {MAX_ENTRIES:,} entries")
    addresses = [*(entry["address"] for entry in entries), record["context"] or "0x0"]
    if "competitors" in record:
        addresses += _competing_addresses(record["competitors"])
    if not all(map(_ADDRESS.fullmatch, addresses)):
        raise ValueError("an address is not hexadecimal")
    if not all(_MASK.fullmatch(entry["mask"]) for entry in entries):
        raise ValueError("a mask is not hexadecimal")
    if "incident" in record:
        _check_incident(record["incident"])
    for cache in record["l1d"]:
        Geometry(cache["sets"], cache["ways"], cache["line"], record["cpu"]["page_size"])
    if struct := record["layout"]:
        offsets = [struct["offsets"].get(name, -1) for name in ("list", "mask", "prio", "fields")]
        if not all(0 <= offset < struct["entry_size"] <= 4096 for offset in offsets):
            raise ValueError("the struct offsets are impossible")


def parse_record(text: str, name: str = "the record") -> Record:
    """Check JSON against the format. Keys that this release does not know are kept."""
    try:
        data = msgspec.json.decode(text)
        if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
            raise ValueError("it has no format number")
        if data["format"] > FORMAT:
            raise NewerFormatError(
                f"{name} has format {data['format']}, and this release reads up to format {FORMAT}",
                "upgrade auditlens",
            )
        _check_numbers(data)
        _check_values(msgspec.convert(data, Record))
    except NewerFormatError:
        raise
    except (ValueError, RecursionError, msgspec.MsgspecError, AuditlensError) as error:
        raise AuditlensError(f"{name} is damaged or not a record: {error}") from error
    return cast(Record, data)


def read_record(path: str | Path) -> Record:
    return parse_record(read_input(path), input_name(path))


@dataclass(frozen=True)
class RecordSet:
    records: dict[str, Record]  # by path
    skipped: list[AuditlensError]
    copies: list[str] = field(default_factory=list)  # paths that were taken out of `records`
    incidents: dict[str, Record] = field(default_factory=dict)  # likewise

    @property
    def paths(self) -> list[str]:
        return [*self.records, *self.copies, *self.incidents]

    def with_incidents_apart(self) -> RecordSet:
        """An incident's record has no layout, and is not a measurement of its boot."""
        incidents = {path: record for path, record in self.records.items() if "incident" in record}
        boots = {path: record for path, record in self.records.items() if path not in incidents}
        return RecordSet(boots, self.skipped, self.copies, incidents)

    def without_copies(self) -> RecordSet:
        """A copy of a record is not another measurement."""
        copies = _copies_in(self.records)
        originals = dict(self.records)
        for path in copies:
            del originals[path]
        return RecordSet(originals, self.skipped, copies)


def record_files(paths: Paths) -> list[Path]:
    """The files named, and the *.json files anywhere under the folders named, each once."""
    files = {}
    for path in map(Path, [paths] if isinstance(paths, (str, Path)) else paths):
        if str(path) != "-" and not path.exists():
            raise AuditlensError(
                f"{path} does not exist",
                "make records with `auditlens record` or `auditlens lab run`",
            )
        for file in sorted(path.rglob("*.json")) if path.is_dir() else [path]:
            files[file.absolute()] = file
    return list(files.values())


def _copies_in(records: Mapping[str, Record]) -> list[str]:
    """The paths whose record equals an earlier one."""
    by_moment: dict[tuple[str, str], list[Record]] = {}
    copies = []
    for path, record in records.items():
        same_moment = by_moment.setdefault((record["boot_id"], record["recorded_at"]), [])
        if record in same_moment:
            copies.append(path)
        else:
            same_moment.append(record)
    return copies


def read_records(paths: Paths) -> RecordSet:
    """Open every record that can be opened. It is an error if none can."""
    found = RecordSet({}, [])
    for file in record_files(paths):
        try:
            found.records[str(file)] = read_record(file)
        except AuditlensError as error:
            found.skipped.append(error)
    if found.records:
        return found
    if len(found.skipped) == 1:
        raise found.skipped[0]
    raise AuditlensError(
        "found no record that can be read",
        found.skipped[0].fix if found.skipped else "make one with `sudo auditlens record`",
        [str(error) for error in found.skipped[:20]],
    )
