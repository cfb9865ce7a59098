"""Rule text before any host has read it, and the program that is to load it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from auditlens.analysis.rules.paths import spelled_as_directories

MAX_BYTES, MAX_COMMANDS = 8 << 20, 20_000

Loader = Literal["auditctl", "augenrules", "auditbeat", "listing"]  # the last is loaded already


class Part(NamedTuple):
    """A file, or a stretch of rules inside one."""

    name: str  # as messages show it
    text: str
    first_line: int = 1


class Row(NamedTuple):
    """A line as auditctl gets it."""

    file: str
    number: int
    text: str
    joined_to: str | None = None  # the next file, if this one lacks its last newline


@dataclass(frozen=True)
class Source:
    name: str
    parts: tuple[Part, ...]
    loader: Loader = "auditctl"
    listed: bool = False  # `auditctl -l` printed it, so it has no settings
    had_cr: bool = False  # in a single file, whose line ends are now LF
    left_out: tuple[str, ...] = ()  # sentences on rules that it refers to, and does not hold
    settings: tuple[tuple[str, str], ...] = ()  # that it gives outside its lines, by option
    filters: str = ""  # the YAML by which its own program drops or changes events

    @property
    def warnings(self) -> list[str]:
        if self.loader == "listing" and self.name.endswith(".rules"):
            return [
                f"{self.name} is read as a pasted listing; as it is, auditctl would not load it"
            ]
        return list(self.left_out)

    @property
    def goes_on(self) -> bool:
        """Are the lines after one that fails loaded all the same?"""
        return self.loader in ("auditbeat", "listing")

    def in_a_folder(self) -> Source:
        """A single file as augenrules would load it, under a name that it would read."""
        if self.loader != "auditctl":
            return self
        parts = (p._replace(name="_".join(p.name.split()), text=f"{p.text}\n") for p in self.parts)
        return replace(self, parts=tuple(parts), loader="augenrules")

    @property
    def directories(self) -> frozenset[str]:
        texts = (text for part in self.parts for text in part.text.split("\n"))
        return spelled_as_directories(text for text in texts if not text.lstrip().startswith("#"))


def rows_of(part: Part) -> list[Row]:
    texts = part.text.removesuffix("\n").split("\n") if part.text else []
    return [Row(part.name, number, text) for number, text in enumerate(texts, part.first_line)]
