"""Taking over the terminal for a full screen, reading its keys, and always giving it back."""

from __future__ import annotations

import os
import re
import select
import signal
import sys
import termios
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from auditlens.report.styles import Line, ansi
from auditlens.report.text import terminal_width

# The second screen, with no cursor, and no wrapping in case a character is wider than we think.
TAKE_SCREEN, RETURN_SCREEN = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"
CLEAR = "\x1b[2J"
USUAL_SIZE = (80, 24)  # of a serial console, which reports none
# These end the process unless it catches them. The caller catches SIGINT, SIGTERM and SIGHUP.
FATAL_SIGNALS = (signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU)
INPUT_FLAGS, LOCAL_FLAGS, CHARACTERS = 0, 3, 6  # places in the list that tcgetattr gives

_KEY = r"\x1b\[\[?[0-?]*[ -/]*[@-~]?|\x1bO.|[\s\S]"
_SEQUENCES = {
    "A": "up",
    "B": "down",
    "C": "right",
    "D": "left",
    "Z": "back-tab",
    "H": "home",
    "1~": "home",
    "7~": "home",
    "F": "end",
    "4~": "end",
    "8~": "end",
    "5~": "page-up",
    "6~": "page-down",
}
_CONTROLS = {"\r": "enter", "\n": "enter", "\t": "tab", "\x1b": "escape", "\f": "redraw"}
_CONTROLS.update(dict.fromkeys("\b\x7f", "backspace"))


def keys_in(typed: bytes) -> list[str]:
    """Each is a name such as "up", or the character itself. Unknown sequences are left out."""
    keys = []
    for found in re.findall(_KEY, typed.decode(errors="ignore")):
        key = _CONTROLS.get(found, found) if len(found) == 1 else _SEQUENCES.get(found[2:])
        if key:
            keys.append(key)
    return keys


def in_foreground(fd: int) -> bool:
    """A terminal that does not control this process has no background for it."""
    try:
        return os.tcgetpgrp(fd) == os.getpgrp()
    except OSError:
        return True


class Terminal:
    """A context manager over stdout and stdin. In the background it leaves both alone."""

    def __init__(self) -> None:
        self._output = sys.stdout.fileno()
        self._input = sys.stdin.fileno() if sys.stdin and sys.stdin.isatty() else None
        self._coloured = not os.environ.get("NO_COLOR")
        self._settings: list[Any] | None = None  # as they were found
        self._holds_screen = False
        self._shown: list[Line] | None = None
        self._signals: set[int] = set()
        self.size = USUAL_SIZE
        self.has_gone = False

    @property
    def has_keys(self) -> bool:
        return self._input is not None

    @property
    def is_stale(self) -> bool:
        """The screen needs drawing, as after a resize."""
        return self._holds_screen and self._shown is None

    def __enter__(self) -> Terminal:
        with ExitStack() as stack:
            # Each signal writes to this pipe, and so ends a wait at once.
            self._woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            stack.callback(os.close, self._woken)
            stack.callback(os.close, waker)
            before = signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
            stack.callback(signal.set_wakeup_fd, before)
            for number in (signal.SIGWINCH, signal.SIGTSTP, signal.SIGCONT):
                self._catch(stack, number, self._note)
            for number in FATAL_SIGNALS:
                self._catch(stack, number, self._die)
            stack.callback(self._give_back)
            sys.stdout.flush()
            self._take()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        terminal_width.cache_clear()  # what is printed next must fit the size that it has now

    @staticmethod
    def _catch(stack: ExitStack, number: int, handler: Callable[[int, object], None]) -> None:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, handler)
            stack.callback(signal.signal, number, signal.SIG_DFL)

    def _note(self, number: int, _: object) -> None:
        self._signals.add(number)

    def _die(self, number: int, _: object = None) -> None:
        """Do what the signal would have done, with the terminal as it was found."""
        self._give_back()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    def _write(self, text: str) -> None:
        data = text.encode(sys.stdout.encoding or "utf-8", "replace")
        try:
            while data:
                try:
                    data = data[os.write(self._output, data) :]
                except BlockingIOError:  # another program has left the terminal that way
                    select.select([], [self._output], [])
        except OSError:
            self.has_gone = True

    def _measure(self) -> None:
        with suppress(OSError):
            columns, lines = os.get_terminal_size(self._output)
            self.size = (columns or USUAL_SIZE[0], lines or USUAL_SIZE[1])
        self._shown = None

    def _read_single_keys(self, fd: int) -> None:
        """Ctrl-C and Ctrl-Z go on working. Ctrl-S does not, as it would halt the measuring too."""
        self._settings = self._settings or termios.tcgetattr(fd)
        settings = termios.tcgetattr(fd)
        settings[INPUT_FLAGS] &= ~termios.IXON
        settings[LOCAL_FLAGS] &= ~(termios.ICANON | termios.ECHO)
        settings[CHARACTERS][termios.VMIN], settings[CHARACTERS][termios.VTIME] = 1, 0
        termios.tcsetattr(fd, termios.TCSANOW, settings)

    def _take(self) -> None:
        if not in_foreground(self._output):
            self._holds_screen, self._settings = False, None  # the shell has put back its own
            return
        if self._input is not None:
            with suppress(termios.error):
                self._read_single_keys(self._input)
        self._holds_screen = True
        self._write(TAKE_SCREEN)
        self._measure()

    def _give_back(self) -> None:
        if self._holds_screen:
            self._holds_screen = False
            self._write(RETURN_SCREEN)
        if self._settings and self._input is not None:
            settings, self._settings = self._settings, None
            with suppress(termios.error):
                termios.tcflush(self._input, termios.TCIFLUSH)  # or the shell would get our keys
                termios.tcsetattr(self._input, termios.TCSANOW, settings)

    def _obey_signals(self) -> None:
        signals, self._signals = self._signals, set()
        if signal.SIGTSTP in signals:
            self._die(signal.SIGTSTP)  # it returns when the process is continued
            signal.signal(signal.SIGTSTP, self._note)
            self._signals.discard(signal.SIGCONT)
        if signals & {signal.SIGTSTP, signal.SIGCONT}:
            self._take()
        elif signal.SIGWINCH in signals:
            self._measure()

    def _typed(self, fd: int) -> list[str]:
        try:
            typed = os.read(fd, 4096)
        except BlockingIOError:
            return []
        except OSError:
            typed = b""
        self.has_gone |= not typed
        keys = keys_in(typed)
        if "redraw" in keys:
            self._measure()
        return keys

    def wait(self, seconds: float) -> list[str]:
        """Sleep until a key, a signal or the end of the time, in one syscall. Returns the keys."""
        watched = [self._woken]
        if self._holds_screen and self._input is not None:
            watched.append(self._input)
        ready = select.select(watched, [], [], seconds)[0]
        if self._woken in ready:
            os.read(self._woken, 4096)
        if self._signals:
            self._obey_signals()
            return []  # any keys are still there next time, unless the shell has had them
        return self._typed(watched[1]) if watched[1:] and watched[1] in ready else []

    def draw(self, lines: Sequence[Line]) -> None:
        """One write, of the lines that have changed."""
        if not self._holds_screen:
            self._take()  # a shell sends no signal when it brings a running job to the foreground
            return
        before, self._shown = self._shown, list(lines)
        changes = [
            f"\x1b[{number + 1};1H\x1b[2K{ansi(line, self._coloured)}"
            for number, line in enumerate(lines)
            if before is None or before[number : number + 1] != [line]
        ]
        self._write((CLEAR if before is None else "") + "".join(changes))
