"""For commands that observe the host for a while, or for as long as another command runs."""

from __future__ import annotations

import argparse
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import sleep

from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import seconds, warn

DEFAULT_SECONDS = 10.0


def add_window(parser: argparse.ArgumentParser, default: str = "10, or until COMMAND ends") -> None:
    parser.add_argument(
        "--duration",
        type=seconds,
        metavar="S",
        help=f"seconds to observe (default: {default})",
    )
    parser.add_argument(
        "command", nargs="*", metavar="-- COMMAND", help="observe only this command's processes"
    )


def check_command(command: list[str]) -> None:
    if command and not shutil.which(command[0]):
        raise AuditlensError(f"cannot run {command[0]}: no such program")


@contextmanager
def launched(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Run the user's command, its output on stderr so that stdout holds only the result."""
    process = subprocess.Popen(command, stdout=sys.stderr)
    try:
        yield process
    finally:
        if process.poll():
            warn(f"{command[0]} ended with status {process.returncode}")
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()


@contextmanager
def interruptible() -> Iterator[Callable[[], bool]]:
    """Note Ctrl-C or SIGTERM, for a loop that must stop between its steps."""
    caught: list[int] = []
    earlier = {
        n: signal.signal(n, lambda number, _: caught.append(number))
        for n in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def observe(args: argparse.Namespace) -> None:
    """Return when the window ends. Ctrl-C ends it early, and the result still shows."""
    try:
        if args.command:
            with launched(args.command) as process:
                process.wait(args.duration)
        else:
            sleep(args.duration or DEFAULT_SECONDS)
    except (KeyboardInterrupt, subprocess.TimeoutExpired):
        pass
