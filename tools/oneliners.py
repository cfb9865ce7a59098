"""The bpftrace scripts, and the same programs as single lines fitted to a host."""

from __future__ import annotations

import platform
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import auditlens.bpf
from auditlens.analysis.errors import AuditlensError
from auditlens.bundled import files_in, on_disk
from auditlens.host import facts, symbols

_BLOCK = re.compile(r"\s*(.+?)(\n[/{].*?\n\})", re.DOTALL)  # its probes, and the rest
_TWO_ARGUMENT_DELETE = (0, 22)


@dataclass(frozen=True)
class Script:
    name: str
    text: str

    @property
    def header(self) -> list[str]:
        return [line[3:] for line in self.text.partition("\n\n")[0].splitlines()[1:]]

    @property
    def question(self) -> str:
        return self.header[0]

    @property
    def blocks(self) -> list[tuple[list[str], str]]:
        code = re.sub(r"(#!|//).*", "", self.text)
        return [(probes.split(",\n"), rest) for probes, rest in _BLOCK.findall(code)]

    @property
    def probe_count(self) -> int:
        return sum(len(probes) for probes, _ in self.blocks)

    @property
    def portable(self) -> str:
        """The program on one line, as it is."""
        return _on_one_line(self.blocks)


def scripts() -> dict[str, Script]:
    files = files_in(Path(auditlens.bpf.__path__[0], "bpftrace"))
    paths = [path for path in files if path.suffix == ".bt"]
    return {path.stem: Script(path.stem, on_disk(path).read_text()) for path in paths}


def _on_one_line(blocks: list[tuple[list[str], str]]) -> str:
    return " ".join(" ".join(", ".join(probes) + rest for probes, rest in blocks).split())


def bpftrace_version() -> tuple[int, ...] | None:
    if not shutil.which("bpftrace"):
        return None
    printed = subprocess.run(["bpftrace", "--version"], capture_output=True).stdout
    return tuple(int(number) for number in re.findall(rb"\d+", printed)[:2])


def _resolved(probe: str) -> list[str]:
    """A wildcard stands for a function and its compiler clones."""
    if not probe.endswith("*"):
        return [probe]
    kind, _, function = probe[:-1].partition(":")
    return [f"{kind}:{name}" for name in symbols.variants(function)]


def fitted(script: Script, version: tuple[int, ...] | None, seconds: int | None = None) -> str:
    """The program on one line, for this kernel's symbols, this CPU and that bpftrace."""
    blocks = [
        ([p for probe in each for p in _resolved(probe)], rest) for each, rest in script.blocks
    ]
    blocks = [block for block in blocks if block[0]]
    if all(probes == ["END"] for probes, _ in blocks):
        raise AuditlensError(
            f"the compiler inlined the functions that `{script.name}` probes",
            "`processes` and `share` work on any kernel",
        )
    if seconds:
        blocks.append(([f"interval:s:{seconds}"], " { exit(); }"))
    program = _on_one_line(blocks)
    for name in re.findall(r'kaddr\("(\w+)"\)', program):
        if name not in symbols.audit_symbols():
            raise AuditlensError(
                f"{name} is not in /proc/kallsyms", "`auditlens record` and `top` do without it"
            )
    if version and version >= _TWO_ARGUMENT_DELETE:
        program = re.sub(r"delete\((@\w+)\[(\w+)\]\)", r"delete(\1, \2)", program)
    if cache := facts.l1d_geometry():
        program = program.replace("/ 64) % 64", f"/ {cache.line}) % {cache.sets}")
    return program.replace('reg("ip")', 'reg("pc")') if platform.machine() == "aarch64" else program


def command(program: str) -> list[str]:
    return ["bpftrace", "-e", program]


def shell_line(program: str, sudo: bool) -> str:
    line = shlex.join(command(program))
    return f"sudo {line}" if sudo else line
