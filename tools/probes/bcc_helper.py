"""Runs in the system's Python, where the distribution puts BCC, which may be as old as 3.6.

It compiles the program, then answers a line of JSON for each that it reads. When its input closes
it ends, and the kernel detaches its probes.
"""

import contextlib
import ctypes
import importlib
import itertools
import json
import os
import sys
from typing import Any

LARGEST_VALUE = 4096  # of the maps that are cleared


class Server:
    def __init__(self, source: str, flags: "list[str]") -> None:
        self._bcc = importlib.import_module("bcc")
        with open(source, "rb") as stream:
            self._bpf = self._bcc.BPF(text=stream.read(), cflags=flags)
        self._cpus = len(importlib.import_module("bcc.utils").get_possible_cpus())

    def _access(self, function: str, name: str, index: int, *rest: Any) -> None:
        fd = self._bcc.lib.bpf_table_fd(self._bpf.module, (name + "_map").encode())
        if getattr(self._bcc.lib, function)(fd, ctypes.byref(ctypes.c_uint32(index)), *rest):
            raise OSError(os.strerror(ctypes.get_errno()))

    def get(self, name: str, index: int, size: int, per_cpu: bool) -> str:
        value = ctypes.create_string_buffer(size * (self._cpus if per_cpu else 1))
        self._access("bpf_lookup_elem", name, index, value)
        return value.raw.hex()

    def set(self, name: str, index: int, value: str) -> None:
        self._access("bpf_update_elem", name, index, bytes.fromhex(value), 0)

    def clear(self, name: str) -> None:
        zeros = bytes(LARGEST_VALUE * self._cpus)
        with contextlib.suppress(OSError):  # at the array's end
            for index in itertools.count():
                self._access("bpf_update_elem", name, index, zeros, 0)

    def attach(self, kind: str, place: str, program: str) -> None:
        attach = {
            "kprobe": self._bpf.attach_kprobe,
            "kretprobe": self._bpf.attach_kretprobe,
            "raw_tracepoint": self._bpf.attach_raw_tracepoint,
        }[kind]
        attach(place.encode(), fn_name=b"run_" + program.encode())

    def detach(self, kind: str, place: str) -> None:
        detach = {
            "kprobe": self._bpf.detach_kprobe,
            "kretprobe": self._bpf.detach_kretprobe,
            "raw_tracepoint": self._bpf.detach_raw_tracepoint,
        }[kind]
        detach(place.encode())


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # BCC prints to both
    server = Server(sys.argv[1], sys.argv[2:])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            answer = {"result": getattr(server, method)(*arguments)}
        except Exception as error:  # BCC raises nothing narrower
            answer = {"error": str(error)}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
