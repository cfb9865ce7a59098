"""What the BPF program kept of a call, as a sample holds it."""

from __future__ import annotations

import errno
import os
import platform
import posixpath
import re
from functools import cache

from auditlens.analysis.impact import shapes
from auditlens.analysis.impact.sample import SampledCall
from auditlens.analysis.impact.sizes import encoded_length
from auditlens.analysis.rules.calls import LAUNCHES
from auditlens.analysis.rules.event import Event, event_from, values_of
from auditlens.analysis.rules.model import ARGUMENTS, UNSET
from auditlens.impact.callers import labels_of, text_of
from auditlens.impact.maps import IDENTITY, NAME_BYTES, Location, RawCall
from auditlens.impact.mounts import Mounts

_LAST_ERROR = -4095
_CREATED = 0x100000  # FMODE_CREATED
_LOADERS = ("/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1")
_NOT_FOUND = (-errno.ENOENT, -errno.ENOTDIR, -errno.EFAULT, -errno.EBADF, -errno.ELOOP)


def _argument_bytes(start: bytes, length: int) -> int:
    """Of the EXECVE record, from the command's start. The arguments themselves are never kept."""
    words = start[:length].rstrip(b"\0").split(b"\0")
    seen = sum(len(" a0=") + encoded_length(word.decode("latin-1")) for word in words)
    return len("argc=1") + round(seen * max(length / len(start), 1))


class Decoder:
    def __init__(self, mounts: Mounts, has_labels: bool) -> None:
        self._mounts, self._has_labels = mounts, has_labels
        release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
        self._is_old_kernel = release < (6, 12)
        self._real_path = cache(os.path.realpath)
        self._loaders = [os.path.realpath(path) for path in _LOADERS if os.path.exists(path)]
        self._places_of = cache(self._look_up)

    def _look_up(self, device: int, parts: bytes) -> list[str]:
        path = "".join(f"/{os.fsdecode(part)}" for part in parts.split(b"\0")[-2::-1])
        return self._mounts.places_of(device, path)

    def _places(self, location: Location) -> list[str] | None:
        if not location.is_whole:
            return None
        return self._places_of(location.device, bytes(location.parts)[: location.used])

    def _followed(self, start: Location, name: str, to_its_target: bool) -> list[str] | None:
        """Links are followed as the host has them now. A flag may spare the last, so it stays."""
        if (starts := self._places(start)) is None or len(name) >= NAME_BYTES - 1:
            return None
        if name.startswith(("/proc/self/fd/", "/dev/fd/")):
            return None  # it led to a file of that process
        found = []
        for place in starts:
            folder, last = posixpath.split(
                posixpath.normpath(f"{place.rstrip('/')}/{name.lstrip('/')}")
            )
            found.append(path := posixpath.join(self._real_path(folder), last))
            if to_its_target and os.path.islink(path):
                found.append(self._real_path(path))
        return found

    def _launched(self, raw: RawCall, name: str) -> list[str] | None:
        """The kernel looks up what was named, which may be a script, its interpreter, and ld.so."""
        named, program = self._followed(raw.starts[0], name, True), self._places(raw.exe)
        if named is None or program is None:
            return None
        targets = list(map(self._real_path, named))
        return list(dict.fromkeys([*targets, *program, *self._loaders]))

    def _files(self, call: str, raw: RawCall, names: list[str]) -> list[str] | None:
        if raw.file_mode:
            return self._places(raw.starts[0])
        if call in LAUNCHES and raw.result == 0:
            return self._launched(raw, names[0])
        if raw.result in _NOT_FOUND and not shapes.works_in_a_folder(call):
            return []
        files = []
        for start, name in zip(raw.starts, names):
            if (found := self._followed(start, name, shapes.follows_a_link(call))) is None:
                return None
            files += found
        if raw.result in (-errno.EEXIST, -errno.ENOENT):  # it got no further than the folder
            return list(map(posixpath.dirname, files))
        return files

    def _creates(self, call: str, raw: RawCall) -> bool:
        """Then the folder gets a record too. Older kernels log it even if the file was there."""
        if call not in shapes.OPEN_FLAGS or not raw.arguments[shapes.OPEN_FLAGS[call]] & os.O_CREAT:
            return False
        return self._is_old_kernel or bool(raw.file_mode & _CREATED)

    def _fields(self, raw: RawCall) -> Event:
        values = {name: getattr(raw, name) for name in IDENTITY}
        values.update(zip(ARGUMENTS, (argument & UNSET for argument in raw.arguments)))
        values["loginuid_set"] = int(raw.auid != UNSET)
        values["success"], values["exit"] = (
            int(not _LAST_ERROR <= raw.result < 0),
            raw.result & UNSET,
        )
        return event_from(values) | (labels_of(raw.pid) if self._has_labels else Event())

    def decode(self, call: str, raw: RawCall) -> SampledCall:
        both = bytes(raw.names)
        given = [both[:NAME_BYTES], both[NAME_BYTES:]]
        count = len(shapes.file_arguments(call))
        names = [os.fsdecode(name.partition(b"\0")[0]) for name in given[:count]]
        programs, files = self._places(raw.exe), self._files(call, raw, names)
        fields, argument_bytes = self._fields(raw), 0
        if call in LAUNCHES and raw.result == 0:  # the old program's registers are gone
            fields = event_from({k: v for k, v in values_of(fields).items() if k not in ARGUMENTS})
            argument_bytes = _argument_bytes(given[1], raw.command_bytes)
        return SampledCall(
            fields=fields,
            comm=text_of(raw.comm),
            programs=None if programs is None else list(map(text_of, programs)),
            files=None if files is None else list(map(text_of, files)),
            names=list(map(text_of, names)),
            creates=self._creates(call, raw),
            command_bytes=raw.command_bytes,
            argument_bytes=argument_bytes,
        )
