"""The structs of bpf/calls.bpf.c."""

from __future__ import annotations

import ctypes
from ctypes import c_char, c_int64, c_uint8, c_uint16, c_uint32, c_uint64

NUMBERS = 512  # for each ABI
SORTS = 2 * NUMBERS + 32
NAME_BYTES = 192
NO_ARGUMENT = 7
CREDENTIALS = ("uid", "euid", "suid", "fsuid", "gid", "egid", "sgid", "fsgid")
IDENTITY = ("pid", "ppid", "auid", "sessionid", "pers", *CREDENTIALS)


class Shape(ctypes.Structure):
    _fields_ = (
        ("samples", c_uint16),
        ("more_sorts", c_uint16),
        ("flags", c_uint8),
        ("descriptors", c_uint8 * 2),
        ("names", c_uint8 * 2),
        ("starts_a_program", c_uint8),
    )


class Location(ctypes.Structure):
    _fields_ = (
        ("device", c_uint32),
        ("used", c_uint16),
        ("is_whole", c_uint16),
        ("parts", c_uint8 * 384),
    )


class RawCall(ctypes.Structure):
    _fields_ = (
        ("arguments", c_uint64 * 8),
        ("result", c_int64),
        *((name, c_uint32) for name in (*IDENTITY, "file_mode", "command_bytes", "has_context")),
        ("comm", c_char * 16),
        ("names", c_uint8 * (2 * NAME_BYTES)),
        ("exe", Location),
        ("starts", Location * 2),
    )


class Ignored(ctypes.Structure):
    _fields_ = (("own_pid", c_uint32), ("auditd_pid", c_uint32))


class Counts(ctypes.Structure):
    _fields_ = (("of", c_uint64 * SORTS),)


class Effort(ctypes.Structure):
    _fields_ = (("runs", c_uint64), ("sampling_ns", c_uint64))
