"""A binding to the native scanner, which scanner.c describes."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

from auditlens.analysis.logs.tally import Tally, read_tally
from auditlens.native import binary, why_not_executable

FOREVER_MS = 1 << 62
_LIST_EVENTS, _HIDE_OWN = 1, 2
_TABLES, _NOTES, _EVENTS = range(3)
# Name: result type, argument types.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "scanner_open": (c_void_p, c_int64, c_int64, c_int),
    "scanner_feed": (None, c_void_p, c_char_p, c_size_t),
    "scanner_name_host": (None, c_void_p, c_char_p),
    "scanner_end_file": (None, c_void_p),
    "scanner_close_events": (None, c_void_p),
    "scanner_take": (c_void_p, c_void_p, c_int, POINTER(c_size_t)),
    "scanner_close": (None, c_void_p),
}


@cache
def _library() -> ctypes.CDLL:
    path = binary("log_scanner.so")
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise why_not_executable(path, str(error)) from error
    for name, (result, *arguments) in _FUNCTIONS.items():
        getattr(library, name).restype = result
        getattr(library, name).argtypes = arguments
    return library


class Scanner:
    """Its memory is bounded, as long as the notes, and any listed events, are taken as it goes."""

    def __init__(
        self,
        since_ms: int = 0,
        until_ms: int = FOREVER_MS,
        *,
        list_events: bool = False,
        hide_own: bool = False,
    ) -> None:
        options = (_LIST_EVENTS if list_events else 0) | (_HIDE_OWN if hide_own else 0)
        self._handle = _library().scanner_open(since_ms, until_ms, options)

    def close(self) -> None:
        if self._handle:
            _library().scanner_close(self._handle)
            self._handle = None

    def feed(self, text: bytes) -> None:
        _library().scanner_feed(self._handle, text, len(text))

    def name_host(self, name: str) -> None:
        """For the records to come that name no host."""
        _library().scanner_name_host(self._handle, os.fsencode(name))

    def end_file(self) -> None:
        _library().scanner_end_file(self._handle)

    def close_events(self) -> None:
        """Call it after the last text, or the latest events are left out."""
        _library().scanner_close_events(self._handle)

    def _take(self, output: int) -> bytes:
        size = c_size_t()
        return ctypes.string_at(
            _library().scanner_take(self._handle, output, byref(size)), size.value
        )

    def take_notes(self) -> bytes:
        return self._take(_NOTES)

    def take_events(self) -> bytes:
        return self._take(_EVENTS)

    def tally(self) -> Tally:
        """Of the events that are closed."""
        return read_tally(self._take(_TABLES))
