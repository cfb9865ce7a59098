"""Reading a CSV of boots, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.inputs import input_name, read_input

NUMBERS = (
    "cycles",
    "ns",
    "instructions",
    "spread",
    "l1d_misses",
    "overflow_lines",
    "expected_misses",
    "modelled_misses",
)
TEXTS = ("kernel", "cpu", "rules", "label", "clock", "boot_id", "layout", "host")
ALIASES = {"l1_dcache_load_misses": "l1d_misses", "overflow": "overflow_lines"}
MISSING = frozenset(
    (
        "",
        "-",
        "\u2013",
        "na",
        "n/a",
        "#n/a",
        "nan",
        "null",
        "none",
        "<not counted>",
        "<not supported>",
    )
)
TITLE_LINES = 50
_SUMMARY_ROW = re.compile(
    r"(grand |sub)?totals?\b|sum\b|mean\b|average\b|median\b|#", re.IGNORECASE
)
_SPACES = re.compile(r"['\u2019 \u00a0\u202f\u2009\ufffd]")

Cell = tuple[int, str]  # line number and text


def _column_name(heading: str) -> str:
    name = re.sub(r"[\W_]+", "_", heading.lower()).strip("_")
    return ALIASES.get(name, name)


def _find_header(text: str) -> tuple[int, str]:
    """The line that names the columns, and the separator that splits it."""
    for number, line in enumerate(io.StringIO(text, newline=None)):
        for separator in ",;\t|":
            names = set(map(_column_name, line[:10_000].split(separator)))
            if len(names & set(NUMBERS)) >= 2 and names & {"cycles", "ns"}:
                return number, separator
        if number > TITLE_LINES:
            break
    raise AuditlensError(
        "found no header line", "name the columns cycles (or ns), spread and l1d_misses"
    )


def _decimal_mark(cells: Iterable[Cell]) -> str | None:
    """What the first cell that leaves no doubt shows. 1,234 could be either."""
    for _, text in cells:
        marks = re.findall(r"[.,]", text)
        if len(marks) > 1:
            return marks[-1] if marks[0] != marks[-1] else ".,".replace(marks[0], "")
        if marks and not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
            return str(marks[0])
    return None


def _number(cell: Cell, column: str, mark: str | None) -> float:
    line, text = cell
    if mark is None and re.search(r"[.,]", text):
        raise AuditlensError(
            f"line {line}: {column} {text!r} is ambiguous: a fraction, or thousands?",
            "give --decimal . or --decimal ,",
        )
    point, group = (",", ".") if mark == "," else (".", ",")
    grouped = rf"[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}}"
    shape = rf"\+?(\d*|{grouped})([{point}]\d*)?([eE][-+]?\d+)?"
    if re.fullmatch(shape, text) and re.match(r"\W*\d", text):
        value = float(text.replace(group, "").replace(point, "."))
        if value < 1e30:
            return value
    raise AuditlensError(
        f"line {line}: {column} {text[:40]!r} is not a number with {point!r} as its decimal mark"
    )


def _cells(text: str) -> tuple[dict[str, list[Cell]], str]:
    start, separator = _find_header(text)
    reader = csv.reader(
        list(io.StringIO(text, newline=None))[start:], delimiter=separator, skipinitialspace=True
    )
    header = [_column_name(heading) for heading in next(reader)]
    columns = {name: list[Cell]() for name in header if name in (*NUMBERS, *TEXTS)}
    if twice := [name for name in columns if header.count(name) > 1]:
        raise AuditlensError(f"two columns are named {twice[0]}")
    width = max(index for index, name in enumerate(header, 1) if name)
    for row in reader:
        line, filled = start + reader.line_num, [cell for cell in row if cell.strip()]
        is_note = len(filled) == 1 and not re.fullmatch(r"[\d\W]+", filled[0])
        if not filled or is_note or list(map(_column_name, row)) == header:
            continue
        # A label or a host may start with such a word, as in "mean-test".
        is_name = header[min(row.index(filled[0]), width - 1)] in ("label", "host")
        if (_SUMMARY_ROW.fullmatch if is_name else _SUMMARY_ROW.match)(filled[0].strip(" :")):
            continue
        if any(cell.strip() for cell in row[width:]):
            raise AuditlensError(
                f"line {line} has more cells than the header",
                f"quote any number that holds {separator!r}",
            )
        for name, cell in zip(header, [*row, *[""] * len(header)]):
            if name in columns:
                columns[name].append((line, cell.strip()))
    return columns, separator


def parse_boot_table(text: str, decimal: str | None = None) -> pd.DataFrame:
    """A row for each boot. Titles, notes, totals and rows with no number are left out."""
    try:
        columns, separator = _cells(text)
    except csv.Error as error:
        raise AuditlensError(f"it is not a CSV file: {error}") from error
    numeric = {
        name: [
            (line, "" if cell.lower() in MISSING else _SPACES.sub("", cell)) for line, cell in cells
        ]
        for name, cells in columns.items()
        if name in NUMBERS
    }
    everything = [cell for cells in numeric.values() for cell in cells]
    if not everything:
        raise AuditlensError("it has a header and no rows")
    mark = decimal or _decimal_mark(everything)
    if not mark and separator == "," and not any("," in cell for _, cell in everything):
        mark = "."  # a locale that groups with points would not separate with commas
    frame = pd.DataFrame(
        {name: [cell or None for _, cell in cells] for name, cells in columns.items()}
    )
    for name, cells in numeric.items():
        frame[name] = [_number(cell, name, mark) if cell[1] else math.nan for cell in cells]
    for name in ("cycles", "ns"):
        if name not in frame:
            frame[name] = math.nan
    if frame[list(numeric)].isna().all(axis=None):
        raise AuditlensError("it has no numbers")
    return frame.dropna(how="all", subset=list(numeric)).reset_index(drop=True)


def is_table(name: str) -> bool:
    """Folders and .json files hold records. Any other file, and standard input, is a CSV."""
    path = Path(name)
    return name == "-" or (path.exists() and not path.is_dir() and path.suffix != ".json")


def read_boot_table(path: str, decimal: str | None = None) -> pd.DataFrame:
    text = read_input(path)
    try:
        return parse_boot_table(text, decimal)
    except AuditlensError as error:
        raise AuditlensError(f"{input_name(path)}: {error}", error.fix) from error
