"""The way that uses BPF, and sees each call's result, caller and files."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping
from contextlib import AbstractContextManager
from ctypes import c_uint32

from auditlens.analysis import syscalls
from auditlens.analysis.impact import shapes
from auditlens.analysis.impact.sample import Sort, Variant
from auditlens.analysis.rules.calls import LAUNCHES, Call
from auditlens.impact.decoding import Decoder
from auditlens.impact.maps import (
    NO_ARGUMENT,
    NUMBERS,
    SORTS,
    Counts,
    Effort,
    Ignored,
    RawCall,
    Shape,
)
from auditlens.impact.tap import cost_of_a_run
from auditlens.probes.libbpf import BpfObject

MANY_SAMPLES, FEW_SAMPLES = (
    400,
    24,
)  # of each sort; the first for calls that rules are likely to want
_MORE_VARIANTS: tuple[Variant, ...] = ("writes", "denied", "fails")  # as in calls.bpf.c


def _or_none(argument: int | None) -> int:
    return NO_ARGUMENT if argument is None else argument


class BpfTap:
    def __init__(self, bpf: BpfObject, decoder: Decoder, auditd_pid: int, wanted: int) -> None:
        """`wanted` is the set of calls that the proposal names, which get more samples."""
        self._bpf, self._decoder, self._machine = bpf, decoder, platform.machine()
        self._counts, self._effort = bpf.map("counts"), bpf.map("effort")
        self._counted = [0] * SORTS
        self._variants: dict[int, tuple[Call, Variant]] = {}
        self.calls_without_context = 0
        self.run_s = cost_of_a_run(self.attached)  # with no shapes yet, it keeps no sample
        self._counts.set(0, Counts())
        bpf.map("ignored").set(0, Ignored(os.getpid(), auditd_pid))
        for index in range(2 * NUMBERS):
            call = Call(index % NUMBERS, compat=index >= NUMBERS)
            if call.number in syscalls.names(call.abi(self._machine)):
                bpf.map("shapes").set(index, self._shape(index, call, bool(call.bit & wanted)))

    def _shape(self, index: int, call: Call, is_wanted: bool) -> Shape:
        name = call.name(self._machine)
        files = shapes.file_arguments(name)
        shape = Shape(samples=MANY_SAMPLES if files or is_wanted else FEW_SAMPLES)
        shape.starts_a_program = name in LAUNCHES
        for n, (descriptor, path) in enumerate([*files, (None, None), (None, None)][:2]):
            shape.descriptors[n], shape.names[n] = _or_none(descriptor), _or_none(path)
        if name in shapes.OPEN_FLAGS:
            shape.flags = shapes.OPEN_FLAGS[name]
            shape.more_sorts = 2 * NUMBERS + len(self._variants)
            self._variants[index] = call, "reads"
            for sort, variant in enumerate(_MORE_VARIANTS, shape.more_sorts):
                self._variants[sort] = call, variant
        return shape

    def attached(self) -> AbstractContextManager[None]:
        return self._bpf.attached("sample_call")

    def runs(self) -> list[int]:
        by_cpu = self._effort.per_cpu(0, Effort)
        return [effort.runs + round(effort.sampling_ns / 1e9 / self.run_s) for effort in by_cpu]

    def new_counts(self) -> Mapping[int, int]:
        before, self._counted = self._counted, self._counts.get(0, Counts()).of[:]
        return {
            n: now - then for n, (then, now) in enumerate(zip(before, self._counted)) if now != then
        }

    def sorts(self) -> Mapping[int, Sort]:
        sorts = {}
        for index in (index for index, count in enumerate(self._counted) if count):
            call, variant = self._variants.get(
                index, (Call(index % NUMBERS, index >= NUMBERS), "any")
            )
            sorts[index] = Sort(
                number=call.number, compat=call.compat, variant=variant, one_in=1, calls=[]
            )
        samples = self._bpf.map("samples")
        for key in samples.all_keys(c_uint32):
            if sort := sorts.get(key.value >> 16):
                raw, name = (
                    samples.get(key, RawCall()),
                    Call(sort["number"], sort["compat"]).name(self._machine),
                )
                sort["calls"].append(self._decoder.decode(name, raw))
                self.calls_without_context += not raw.has_context
        return sorts
