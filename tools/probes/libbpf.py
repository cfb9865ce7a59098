"""A thin binding to libbpf. Links are file descriptors, so none outlives the process."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import platform
import resource
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from ctypes import byref, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from functools import cache
from pathlib import Path
from typing import Any

import auditlens.bpf
from auditlens.analysis.errors import AuditlensError
from auditlens.bundled import on_disk
from auditlens.native import why_not_executable
from auditlens.probes.loaded import BpfError, Value
from auditlens.probes.perf_events import open_kprobe

BUNDLED = Path(__file__).with_name("lib") / "libbpf.so.1"  # an install from source has none

# Name: result type, argument types.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "libbpf_num_possible_cpus": (c_int,),
    "libbpf_set_print": (c_void_p, c_void_p),
    "bpf_object__open_file": (c_void_p, c_char_p, c_void_p),
    "bpf_object__load": (c_int, c_void_p),
    "bpf_object__close": (None, c_void_p),
    "bpf_object__next_program": (c_void_p, c_void_p, c_void_p),
    "bpf_object__find_map_by_name": (c_void_p, c_void_p, c_char_p),
    "bpf_map__set_max_entries": (c_int, c_void_p, c_uint32),
    "bpf_program__name": (c_char_p, c_void_p),
    "bpf_program__fd": (c_int, c_void_p),
    "bpf_program__set_autoload": (c_int, c_void_p, c_bool),
    "bpf_program__set_attach_target": (c_int, c_void_p, c_int, c_char_p),
    "bpf_program__attach": (c_void_p, c_void_p),
    "bpf_program__attach_kprobe": (c_void_p, c_void_p, c_bool, c_char_p),
    "bpf_program__attach_perf_event": (c_void_p, c_void_p, c_int),
    "bpf_link__destroy": (c_int, c_void_p),
    # These take the size of each buffer, and refuse one that differs from the map's.
    "bpf_map__lookup_elem": (c_int, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_uint64),
    "bpf_map__update_elem": (c_int, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_uint64),
    "bpf_map__delete_elem": (c_int, c_void_p, c_void_p, c_size_t, c_uint64),
    "bpf_map__get_next_key": (c_int, c_void_p, c_void_p, c_void_p, c_size_t),
    "bpf_prog_test_run_opts": (c_int, c_int, c_void_p),
}
_warnings: deque[str] = deque(maxlen=3)


class _OpenOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("unused", c_size_t * 5), ("btf_custom_path", c_char_p))


@ctypes.CFUNCTYPE(c_int, c_int, c_char_p, c_void_p)  # type: ignore[untyped-decorator]
def _keep_warning(level: int, template: bytes, arguments: int) -> int:
    if level == 0:
        text = ctypes.create_string_buffer(1 << 20)
        ctypes.CDLL(None).vsnprintf(text, c_size_t(len(text)), template, c_void_p(arguments))
        _warnings.append(text.value.decode(errors="replace").strip()[-600:])
    return 0


@cache
def library() -> ctypes.CDLL:
    own = on_disk(BUNDLED)
    try:
        lib = ctypes.CDLL(str(own) if own.exists() else BUNDLED.name, use_errno=True)
    except OSError as error:
        if own.exists():
            raise why_not_executable(str(own), str(error)) from error
        raise AuditlensError(
            "libbpf 1.0 or later is not installed", "install libbpf1 (Debian) or libbpf (Fedora)"
        ) from error
    for name, (result, *arguments) in _FUNCTIONS.items():
        getattr(lib, name).restype = result
        getattr(lib, name).argtypes = arguments
    lib.libbpf_set_print(_keep_warning)
    with contextlib.suppress(ValueError):  # kernels before 5.11 charge maps to this limit
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
    return lib


def _failure(action: str, code: int) -> BpfError:
    details = [line for warning in _warnings for line in warning.splitlines()]
    _warnings.clear()
    return BpfError(f"cannot {action}: {os.strerror(code)}", "run `auditlens doctor`", details)


def _status(result: int, action: str) -> int:
    if result < 0:
        raise _failure(action, -result)
    return result


def _pointer(result: int | None, action: str) -> int:
    if not result:
        raise _failure(action, ctypes.get_errno())
    return result


class Map:
    """Keys and values are ctypes objects. A plain int serves as an array's index."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def get(self, index: Any, value: Value) -> Value:
        """Fill `value`, and return it."""
        key = c_uint32(index) if isinstance(index, int) else index
        result = library().bpf_map__lookup_elem(
            self.handle, byref(key), sizeof(key), byref(value), sizeof(value), 0
        )
        _status(result, "read a map")
        return value

    def per_cpu(self, index: Any, kind: Any) -> Any:
        """An array with each CPU's value. The size of `kind` must be a multiple of 8."""
        return self.get(index, (kind * possible_cpus())())

    def set(self, index: int, value: Any) -> None:
        key = c_uint32(index)
        result = library().bpf_map__update_elem(
            self.handle, byref(key), sizeof(key), byref(value), sizeof(value), 0
        )
        _status(result, "write a map")

    def all_keys(self, kind: Any) -> list[Any]:
        next_key, size = library().bpf_map__get_next_key, sizeof(kind)
        found: list[Any] = []
        while True:
            previous, key = byref(found[-1]) if found else None, kind()
            result = next_key(self.handle, previous, byref(key), size)
            if result == -errno.ENOENT:
                return found
            _status(result, "list a map")
            found.append(key)

    def delete(self, key: Any) -> None:
        result = library().bpf_map__delete_elem(self.handle, byref(key), sizeof(key), 0)
        _status(result, "delete from a map")


@cache
def possible_cpus() -> int:
    return _status(library().libbpf_num_possible_cpus(), "count the CPUs")


class BpfObject:
    """Some programs of one compiled file, loaded.

    `targets` names each fentry's function. `btf` is a file to use in place of the kernel's BTF.
    `sizes` gives maps another number of entries.
    """

    def __init__(
        self,
        name: str,
        programs: Iterable[str],
        targets: Mapping[str, str] | None = None,
        btf: str | None = None,
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        lib = library()
        path = Path(auditlens.bpf.__path__[0], "objects", platform.machine(), f"{name}.bpf.o")
        _warnings.clear()
        options = _OpenOptions(sizeof(_OpenOptions), btf_custom_path=btf and os.fsencode(btf))
        opened = lib.bpf_object__open_file(bytes(on_disk(path)), byref(options))
        self._object = _pointer(opened, f"open {path.name}")
        self._programs: dict[str, int] = {}
        try:
            wanted, program = set(programs), None
            while program := lib.bpf_object__next_program(self._object, program):
                program_name = lib.bpf_program__name(program).decode()
                self._programs[program_name] = program
                lib.bpf_program__set_autoload(program, program_name in wanted)
            for program_name, function in (targets or {}).items():
                program = self._programs[program_name]
                result = lib.bpf_program__set_attach_target(program, 0, function.encode())
                _status(result, f"find {function} in BTF")
            for map_name, entries in (sizes or {}).items():
                result = lib.bpf_map__set_max_entries(self.map(map_name).handle, entries)
                _status(result, f"resize {map_name}")
            _status(lib.bpf_object__load(self._object), f"load {path.name}")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> BpfObject:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        library().bpf_object__close(self._object)

    def map(self, name: str) -> Map:
        found = library().bpf_object__find_map_by_name(self._object, name.encode())
        return Map(_pointer(found, f"find the map {name}"))

    def _fd(self, program: str) -> int:
        return int(library().bpf_program__fd(self._programs[program]))

    def run(self, program: str) -> None:
        """Run a raw tracepoint program once, in this thread, without attaching it."""
        options = (c_size_t * 10)(80)  # struct bpf_test_run_opts: its size, then zeros
        _status(library().bpf_prog_test_run_opts(self._fd(program), options), f"run {program}")

    @contextlib.contextmanager
    def attached(
        self,
        program: str,
        function: str = "",
        *,
        returns: bool = False,
        perf_event: int | None = None,
    ) -> Iterator[None]:
        """Attach a program where it was loaded for, as a kprobe on `function`, or to a perf event.

        The link takes over the event's file descriptor.
        """
        lib, handle = library(), self._programs[program]
        if function:
            perf_event = open_kprobe(function, returns)
        if perf_event is not None:
            result = lib.bpf_program__attach_perf_event(handle, perf_event)
        elif function:
            result = lib.bpf_program__attach_kprobe(handle, returns, function.encode())
        else:
            result = lib.bpf_program__attach(handle)
        link = _pointer(result, f"attach {program} {function}".strip())
        try:
            yield
        finally:
            lib.bpf_link__destroy(link)

    def skipped_runs(self, program: str) -> int:
        """How often the kernel skipped a program that was already running on that CPU."""
        info = Path(f"/proc/self/fdinfo/{self._fd(program)}").read_text()
        return int(info.partition("recursion_misses:")[2].partition("\n")[0] or 0)
