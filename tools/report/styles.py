"""Lines of styled text for a full screen. Only `ansi` makes escape sequences of them."""

from __future__ import annotations

from typing import Literal, NamedTuple

from auditlens.report.text import cell_width, clipped, printable

Style = Literal["plain", "bold", "heading", "selected", "good", "doubtful", "bad"]
_CODES: dict[Style, str] = {
    "bold": "1",
    "heading": "1;4",
    "selected": "7",
    "good": "1;32",
    "doubtful": "1;33",
    "bad": "1;31",
}


class Span(NamedTuple):
    text: str
    style: Style = "plain"


Line = tuple[Span, ...]


def line(text: str = "", style: Style = "plain") -> Line:
    return (Span(text, style),)


def fitted(spans: Line, width: int) -> Line:
    """Printable, and no wider than the screen."""
    kept = []
    for text, style in spans:
        kept.append(Span(clipped(printable(text), width), style))
        width -= cell_width(kept[-1].text)
    return tuple(kept)


def ansi(spans: Line, coloured: bool = True) -> str:
    pieces = []
    for text, style in spans:
        code = "1" if not coloured and style in ("good", "doubtful", "bad") else _CODES.get(style)
        pieces.append(f"\x1b[{code}m{printable(text)}\x1b[0m" if code else printable(text))
    return "".join(pieces)
