"""Output keeps to the terminal's width, and loses nothing for it."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.analysis.cgroups import owner_in
from auditlens.report.profile import cgroup_names, profile_lines
from auditlens.report.text import Right, cell_width, paragraph, table
from support import interface
from support.live import RULES, flood
from support.pods import PHRASE

CELL = st.text("ab注/, -", max_size=90)


@given(st.data(), st.lists(st.booleans(), min_size=1, max_size=6), st.integers(20, 120))
def test_a_table_fits_and_keeps_every_character(data, figures, width):
    header = [Right("X Y") if right else "X" for right in figures]
    rows = data.draw(st.lists(st.tuples(*[CELL] * len(header)), max_size=4))
    lines = table(header, rows, width)
    assert all(cell_width(line) <= width for line in lines)
    shown, given_cells = Counter("".join(lines)), Counter("".join(map("".join, rows)))
    assert all(shown[character] == given_cells[character] for character in "ab注/,-")


def test_a_long_name_has_a_line_of_its_own():
    rows = [["short", "1"], ["a name that is much too long", "2"]]
    assert table(["name", Right("count")], rows, 30) == [
        "name                     count",
        "short                        1",
        "a name that is much too long",
        "                             2",
    ]


@pytest.mark.parametrize("copied", [RULES[0], "-w /a -p r -k b", "`kill -CONT 7`."])
@pytest.mark.parametrize("columns", range(20, 50, 7))
def test_what_a_user_copies_stays_on_one_line(monkeypatch, copied, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = paragraph(text := f"Some words come before it: {copied} And then come some more words.")
    assert " ".join(lines) == text and any(copied in line for line in lines)
    assert all(len(line) <= columns or line == copied for line in lines)


def test_a_profile_in_80_columns_has_whole_names(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = profile_lines(flood())
    assert [line for line in lines if len(line) > 80] == [RULES[0]]
    assert RULES[1] in " ".join(" ".join(lines).split())
    assert [line.strip() for line in lines].count(PHRASE) == 2  # the process's, and the cgroup's


def test_two_cgroups_of_one_owner_do_not_look_the_same():
    paths = ["/a.service/x", "/a.service/y", "/b.service"]
    rows = [{"cgroup": path, "owner": owner_in(path)} for path in paths]
    assert list(cgroup_names({"processes": [], "cgroups": rows}).values()) == [
        "unit a.service (/a.service/x)",
        "unit a.service (/a.service/y)",
        "unit b.service",
    ]


COMMANDS = (
    "skew record.json",
    "report profile.json",
    "report boots",
    "correlate boots",
    "compare boots slower",
    "perf-stat perf.txt perf.txt --calls 10",
    "rules cost old.rules --record profile.json",
    "rules verify old.rules other.rules --paths guess",
    "oneliners",
)


@pytest.mark.parametrize("command", COMMANDS)
def test_other_commands_fit_80_columns(cli, tmp_path, monkeypatch, command):
    interface.write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(*command.split()).stdout.splitlines()
    to_copy = ("-a ", "`", "auditlens ", "sudo ")
    assert len(lines) > 3
    assert [
        line for line in lines if len(line) > 80 and not line.lstrip().startswith(to_copy)
    ] == []
