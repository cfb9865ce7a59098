"""A thin binding to libbpf. Links are file descriptors, so none outlives the process."""

from __future__ import annotations

import contextlib
import ctypes
import os
import platform
import resource
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import auditlens.bpf
from auditlens.analysis.errors import AuditlensError
from auditlens.native import why_not_executable
from auditlens.probes.loaded import BpfError, Value
from auditlens.probes.perf_events import open_kprobe

BUNDLED = Path(__file__).with_name("lib") / "libbpf.so.1"  # only a wheel has it

# Name: result type, argument types.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "libbpf_num_possible_cpus": (c_int,),
    "libbpf_set_print": (c_void_p, c_void_p),
    "bpf_object__open_file": (c_void_p, c_char_p, c_void_p),
    "bpf_object__load": (c_int, c_void_p),
    "bpf_object__close": (None, c_void_p),
    "bpf_object__next_program": (c_void_p, c_void_p, c_void_p),
    "bpf_object__find_map_fd_by_name": (c_int, c_void_p, c_char_p),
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
    "bpf_map_lookup_elem": (c_int, c_int, c_void_p, c_void_p),
    "bpf_map_get_next_key": (c_int, c_int, c_void_p, c_void_p),
    "bpf_map_delete_elem": (c_int, c_int, c_void_p),
    "bpf_map_update_elem": (c_int, c_int, c_void_p, c_void_p, ctypes.c_uint64),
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
    try:
        lib = ctypes.CDLL(str(BUNDLED) if BUNDLED.exists() else BUNDLED.name, use_errno=True)
    except OSError as error:
        if BUNDLED.exists():
            raise why_not_executable(str(BUNDLED), str(error)) from error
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
    def __init__(self, fd: int) -> None:
        self.fd = fd

    def get(self, index: Any, value: Value) -> Value:
        """Fill `value` from an array's index, or from a hash map's key."""
        key = ctypes.byref(c_uint32(index) if isinstance(index, int) else index)
        _status(library().bpf_map_lookup_elem(self.fd, key, ctypes.byref(value)), "read a map")
        return value

    def per_cpu(self, index: Any, kind: Any) -> Any:
        """An array with each CPU's value. The size of `kind` must be a multiple of 8."""
        return self.get(index, (kind * possible_cpus())())

    def set(self, index: int, value: Any) -> None:
        key = ctypes.byref(c_uint32(index))
        _status(library().bpf_map_update_elem(self.fd, key, ctypes.byref(value), 0), "write a map")

    def all_keys(self, kind: Any) -> list[Any]:
        found: list[Any] = []
        next_key, previous = library().bpf_map_get_next_key, None
        while not next_key(self.fd, previous, current := ctypes.byref(key := kind())):
            found.append(key)
            previous = current
        return found

    def delete(self, key: Any) -> None:
        library().bpf_map_delete_elem(self.fd, ctypes.byref(key))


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
        options = _OpenOptions(
            ctypes.sizeof(_OpenOptions), btf_custom_path=btf and os.fsencode(btf)
        )
        opened = lib.bpf_object__open_file(bytes(path), ctypes.byref(options))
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
                found = lib.bpf_object__find_map_by_name(self._object, map_name.encode())
                _status(lib.bpf_map__set_max_entries(found, entries), f"resize {map_name}")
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
        fd = library().bpf_object__find_map_fd_by_name(self._object, name.encode())
        return Map(_status(fd, f"find the map {name}"))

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
