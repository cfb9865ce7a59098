"""A profile that redraws itself in the terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from auditlens.analysis.profile_schema import Profile
from auditlens.analysis.terms import TopVerdict
from auditlens.report.profile import advice, footnotes, profile_tables
from auditlens.report.text import Right, printable

COLOURS: dict[TopVerdict, str] = {"none": "green", "fixed-cost": "yellow", "unknown": "yellow"}


def _text(words: str, style: str = "") -> Text:
    """A Text is never read as markup."""
    return Text(printable(words), style)


def _column(heading: str) -> Column:
    if isinstance(heading, Right):
        return Column(heading, justify="right", no_wrap=True)
    return Column(heading)


def _screen(profile: Profile, height: int) -> RenderableType:
    colour = COLOURS.get(profile["verdict"], "red")
    pieces: list[RenderableType] = [
        _text(f"{profile['verdict']}: {profile['summary']}", f"bold {colour}")
    ]
    pieces += map(_text, advice(profile))
    for header, rows in profile_tables(profile, max((height - 26) // 4, 2)):
        table = Table(*map(_column, header), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            table.add_row(*map(_text, row))
        pieces.append(table)
    return Group(*pieces, *(_text(note, "dim") for note in footnotes(profile)))


@contextmanager
def live_view() -> Iterator[Callable[[Profile], None]]:
    with Live(Text("Sampling..."), auto_refresh=False, screen=True) as live:
        live.refresh()
        yield lambda profile: live.update(_screen(profile, live.console.height), refresh=True)
