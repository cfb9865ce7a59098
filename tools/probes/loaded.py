"""What libbpf and BCC both give their callers."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol, TypeVar

from auditlens.analysis.errors import AuditlensError

Value = TypeVar("Value", bound=Any)
_PR_SET_NAME, _PR_GET_NAME = 15, 16


class BpfError(AuditlensError):
    """The kernel or the loader refused a program, a probe or a map operation."""


class Array(Protocol):
    """Its values are ctypes objects."""

    def get(self, index: int, value: Value) -> Value: ...

    def per_cpu(self, index: int, kind: Any) -> Any: ...

    def set(self, index: int, value: Any) -> None: ...


class Loaded(Protocol):
    def map(self, name: str) -> Array: ...

    def run(self, program: str) -> None: ...

    def attached(
        self, program: str, function: str = "", *, returns: bool = False
    ) -> AbstractContextManager[None]: ...

    def skipped_runs(self, program: str) -> int: ...

    def close(self) -> None: ...


@contextmanager
def on_tracepoint(bpf: Loaded, program: str) -> Iterator[Callable[[], None]]:
    """Attach a one-shot program, and give a way to fire it: this thread takes the name it has."""
    prctl, name = ctypes.CDLL(None).prctl, ctypes.create_string_buffer(16)
    prctl(_PR_GET_NAME, name)

    def fire() -> None:
        prctl(_PR_SET_NAME, name)

    with bpf.attached(program):
        yield fire
