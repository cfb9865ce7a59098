"""The parts of the live view's screen, each drawn to a given width."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from auditlens.analysis.profile_schema import Profile
from auditlens.analysis.terms import TopVerdict
from auditlens.report.brief_rules import brief_rules
from auditlens.report.live_lists import MOST_RULES, Facts, Listing, Row
from auditlens.report.profile import WAYS, advice, footnotes, parts_table
from auditlens.report.styles import Line, Span, Style, line
from auditlens.report.text import (
    cell_width,
    clipped,
    hanging,
    number,
    padded,
    plural,
    printable,
    table,
    wrap,
)

VERDICT_STYLES: dict[TopVerdict, Style] = {
    "none": "good",
    "fixed-cost": "doubtful",
    "unknown": "doubtful",
}
MARKS = 2  # the columns before a name, for the cursor and the mark of blame
LEAST_NAME = 24  # figures are left out, rather than make a name narrower than this
LEAST_FIGURE = 7  # so that the columns seldom move as the figures change
LABEL_WIDTH = 15
USUAL_WIDTH, BESIDE_A_NAME = 100, 36  # the second is for the marks and three figures
LEGEND = (
    "In the lists, * marks the rule and the process that the verdict names, and ~ marks a rate that"
    " is estimated from part of the run. A dash means not measured. In a rule, ... and +N stand for"
    " routine fields and more syscalls; open the row to see them. A list is sorted by the column"
    " whose heading is in square brackets."
)


def sentences(texts: Iterable[str], width: int, style: Style = "plain") -> list[Line]:
    pieces = (piece for text in texts for piece in hanging("", text, width, hang=2, cut=True))
    return [line(piece, style) for piece in pieces]


def verdict_lines(profile: Profile, width: int) -> list[Line]:
    style = VERDICT_STYLES.get(profile["verdict"], "bad")
    return sentences([f"{profile['verdict']}: {profile['summary']}"], width, style)


def status_line(profile: Profile, width: int) -> Line:
    """The most urgent figures come first, and those that do not fit are left out."""
    backlog, way = profile["backlog"], profile["way"]["name"]
    items = [
        Span(f"{backlog['lost']:,} lost", "bad" if backlog["lost"] else "plain"),
        Span(f"backlog {backlog['length']:,}/{backlog['limit']:,}"),
        Span(f"audit {number(profile['audit_cpu_percent'], 1, '%')} CPU"),
        Span(f"{profile['duration_s']:,.0f} s"),
        Span(WAYS.get(way, way)),
    ]
    if findings := len(profile["findings"]):
        items.insert(3, Span(f"{plural(findings, 'finding')} (key 6)", "doubtful"))
    if (size := profile["volume"]["host_bytes_per_day"]) is not None:
        items.append(Span(f"log {size / 1e9:,.2f} GB/day"))
    if profile["scope"] != "this host":
        items.insert(1, Span(f"only {printable(profile['scope'])}", "bold"))
    spans = [items[0]]
    for item in items[1:]:
        if sum(cell_width(span.text) for span in (*spans, item)) + len(" | ") <= width:
            spans += (Span(" | "), item)
    return tuple(spans)


def why_lines(profile: Profile, width: int) -> list[Line]:
    """All that the verdict rests on."""
    lines = [*verdict_lines(profile, width), line(), *sentences(advice(profile), width)]
    if (parts := parts_table(profile)).rows:
        lines += [line(), *map(line, table(*parts, width))]
    return [*lines, line(), *sentences([*footnotes(profile), LEGEND], width)]


def fact_lines(facts: Facts, width: int) -> list[Line]:
    """A rule gets the whole width, so that it is on one line to copy whenever that can be."""
    lines: list[Line] = []
    for label, value in facts:
        if label == "rule":
            lines += [*sentences([value], width, "bold"), line()]
        elif width < LABEL_WIDTH + LEAST_NAME:
            lines += sentences([f"{label}: {value}"], width)
        else:
            lines += map(line, hanging(padded(label, LABEL_WIDTH), value, width, cut=True))
    return lines


def useful_width(lists: Iterable[Listing], width: int) -> int:
    """On a wide screen, the figures stay near enough to their names for the eye to follow."""
    if width <= USUAL_WIDTH:
        return width
    longest = max((cell_width(row.name) for found in lists for row in found.rows), default=0)
    return min(max(longest + BESIDE_A_NAME, USUAL_WIDTH), width)


class Columns:
    """How one list is laid out. Names wrap, and are never cut."""

    def __init__(self, listing: Listing, order: int, width: int) -> None:
        self._listing, self._order, self._width = listing, order, width
        self._widths = {
            n: max(len(heading) + 2, LEAST_FIGURE, *(len(r.figures[n].text) for r in listing.rows))
            for n, heading in enumerate(listing.headings)
        }
        for n in reversed(range(len(listing.headings))):
            if self._name_width < LEAST_NAME and n != order:
                del self._widths[n]
        self._briefs: dict[str, str] = {}
        if listing.name == "rules":
            rules = [row.name for row in listing.rows]
            self._briefs = dict(zip(rules, brief_rules(rules, self._name_width)))

    @property
    def _name_width(self) -> int:
        return max(self._width - MARKS - sum(w + 1 for w in self._widths.values()), 4)

    def _figures(self, texts: Sequence[str]) -> str:
        return "".join(f" {texts[n]:>{width}}" for n, width in self._widths.items())

    def _heading(self, first: int, shown: int) -> Line:
        """It tells which rows are on the screen, and brackets mark the column that sorts them."""
        listing, title = self._listing, self._listing.title
        total = f"{len(listing.rows):,}"
        if listing.name == "rules" and len(listing.rows) >= MOST_RULES:
            total = f"the top {total}"
        if shown and total != f"{shown:,}":
            title += f" ({first + 1}-{first + shown} of {total})"
        title = clipped(title, self._name_width)
        headings = [f"[{h}]" if n == self._order else h for n, h in enumerate(listing.headings)]
        text = " " * MARKS + padded(title, self._name_width) + self._figures(headings)
        return line(text, "heading")

    def row(self, row: Row, selected: bool = False) -> list[Line]:
        """A name's later lines run on under the figures."""
        name = printable(self._briefs.get(row.name, row.name))
        indent = MARKS + 2
        first, *rest = wrap(name, self._width - indent, True, self._name_width) or [""]
        marks = (">" if selected else " ") + ("*" if row.blamed else " ")
        figures = self._figures([figure.text for figure in row.figures])
        texts = [marks + padded(first, self._name_width) + figures]
        texts += (" " * indent + piece for piece in rest)
        if selected:
            return [line(padded(text, self._width), "selected") for text in texts]
        return [line(text, "bold" if row.blamed else "plain") for text in texts]

    def fitting(self, rows: Sequence[Row], height: int) -> int:
        """How many of the first rows fit whole under the heading. One is shown in any case."""
        room = height - 1
        for count, row in enumerate(rows):
            room -= len(self.row(row))
            if room < 0:
                return max(count, 1)
        return len(rows)

    def lines(self, rows: Sequence[Row], first: int = 0, cursor: Row | None = None) -> list[Line]:
        """The heading and these rows, which begin at `first` in the list."""
        lines = [self._heading(first, len(rows))]
        if not rows:
            lines += map(line, hanging(" " * MARKS, self._listing.why_empty, self._width, cut=True))
        return lines + [drawn for row in rows for drawn in self.row(row, row is cursor)]
