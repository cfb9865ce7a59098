"""Reading bare entry addresses, as bpftrace, drgn or crash print them."""

from __future__ import annotations

import re

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.schema import MAX_ENTRIES

_WORD = re.compile(r"[\w.+-]+")
_HEX = re.compile(r"0x[0-9a-f]{1,16}|[0-9a-f]{16}|(?=\d*[a-f])[0-9a-f]{8,15}", re.IGNORECASE)
_DECIMAL = re.compile(r"[0-9]{19,20}")
_DAMAGED = re.compile(r"0x|f{4}\w*\d|[\d.-]+(e\+?\d+)?$", re.IGNORECASE)
_INCOMPLETE = re.compile(r"INCOMPLETE:|Lost \d+ events")  # from entries.bt, and from bpftrace


def _address(word: str) -> int | None:
    if _HEX.fullmatch(word):
        return int(word, 16)
    return int(word) if _DECIMAL.fullmatch(word) and int(word) < 1 << 64 else None


def _rows(text: str, name: str) -> list[list[int]]:
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        if _INCOMPLETE.match(line):
            raise AuditlensError(f"{name} is not the whole list: {line[:80]}", "use `record`")
        words = _WORD.findall(line.partition("#")[0])
        row = [address for word in words if (address := _address(word)) is not None]
        if row:
            rows.append(row)
        # Beside an address, a number is an index or a count. In its place, it is a mistake.
        for position, word in enumerate(words):
            suspect = (position == 0 and not row and (rows or len(words) == 1)) or len(word) > 11
            if suspect and _DAMAGED.match(word) and _address(word) is None:
                raise AuditlensError(
                    f"{name}, line {number}: {word[:40]!r} is not an address",
                    "write addresses in hexadecimal, such as 0xffff8a7913b36600",
                )
        if len(row) > MAX_ENTRIES or len(rows) > MAX_ENTRIES:
            break
    return rows


def parse_addresses(text: str, name: str = "the input", boot: int | None = None) -> list[int]:
    """One list in walk order. In a file with a list on each line, `boot` picks one, from 1."""
    rows = _rows(text, name)
    if not rows:
        raise AuditlensError(
            f"{name} holds no addresses", "give a record, or hexadecimal addresses"
        )
    if boot is not None:
        if not 1 <= boot <= len(rows):
            raise AuditlensError(f"{name} has {len(rows)} lines of addresses, not {boot}")
        rows = [rows[boot - 1]]
    if sum(len(row) > 1 for row in rows) > 1:
        raise AuditlensError(
            f"{name} has several addresses on several lines: one list, or a boot on each line?",
            "pick a line with --boot N, or write one address per line",
        )
    addresses = [address for row in rows for address in row]
    if len(addresses) > MAX_ENTRIES:
        raise AuditlensError(f"{name} has more than the limit of {MAX_ENTRIES:,} addresses")
    whole = [address for address in addresses if address >> 32]  # page offsets may repeat
    if len(set(whole)) < len(whole):
        raise AuditlensError(f"{name} lists an address twice", "give one walk of the list")
    return addresses
