"""A limit on the work of one comparison, which bounds its time whatever the input."""

from __future__ import annotations

from collections.abc import Callable

MOST_WORK = 25_000_000  # roughly, rules looked at; it is 10 to 20 seconds
_REPORTS = 10

Progress = Callable[[float], None]  # it is told what share of the limit is used


class OutOfWork(Exception):
    """The limit was reached."""


class Work:
    def __init__(self, progress: Progress | None = None, limit: int = MOST_WORK) -> None:
        self._progress, self._limit = progress, limit
        self._spent, self._next_report = 0, limit // _REPORTS

    def spend(self, amount: int) -> None:
        self._spent += amount
        if self._spent < self._next_report:
            return
        if self._spent >= self._limit:
            raise OutOfWork
        self._next_report = min(self._spent + self._limit // _REPORTS, self._limit)
        if self._progress:
            self._progress(self._spent / self._limit)
