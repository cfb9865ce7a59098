"""Write the pages that come from the code: write_docs.py [DIR]"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from auditlens import oneliners
from auditlens.cli import build_parser

COMMANDS_INTRO = """# Commands

<!-- `make docs` writes this page from the command line's definition. -->

With no command, `sudo auditlens` runs `top --duration 10`. Results go to stdout; progress, warnings
and errors go to stderr. The exit status is 0 when done, 1 when a check found something, and 2 when
the command could not run.
"""
ONELINERS_INTRO = """# bpftrace one-liners

<!-- `make docs` writes this page from bpf/bpftrace/. -->

These need only root and bpftrace 0.17 to 0.23. Paste a line, wait, and press Ctrl-C. Each line is
a script from [`bpf/bpftrace/`](../bpf/bpftrace), and runs as it is on the x86-64 kernels in the
[support table](support.md). `auditlens oneliners NAME` prints it fitted to the host's symbols,
cache and bpftrace, and `--run` runs it.

**A pasted line checks nothing, and can panic a hardened host.** Loading and unloading BPF writes
audit records that cannot wait for the backlog, and under `-f 2` one lost record halts the kernel.
If `auditctl -s` shows `failure 2`, use `auditlens top`, which then loads no BPF. `--run` passes
[the gate](safety.md) first.

A probe on every syscall costs more than the walk that it measures, so keep such runs short.
Overheads and sample output are from an emulated Linux 6.12 with the lab's 37 rules, on the
instruction clock, where 1 ns is 1 instruction. `make bench ONLY=oneliners` checks the overheads.
"""


def _spelling(action: argparse.Action) -> str:
    choices = "|".join(map(str, action.choices or ()))
    value = str(action.metavar or choices or action.dest.upper())
    if not action.option_strings:
        return value
    value = f"[{value}]" if action.nargs == "?" else value
    flags = ", ".join(action.option_strings)
    return flags if action.nargs == 0 else f"{flags} {value}"


def _table(actions: Sequence[argparse.Action]) -> list[str]:
    cells = ((f"`{_spelling(a)}`", (a.help or "") % vars(a)) for a in actions if a.dest != "help")
    rows = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in cells]
    return ["| Argument | Meaning |", "|---|---|", *rows, ""] if rows else []


def _sections(parser: argparse.ArgumentParser, shown: dict[str | None, str]) -> Iterator[str]:
    """A titled group of options is shown once; `shown` says under which command."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from _sections(child, shown)
            return
    name, (positional, optional, *titled) = parser.prog.partition(" ")[2], parser._action_groups
    example = [line.strip() for line in (parser.epilog or "").splitlines()[1:]]
    lines = [f"## {name}", "", parser.description or "", "", "```sh", *example, "```", ""]
    lines += _table([*positional._group_actions, *optional._group_actions])
    for group in titled:
        if (first := shown.setdefault(group.title, name)) == name:
            lines += [f"Options for {group.title}:", "", *_table(group._group_actions)]
        else:
            lines += [f"It also takes the options of `{first}` for {group.title}.", ""]
    yield "\n".join(lines)


def _script_section(script: oneliners.Script) -> str:
    prose, _, sample = "\n".join(script.header).partition("\nSample output:\n")
    prose = re.sub(r"Warning: .*?\n\n", "", prose, flags=re.DOTALL)  # the page has it once
    notes = (line for line in prose.splitlines() if not line.startswith("Usage:"))
    line = oneliners.shell_line(script.portable, sudo=True)
    output = (text[2:] for text in sample.splitlines())
    return "\n".join(
        [f"## {script.name}", "", *notes, "", "```sh", line, "```", "", "```", *output, "```", ""]
    )


def write(folder: Path) -> None:
    (folder / "commands.md").write_text("\n".join([COMMANDS_INTRO, *_sections(build_parser(), {})]))
    sections = map(_script_section, oneliners.scripts().values())
    (folder / "oneliners.md").write_text("\n".join([ONELINERS_INTRO, *sections]))


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs")
