"""The live view of a profile: what its keys do, and what goes on the screen.

It knows nothing of terminals. It is given profiles and keys, and asked for a screen of some size.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from auditlens.analysis.profile_schema import Profile
from auditlens.report.live_lists import Listing, ListName, Row, in_order, listings
from auditlens.report.live_parts import (
    Columns,
    fact_lines,
    sentences,
    status_line,
    useful_width,
    verdict_lines,
    why_lines,
)
from auditlens.report.profile import advice
from auditlens.report.styles import Line, Span, fitted, line

# Each page, with its lists.
PAGES: dict[str, tuple[ListName, ...]] = {
    "Overview": ("rules", "processes", "syscalls"),
    "Rules": ("rules",),
    "Processes": ("processes",),
    "Syscalls": ("syscalls",),
    "Cgroups": ("cgroups",),
    "Why": (),
}
PAGE_KEYS = {str(number): page for number, page in enumerate(PAGES, 1)} | {"?": "Why"}
TURNS = {"tab": 1, "right": 1, "l": 1, "back-tab": -1, "left": -1, "h": -1}
FAR = 1 << 30
STEPS = {"down": 1, "j": 1, "up": -1, "k": -1, "end": FAR, "G": FAR, "home": -FAR, "g": -FAR}
LEAPS = {"page-down": 1, " ": 1, "page-up": -1}
# For each state, from the fullest hint to the shortest.
HINTS = {
    "list": (
        "q quit and report   Tab switch   Up/Down move   Enter open   s sort   ? legend",
        "q quit  Tab switch  Enter open  s sort",
    ),
    "opened": ("q quit and report   Esc back   Up/Down scroll", "q quit  Esc back"),
    "text": ("q quit and report   Tab switch   Up/Down scroll   Esc back", "q quit  Tab switch"),
    "no keys": (
        "Ctrl-C quits. Other keys are off, since the input is not a terminal.",
        "Ctrl-C quits",
    ),
}
ROOMY_HEIGHT = 36  # from here on, the overview has the evidence too
LEAST_BODY = 6  # lines for the lists, which the advice and the bar of pages do not take


class Place(NamedTuple):
    """Of a row, in whatever order its list has."""

    listing: ListName
    identity: Hashable


def _within(lines: list[Line], height: int) -> list[Line]:
    """If even one row does not fit, say so, lest a part of a rule be taken for all of it."""
    if len(lines) <= height or height < 2:
        return lines[:height]
    return [*lines[: height - 1], line("(cut off: Tab or Enter shows more)", "bold")]


class LiveView:
    def __init__(self, has_keys: bool = True) -> None:
        self.quit = False
        self._has_keys = has_keys
        self._profile: Profile | None = None
        self._lists: dict[ListName, Listing] = {}
        self._page = "Overview"
        self._orders: dict[ListName, int] = {}
        self._cursor: Place | None = None  # until it is moved, it stays on the first row
        self._opened: Row | None = None
        self._first = 0  # the first row of a list, or line of a text, that is on the screen
        self._size = (80, 24)
        self._visible: list[Place] = []

    def show(self, profile: Profile) -> None:
        self._profile, self._lists = profile, listings(profile)
        if self._opened and self._cursor:
            self._opened = self._row_at(self._cursor) or self._opened

    def _order(self, name: ListName) -> int:
        return self._orders.get(name, self._lists[name].usual_order)

    def _rows(self, name: ListName) -> list[Row]:
        return in_order(self._lists[name], self._order(name))

    def _row_at(self, place: Place) -> Row | None:
        rows = self._lists[place.listing].rows
        return next((row for row in rows if row.identity == place.identity), None)

    def _places(self) -> list[Place]:
        """Where the cursor can go. The overview does not scroll."""
        if self._page == "Overview" or not self._lists:
            return self._visible
        names = PAGES[self._page]
        return [Place(name, row.identity) for name in names for row in self._rows(name)]

    def _selected(self) -> Place | None:
        places = self._places()
        return self._cursor if self._cursor in places else next(iter(places), None)

    def _turn_to(self, page: str) -> None:
        self._page, self._cursor, self._opened, self._first = page, None, None, 0

    def _move(self, steps: int) -> None:
        if self._opened or not PAGES[self._page]:
            self._first = max(self._first + steps, 0)
        elif selected := self._selected():
            places = self._places()
            self._cursor = places[min(max(places.index(selected) + steps, 0), len(places) - 1)]

    def _sort(self) -> None:
        """By the next column of the list that the cursor is in."""
        if not self._opened and (selected := self._selected()):
            name = selected.listing
            self._orders[name] = (self._order(name) + 1) % len(self._lists[name].headings)
            self._cursor = next((Place(name, row.identity) for row in self._rows(name)), None)

    def _open(self) -> None:
        if selected := self._selected():
            self._cursor, self._opened, self._first = selected, self._row_at(selected), 0

    def press(self, key: str) -> None:
        pages = list(PAGES)
        if key in ("q", "Q"):
            self.quit = True
        elif key in PAGE_KEYS:
            self._turn_to(PAGE_KEYS[key])
            self._first = FAR if key == "?" else 0  # the legend is at the end
        elif self._opened and key in ("escape", "backspace", "enter", "left"):
            self._opened, self._first = None, 0
        elif key in TURNS:
            self._turn_to(pages[(pages.index(self._page) + TURNS[key]) % len(pages)])
        elif key in STEPS:
            self._move(STEPS[key])
        elif key in LEAPS:
            self._move(LEAPS[key] * max(self._size[1] // 2, 1))
        elif key == "s":
            self._sort()
        elif key == "enter":
            self._open()
        elif key in ("escape", "backspace"):
            self._turn_to("Overview")

    def _columns(self, name: ListName, width: int) -> Columns:
        return Columns(self._lists[name], self._order(name), width)

    def _list_lines(self, name: ListName, width: int, height: int) -> list[Line]:
        """A list on its own page, which scrolls to keep the cursor's row whole."""
        columns, rows, selected = self._columns(name, width), self._rows(name), self._selected()
        at = self._places().index(selected) if selected else 0
        first = min(max(self._first, at - height), at)
        while first < at and first + columns.fitting(rows[first:], height) <= at:
            first += 1
        self._first = first
        shown = rows[first : first + columns.fitting(rows[first:], height)]
        return _within(columns.lines(shown, first, rows[at] if rows else None), height)

    def _overview_lines(self, width: int, height: int) -> list[Line]:
        """The first rows of each list. Rules that nothing has touched are left to their page."""
        names = PAGES["Overview"]
        gap = [line()] if height >= 4 * len(names) else []
        columns = {name: self._columns(name, width) for name in names}
        rows = {name: [row for row in self._rows(name) if not row.idle][:height] for name in names}
        shown = {name: rows[name][:1] for name in names}
        room = height - len(gap) * (len(names) - 1)
        room -= sum(len(columns[name].lines(shown[name])) for name in names)
        growing = list(names)
        while growing:  # the lists take turns to add a row
            name = growing.pop(0)
            for row in rows[name][len(shown[name]) :][:1]:
                if (lines_more := len(columns[name].row(row))) <= room:
                    room -= lines_more
                    shown[name].append(row)
                    growing.append(name)
        self._visible = [Place(name, row.identity) for name in names for row in shown[name]]
        selected, lines = self._selected(), []
        cursor = self._row_at(selected) if selected and self._has_keys else None
        for name in names:
            lines += [*columns[name].lines(shown[name], 0, cursor), *gap]
        return _within(lines[: len(lines) - len(gap)], height)

    def _scrolled(self, lines: list[Line], height: int) -> list[Line]:
        self._first = max(min(self._first, len(lines) - height), 0)
        shown = lines[self._first : self._first + height]
        if height > 2 and (more := len(lines) - self._first - height) > 0:
            shown[-1] = line(f"({more + 1} more lines below)", "bold")
        return shown

    def _head(self, profile: Profile, width: int, height: int) -> list[Line]:
        """The verdict comes before all else, and the advice comes only if the lists have room."""
        if self._page == "Why":
            return []
        lines, status = verdict_lines(profile, width), status_line(profile, width)
        if self._page == "Overview" and not self._opened:
            step = sentences([f"Next: {profile['next_step']}"], width)
            whole = sentences(advice(profile), width)
            if height >= ROOMY_HEIGHT and len(whole) <= height // 4:
                lines += whole
            elif len(lines) + len(step) + 2 * LEAST_BODY <= height:
                lines += step
        elif len(lines) + LEAST_BODY > height:
            return lines[: max(height - LEAST_BODY, 1)]
        return (
            [*lines, status, line()] if len(lines) + 2 * LEAST_BODY <= height else [*lines, status]
        )

    def _body(self, profile: Profile, width: int, height: int) -> list[Line]:
        if self._opened and self._cursor:
            lines = fact_lines(self._opened.facts(), width)
            if not self._row_at(self._cursor):
                lines += [
                    line(),
                    *sentences(["It has left the list, so these figures are old."], width),
                ]
            return self._scrolled(lines, height)
        if self._page == "Why":
            return self._scrolled(why_lines(profile, width), height)
        width = useful_width((self._lists[name] for name in PAGES[self._page]), width)
        if self._page == "Overview":
            return self._overview_lines(width, height)
        return self._list_lines(PAGES[self._page][0], width, height)

    def _foot(self, width: int, height: int) -> list[Line]:
        state = "opened" if self._opened else "list" if PAGES[self._page] else "text"
        full, short = HINTS[state if self._has_keys else "no keys"]
        hint = line(full if len(full) <= width else short)
        if not self._has_keys or height < 2 * LEAST_BODY:
            return [hint] if height > 2 else []
        tabs = [
            Span(f" {number} {page} ", "selected" if page == self._page else "plain")
            for number, page in enumerate(PAGES, 1)
        ]
        if sum(len(tab.text) for tab in tabs) > width:
            tabs = [tab if tab.style == "selected" else Span(tab.text[:3]) for tab in tabs]
        return [tuple(tabs), hint]

    def screen(self, width: int, height: int) -> list[Line]:
        """Exactly so many lines, and none of them wider than that."""
        self._size = (width, height)
        foot = self._foot(width, height)
        room = height - len(foot)
        if self._profile:
            lines = self._head(self._profile, width, room)[:room]
            lines += self._body(self._profile, width, room - len(lines))
        else:
            lines = [line("Measuring. The first figures come in a second.")]
        lines += [line()] * (room - len(lines))
        return [fitted(spans, width) for spans in (*lines, *foot)]
