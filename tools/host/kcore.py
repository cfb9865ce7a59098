"""Reading kernel memory through /proc/kcore, which loads nothing and writes no audit record."""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

from auditlens.analysis.errors import AuditlensError

KCORE = "/proc/kcore"
_ELF_HEADER = struct.Struct("=32xQ14xHH6x")  # where the segments' table is, its row size and rows
_SEGMENT = struct.Struct("=I4xQQ8xQ")  # type, offset in the file, address, size
_LOADED = 1


class _Segment(NamedTuple):
    addresses: range
    offset: int


class KernelMemory:
    def __init__(self) -> None:
        try:
            self._fd = os.open(KCORE, os.O_RDONLY)
        except (FileNotFoundError, PermissionError) as error:
            raise AuditlensError(
                f"cannot open {KCORE}: {error.strerror}",
                "it needs CAP_SYS_RAWIO, and a kernel built with CONFIG_PROC_KCORE",
            ) from error
        header = os.pread(self._fd, _ELF_HEADER.size, 0)
        if not header.startswith(b"\x7fELF"):
            self.close()
            raise AuditlensError(f"{KCORE} is masked, as in a container", "run on the host")
        start, row_size, rows = _ELF_HEADER.unpack(header)
        table = os.pread(self._fd, row_size * rows, start)
        segments = (_SEGMENT.unpack_from(table, row * row_size) for row in range(rows))
        self._segments = [
            _Segment(range(address, address + size), offset)
            for kind, offset, address, size in segments
            if kind == _LOADED
        ]

    def close(self) -> None:
        os.close(self._fd)

    def read(self, address: int, size: int) -> bytes:
        """Memory that is not there reads as zeros, as it does for a BPF program."""
        for addresses, offset in self._segments:
            if address in addresses:
                inside = min(size, addresses.stop - address)
                data = os.pread(self._fd, inside, offset + address - addresses.start)
                return data.ljust(size, b"\0")
        return bytes(size)
