"""The live view on a real pseudo-terminal, under a shell with job control."""

import os
import signal
import sys

import pytest

from support import ROOT
from support.live import RULES
from support.terminals import local_seat

VIEW = f"PYTHONPATH={ROOT}:{ROOT}/tests {sys.executable} -m support.live"


@pytest.fixture
def seat():
    """Whatever a test does, it must leave the terminal as it was."""
    with local_seat() as found:
        settings = found.settings()
        found.type("ulimit -c 0\n")
        yield found
        found.until(lambda: found.is_restored and found.settings() == settings)


def start(seat, more=""):
    seat.type(f"{VIEW} {more}\n")
    seat.until("flood: ")
    assert not seat.is_restored


def test_keys_and_resizes_answer_with_no_new_reading(seat):
    start(seat)
    seat.type("\x13\t\x1b[B\r")  # Ctrl-S would stop all output, if it were let through
    seat.until("from 99 counted")
    assert RULES[1] in seat.text
    seat.type("\x1b")
    seat.until("of 42)")
    for size in ((200, 60), (12, 4), (61, 24)):
        seat.resize(*size)
        lines = seat.until(lambda: seat.lines[-1].startswith("q quit") and "flood" in seat.lines[0])
        assert max(map(len, lines)) > size[0] - 40
    seat.type("q")
    seat.until("the report, 61 wide")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_view_and_the_report_follows(seat, number):
    start(seat)
    os.kill(seat.foreground_job(), number)
    seat.until("the report")


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR1])
def test_a_fatal_signal_is_still_fatal(seat, number):
    start(seat, "; echo status $?")
    os.kill(seat.foreground_job(), number)
    seat.until(f"status {128 + number}")


def test_an_error_shows_on_the_restored_screen(seat):
    start(seat, "fail")
    seat.type("x")
    seat.until("RuntimeError: it failed")
    assert b"Traceback" in seat.received.rpartition(b"\x1b[?1049l")[2]


def test_ctrl_z_bg_and_fg(seat):
    settings = seat.settings()
    start(seat)
    seat.type("\x1a")
    seat.until("Stopped")
    assert seat.is_restored and seat.settings() == settings
    seat.type("fg\n")
    seat.until(lambda: seat.lines[0].startswith("flood") and "Stopped" not in seat.text)
    seat.type("4")
    seat.until(lambda: "checkout" not in seat.text)
    seat.type("\x1a")
    seat.until("Stopped")
    seat.type("bg; sleep 0.3; kill %1; wait; echo status $?\n")
    seat.until("status 0")
    assert b"\x1b" not in seat.received.rpartition(b"\x1b[?1049l")[2]
    assert "the report" in seat.text


def test_input_that_is_no_terminal_is_left_alone(seat):
    seat.type(f"echo quite unread | (trap : INT; {VIEW}; tr a-z A-Z)\n")
    seat.until("Ctrl-C quits")
    seat.type("\x03")
    seat.until("QUITE UNREAD")


@pytest.mark.parametrize(
    ("command", "width"),
    [
        ("{} | cat", 80),
        ("{} 2>&1 | cat", 80),
        ("{} </dev/null 2>&1 | cat", 100),
        ("COLUMNS=57 {}", 57),
        ("COLUMNS=x {}", 80),
    ],
)
def test_the_width_of_output(seat, command, width):
    ask = "from auditlens.report.text import output_width as w; print(w(), 'wide')"
    seat.type(command.format(f'PYTHONPATH={ROOT} {sys.executable} -Sc "{ask}"') + "\n")
    seat.until(f"{width} wide")
