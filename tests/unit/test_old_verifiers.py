"""Linux 4.18 is not in the lab, but its verifier's rules can be checked in the compiled code."""

import struct
from graphlib import TopologicalSorter

import pytest
from elftools.elf.elffile import ELFFile

from support import ROOT

JUMP, JUMP32, ALWAYS, CALL, EXIT = 0x05, 0x06, 0x05, 0x85, 0x95


def successors(code):
    for at, (opcode, registers, offset, _) in enumerate(code):
        assert opcode & 7 != JUMP32 and (opcode, registers) != (CALL, 0x10)
        jumps = opcode & 7 == JUMP and opcode not in (CALL, EXIT)
        following = [] if opcode in (ALWAYS, EXIT) else [at + 1]
        yield at, [*following, at + 1 + offset] if jumps else following


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("name", ["calls", "entries", "heads", "latency", "top"])
def test_programs_are_short_with_no_loop_or_global_data(name, arch):
    with open(ROOT / f"bpf/objects/{arch}/{name}.bpf.o", "rb") as stream:
        sections = {s.name: s.data() for s in ELFFile(stream).iter_sections() if s["sh_flags"] & 2}
    assert not any(title.startswith((".data", ".rodata", ".bss")) for title in sections)
    programs = [data for title, data in sections.items() if "/" in title or title == "perf_event"]
    assert programs
    for data in programs:
        code = list(struct.iter_unpack("<BBhi", data))
        assert len(code) <= 4096
        TopologicalSorter(dict(successors(code))).prepare()  # raises on a cycle
