"""The buffers in which the kernel leaves timer samples, when no BPF program takes them."""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from auditlens.analysis.errors import AuditlensError

SAMPLE_BYTES = 360  # with a call chain of the greatest depth
SECONDS_KEPT = 1.5
_HEAD, _TAIL = 1024, 1032  # in the buffer's first page
_WORD = struct.Struct("Q")
_HEADER = struct.Struct("I2xH")
_SAMPLE = struct.Struct("I4x8xQ")  # the process, and the depth of the call chain


class RingRecordKind(IntEnum):
    """PERF_RECORD_* in linux/perf_event.h."""

    LOST = 2
    COMM = 3
    FORK = 7
    SAMPLE = 9


class RingRecord(NamedTuple):
    time: int
    kind: int
    body: bytes


def sample_in(body: bytes) -> tuple[int, memoryview]:
    """The process that a timer's sample found, and its call chain in the kernel."""
    pid, _ = _SAMPLE.unpack_from(body)
    return pid, memoryview(body)[_SAMPLE.size + 8 :].cast("Q")  # after the mark of kernel mode


class Ring:
    """It takes over the timer's descriptor."""

    def __init__(self, timer: int, hz: float) -> None:
        self._timer = timer
        needed = int(hz * SECONDS_KEPT * SAMPLE_BYTES) + (1 << 14)  # and forks and new names
        self._size = max(1 << needed.bit_length(), mmap.PAGESIZE)
        try:
            self._memory = mmap.mmap(timer, mmap.PAGESIZE + self._size)
        except PermissionError as error:
            os.close(timer)
            raise AuditlensError(
                "cannot lock memory for the samples", "raise `ulimit -l`, or grant CAP_IPC_LOCK"
            ) from error

    def close(self) -> None:
        self._memory.close()
        os.close(self._timer)

    def _new_bytes(self) -> bytes:
        memory, page = self._memory, mmap.PAGESIZE
        (head,), (tail,) = _WORD.unpack_from(memory, _HEAD), _WORD.unpack_from(memory, _TAIL)
        start, length = page + tail % self._size, head - tail
        data = memory[start : start + length]
        data += memory[page : page + length - len(data)]  # what wrapped around
        _WORD.pack_into(memory, _TAIL, head)
        return data

    def take(self) -> Iterator[RingRecord]:
        """What has come since the last call. This makes no syscall."""
        data, position = self._new_bytes(), 0
        while position < len(data):
            kind, size = _HEADER.unpack_from(data, position)
            body = data[position + _HEADER.size : position + size]
            # A sample has its time after the process and thread ids, and the others at their end.
            (time,) = _WORD.unpack_from(body, 8 if kind == RingRecordKind.SAMPLE else len(body) - 8)
            yield RingRecord(time, kind, body)
            position += size
