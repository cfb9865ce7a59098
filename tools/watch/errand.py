"""Work that a child process does, so that the recorder itself never waits and never grows.

A profile or a write can sleep on the backlog, or on the very disk that holds auditd up.
"""

from __future__ import annotations

import json
import mmap
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

RESULT_BYTES = 8 << 20  # only the pages that are written take memory
_LENGTH_BYTES = 8


class Outcome(NamedTuple):
    value: Any = None  # as it comes back from JSON
    error: str = ""


def _outcome_of(task: Callable[[], object]) -> bytes:
    try:
        return json.dumps(Outcome(task()), allow_nan=False).encode()
    except Exception as error:  # whatever it is, the recorder reports it and goes on
        return json.dumps(Outcome(error=str(error) or repr(error))).encode()


class Errand:
    """The task sees the recorder's memory as it was at this moment, and cannot change it."""

    def __init__(self, task: Callable[[], object]) -> None:
        self.pid = 0
        self._outcome: Outcome | None = None
        try:
            self._memory = mmap.mmap(-1, RESULT_BYTES)
            self.pid = os.fork()
        except OSError as error:
            self._outcome = Outcome(error=f"cannot start a process: {error.strerror}")
            return
        if not self.pid:
            try:
                result = _outcome_of(task)
                self._memory[_LENGTH_BYTES : _LENGTH_BYTES + len(result)] = result
                self._memory[:_LENGTH_BYTES] = len(result).to_bytes(_LENGTH_BYTES, "little")
            finally:
                os._exit(0)

    def signal(self, number: signal.Signals) -> None:
        if not self._outcome:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def outcome(self) -> Outcome | None:
        """None while the child still runs."""
        if self._outcome:
            return self._outcome
        with suppress(ChildProcessError):  # SIGCHLD is ignored, so the kernel has waited for it
            if not os.waitpid(self.pid, os.WNOHANG)[0]:
                return None
        with self._memory as memory:
            length = int.from_bytes(memory[:_LENGTH_BYTES], "little")
            text = memory[_LENGTH_BYTES : _LENGTH_BYTES + length]
        self._outcome = Outcome(*json.loads(text)) if text else Outcome(error="it was killed")
        return self._outcome
