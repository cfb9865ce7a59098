"""For commands that observe the host for a while, or for as long as another command runs."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import emit, say, seconds, warn
from auditlens.host import limits

DEFAULT_SECONDS = 10.0
POLL_SECONDS = 0.25
LONGEST_SLEEP = 60.0
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_window(parser: argparse.ArgumentParser, default: str = "10, or until COMMAND ends") -> None:
    parser.add_argument(
        "--duration",
        type=seconds,
        metavar="S",
        help=f"seconds to observe (default: {default}); COMMAND is left to finish",
    )
    parser.add_argument(
        "command", nargs="*", metavar="-- COMMAND", help="observe only this command's processes"
    )


def check_command(command: list[str]) -> None:
    if not command:
        return
    import shutil  # it takes many more files, and a rule may log each of them

    if not shutil.which(command[0]):
        present = "/" in command[0] and os.path.isfile(command[0])
        why = "its mode, or a noexec mount, forbids that" if present else "no such program"
        raise AuditlensError(f"cannot run {command[0]}: {why}")


def _prepare_command() -> None:
    """In the child. A dropped connection hangs up on it too, and it is to finish all the same."""
    limits.restore()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


class Window:
    """The time in which a host is observed, and the user's command, if there is one.

    Ctrl-C, SIGTERM and SIGHUP end the window, and the result still shows. The command is never
    signalled. Leaving the `with` block waits for it, so do that last, with the probes gone.
    """

    def __init__(self, command: list[str]) -> None:
        check_command(command)
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._caught: list[int] = []
        self._handlers: dict[int, signal._HANDLER] = {}

    def __enter__(self) -> Window:
        return self

    def open(self) -> None:
        """The command's output goes to stderr, so that stdout holds only the result."""
        for number in _ENDING_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                self._handlers[number] = signal.signal(number, lambda n, _: self._caught.append(n))
        if self._command:
            self._process = subprocess.Popen(
                self._command, stdout=sys.stderr, preexec_fn=_prepare_command
            )

    @property
    def command_runs(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def command_ended(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def ended(self) -> bool:
        return bool(self._caught) or self.command_ended

    def observe(self, duration: float | None) -> None:
        """Open the window, and return when it ends."""
        self.open()
        end = time.monotonic() + (duration or (float("inf") if self._command else DEFAULT_SECONDS))
        # Waking up to poll would preempt the very walks that are being timed.
        awaited = {*self._handlers, signal.SIGCHLD}
        blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        try:
            while not self.ended() and (left := end - time.monotonic()) > 0:
                got = signal.sigtimedwait(awaited, min(left, LONGEST_SLEEP))
                if got and got.si_signo != signal.SIGCHLD:
                    self._caught.append(got.si_signo)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)

    def deliver(self, args: argparse.Namespace, result: object, lines: Iterable[str]) -> bool:
        """Print the result now. Returns False if a hang-up has left nowhere to print it."""
        try:
            emit(args, result, lines)
            sys.stdout.flush()
        except OSError:
            if signal.SIGHUP not in self._caught:
                raise
            for stream in (sys.stdout, sys.stderr):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            return False
        return True

    def _wait_for_command(self, process: subprocess.Popen[bytes]) -> None:
        """SIGTERM, or another Ctrl-C, ends the waiting and leaves the command running."""
        name, interrupts = self._command[0], self._caught.count(signal.SIGINT)
        if self.command_runs and signal.SIGTERM not in self._caught:
            with suppress(OSError):
                say(f"no longer observing; waiting for {name} to finish")
        while self.command_runs:
            if signal.SIGTERM in self._caught or self._caught.count(signal.SIGINT) > interrupts:
                say(f"{name} goes on running, as process {process.pid}")
                return
            time.sleep(POLL_SECONDS)
        if process.returncode:
            warn(f"{name} ended with status {process.returncode}")

    def __exit__(self, *_: object) -> None:
        if self._process:
            with suppress(OSError):  # the terminal may have gone
                self._wait_for_command(self._process)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
