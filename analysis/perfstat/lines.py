"""Splitting `perf stat` output, in any of its formats and locales, into runs of counts."""

from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import dataclass, field

from auditlens.analysis.errors import AuditlensError

LONGEST_LINE = 2000
_GROUPING = ",.'\u2019\u00a0\u202f\u2009\ufffd "
_PLACE = r"cpu\d+|[sn]\d+(?:-[a-z]+\d+)*\s+\d+|\S+-\d+"  # a CPU, a socket and its size, a thread
_COUNT = re.compile(
    rf"""\s*(?:(?P<time>\d+\.\d{{9}}|summary)\s+)?(?:(?P<place>{_PLACE})\s+)?
    (?P<value><not\ (?:counted|supported)>|\d+(?:[{_GROUPING}]\d+)*(?P<rounded>e\+?\d+)?)\s+
    (?:(?P<unit>msec|ns)\s+)?(?P<event>[a-z][\w.:/=-]*)(?P<rest>\s.*|$)""",
    re.VERBOSE | re.IGNORECASE,
)
_HEADER = re.compile(r"performance counter stats for (.*)", re.IGNORECASE)
_ELAPSED = re.compile(r"\s*(\d+(?:[.,]\d+)?)\s+(?:\+- \S+\s+)?seconds time elapsed", re.IGNORECASE)
# In -x output the count and the event have a unit between them, or before Linux 3.14, nothing.
_SEPARATOR = re.compile(
    r"[\d>](?:"
    r" ?([^\w<]{1,4}?)(?:msec|ns)?\1(?!cpu\d|[sn]\d)[a-z]|([,;|\t])(?:cycles|instructions)\b)",
    re.IGNORECASE,
)
_RUNNING_TEXT = re.compile(r"[(\[]\s*(\d+[.,]\d+)%[)\]]\s*$")
_RUNNING_CSV = re.compile(r"(?<!\S)\d+\s+(\d{1,3}(?:[.,]\d+)?)(?!\S)")


@dataclass(frozen=True)
class Count:
    line: int
    event: str  # as printed, in lower case
    value: str  # as printed
    unit: str
    running: float  # percent of the time; below 100, perf scaled the count up
    time: str = ""  # of the interval
    place: str = ""

    def number(self) -> float:
        """Counts are whole, so a separator groups digits. Only times and JSON have a fraction."""
        whole, *groups = re.split(f"[{_GROUPING}]", self.value)
        fraction = groups.pop() if groups and len(groups[-1]) != 3 else ""
        clock = self.unit == "msec" or "clock" in self.event
        if (
            any(len(group) not in (2, 3) for group in groups)
            or (groups and len(whole) > 3)
            or (fraction.strip("0") and not clock)
            or not whole.isdecimal()
            or "e" in self.value.lower()
            or len(self.value) > 40
        ):
            raise AuditlensError(
                f"line {self.line}: {self.value[:40]!r} is not a count of {self.event}",
                "use the file as perf wrote it; a spreadsheet rounds long numbers",
            )
        return float(f"{whole}{''.join(groups)}.{fraction or 0}")


@dataclass
class Run:
    title: str = ""
    counts: list[Count] = field(default_factory=list)
    elapsed_s: float | None = None


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


def _from_json(number: int, line: str) -> Count | None:
    try:  # under some locales perf writes decimal commas, even in JSON
        row = json.loads(re.sub(r"(?<=\d),(?=\d)", ".", line.strip().rstrip(",")))
        places = (
            str(row[key])
            for key in ("cpu", "core", "die", "socket", "node", "thread")
            if key in row
        )
        value = str(row["counter-value"])
        return Count(
            number,
            row["event"].lower(),
            re.sub(r"\.0*$", "", value),
            str(row.get("unit", "")),
            float(row.get("pcnt-running", 100)),
            str(row.get("interval", "")),
            " ".join(places),
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        if "counter-value" in line and not line.rstrip(", ").endswith("}"):
            raise AuditlensError(f"line {number} is cut off") from None
        return None


def _from_text(number: int, line: str, separator: str | None) -> Count | None:
    if separator:
        line = re.sub(r"(\d),(\d+,msec)", r"\1.\2", line).replace(separator, "  ")
    if not (found := _COUNT.match(line)) or found["time"] == "summary":
        return None
    if found["event"].lower() == "seconds":  # the user and system times that end a run
        return None
    running = (_RUNNING_CSV if separator else _RUNNING_TEXT).search(found["rest"])
    return Count(
        number,
        found["event"].lower(),
        found["value"].lower(),
        (found["unit"] or "").lower(),
        _decimal(running[1]) if running else 100.0,
        found["time"] or "",
        found["place"] or "",
    )


def _separator(lines: list[str]) -> str | None:
    """The -x separator that most lines agree on. Program output may hold others."""
    found = (match[1] or match[2] for line in lines if (match := _SEPARATOR.search(line)))
    votes = Counter(mark for mark in found if mark.strip(" "))
    return votes.most_common(1)[0][0] if votes else None


def split_runs(text: str) -> list[Run]:
    """A file holds several runs where output was appended to it."""
    # Text pasted from a mail or a spreadsheet comes with quoting.
    lines = [line[:LONGEST_LINE].lstrip("> ") for line in text.splitlines()]
    headed = any(map(_HEADER.search, lines))
    separator = None if headed else _separator([line.replace('"', "") for line in lines[:2000]])
    runs, inside = [Run()], not headed
    for number, line in enumerate(lines, 1):
        if (header := _HEADER.search(line)) or (not headed and line.startswith("# started on")):
            runs.append(Run(header[1] if header else ""))
            inside = True
        elif elapsed := _ELAPSED.match(line):
            runs[-1].elapsed_s = _decimal(elapsed[1][:30])
            runs.append(Run())
            inside = not headed
        elif inside:
            if line.startswith("{"):
                count = _from_json(number, line)
            else:
                count = _from_text(number, line.replace('"', ""), separator)
            if count:
                runs[-1].counts.append(count)
    return [run for run in runs if run.counts]
