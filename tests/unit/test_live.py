"""The live view's screens and keys, with no terminal."""

import pyte
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditlens.cli.terminal import keys_in
from auditlens.report.brief_rules import brief_rules
from auditlens.report.live import LEAPS, PAGE_KEYS, STEPS, TURNS, LiveView
from auditlens.report.styles import ansi
from auditlens.report.text import cell_width
from support.live import RULES, flood
from support.pods import CGROUP, CONTAINER_ID, OWNER, PHRASE

KEYS = [*PAGE_KEYS, *TURNS, *STEPS, *LEAPS, "s", "enter", "escape", "x"]
HOSTILE = "a\x1b[2J\x9b1m\r\n\u202e"


def texts(view, width=80, height=24):
    return ["".join(span.text for span in line) for line in view.screen(width, height)]


def after(*keys, profile=None, size=(80, 24)):
    view = LiveView()
    view.show(profile or flood())
    for key in keys:
        view.screen(*size)
        view.press(key)
    return view, texts(view, *size)


def selected(lines):
    return next(line for line in lines if line.startswith(">"))


def joined(lines):
    return " ".join(" ".join(lines).split())


def test_the_first_screen_has_the_verdict_and_tells_like_rules_apart():
    _, lines = after()
    assert lines[0].startswith("flood: ") and PHRASE in joined(lines[:3])
    for wanted in ("exit=-EACCES", "exit=-EPERM", "key=access", "*checkout (4242)", "openat  "):
        assert wanted in "\n".join(lines)
    assert selected(lines).startswith(">*")


def test_an_opened_row_is_whole():
    assert RULES[1] in joined(after("down", "enter")[1])
    lines = after("3", "enter")[1]
    assert CGROUP in "".join(map(str.strip, lines)) and f"ID {CONTAINER_ID}" in joined(lines)
    assert after("3", "enter", "escape")[1] == after("3")[1]


def test_the_cursor_crosses_from_list_to_list_and_a_list_scrolls():
    assert "syscall " in joined(after("end", "enter")[1])
    lines = after("2", "end")[1]
    assert "-k watch39" in selected(lines) and "-42 of 42)" in joined(lines)


def test_sorting_goes_round_the_columns():
    assert "checkout" in selected(after("3")[1])
    lines = after("3", "s", "s")[1]
    assert "job29" in selected(lines) and "[CPU]" in joined(lines)
    assert after("3", "s", "s", "s")[1] == after("3")[1]


def test_the_cursor_stays_on_its_row_as_the_order_changes():
    view, lines = after("2", "down", "down")
    assert "watch0" in selected(lines)
    view.show(flood(RULES[::-1]))
    assert "watch0" in selected(texts(view))
    view.press("enter")
    view.show(flood(RULES[:2]))
    assert "watch0" in joined(texts(view)) and "figures are old" in joined(texts(view))


def test_what_was_not_measured_does_not_look_empty():
    profile = flood(syscalls=[], not_measured={"walks": "that takes BPF"})
    assert "Not measured: that takes BPF." in joined(after(profile=profile)[1])


def test_a_rule_taller_than_the_screen_is_not_cut_in_silence():
    profile = flood([f"-w /{'long/' * 400} -p r -k end"])
    assert "cut off" in joined(after(profile=profile)[1])
    assert "-k end" in joined(after("enter", "end", profile=profile)[1])


@pytest.mark.parametrize("keys", [(), ("enter",), ("3", "enter"), ("5",), ("6",)])
def test_names_stay_text(keys):
    profile = flood([f"-w /{HOSTILE} -k {HOSTILE}"], HOSTILE, {**OWNER, "pod": HOSTILE})
    _, lines = after(*keys, profile=profile)
    assert r"a\x1b[2J\x9b1m\r\n\u202e" in joined(lines) and all(map(str.isprintable, lines))


def test_wide_characters_keep_the_figures_in_line():
    view, _ = after("3", profile=flood(comm="注文処理e\u0301"))
    screen = pyte.Screen(80, 24)
    pyte.Stream(screen).feed("\r\n".join(map(ansi, view.screen(80, 24))))
    rows = [y for y, line in enumerate(screen.display) if "注文処理" in line or "job1 " in line]
    assert len(rows) == 2 and [screen.buffer[y][79].data for y in rows] == ["-", "-"]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(KEYS), st.integers(1, 130), st.integers(1, 50)), max_size=8),
    st.text("a注\u0301\x1b /", max_size=60),
    st.booleans(),
)
def test_any_keys_at_any_size_fill_the_screen_exactly(steps, name, empty):
    view = LiveView()
    nothing = {"processes": [], "cgroups": [], "syscalls": []}
    profile = flood([], **nothing) if empty else flood([*RULES[:9], f"-w /{name}"], name)
    for key, width, height in steps:
        view.press(key)
        lines = texts(view, width, height)
        assert len(lines) == height and max(map(cell_width, lines)) <= width
        assert all(map(str.isprintable, lines))
        view.show(profile)


RULE_PARTS = st.tuples(
    st.sampled_from(["-a always,exit", "-a never,exit"]),
    st.sampled_from(["-F arch=b64", "-F arch=b32"]),
    st.lists(
        st.sampled_from(["open", "creat", "openat", "truncate", "ftruncate"]),
        min_size=1,
        unique=True,
    ).map(lambda calls: f"-S {','.join(calls)}"),
    st.sampled_from(["-F exit=-EPERM", "-F dir=/srv"]),
    st.sampled_from(["-F auid!=-1", "-F auid!=0"]),
    st.sampled_from(["-F key=a", "-F key=b"]),
)


@given(st.lists(RULE_PARTS, unique=True, max_size=6), st.integers(10, 100))
def test_brief_rules_keep_what_tells_them_apart(rules, width):
    briefs = brief_rules([" ".join(parts) for parts in rules], width)
    assert len(set(briefs)) == len(rules)
    for parts, brief in zip(rules, briefs):
        assert brief.endswith(parts[-1]) and parts[3] in brief
        for other in (other for other in rules if other[-1] == parts[-1]):
            assert all(parts[n] in brief for n in (0, 1, 4) if parts[n] != other[n])


def test_keys_as_terminals_send_them():
    typed = b"\x1b[A\x1bOB\x1b[6~\x1b[1;5Aq\x1b[[A\r\x1b[Z\xff\x1b"
    assert keys_in(typed) == ["up", "down", "page-down", "q", "enter", "back-tab", "escape"]
