from __future__ import annotations

import argparse
import os

from auditlens import oneliners
from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import add_json, add_wish, bounded, emit, warn
from auditlens.gate import programs
from auditlens.gate.checks import pass_gate_for_bpf
from auditlens.report.text import table

EXAMPLE = (
    "auditlens oneliners\nauditlens oneliners latency\n"
    "sudo auditlens oneliners entries --run | auditlens skew -"
)
PASTED = "a pasted line checks nothing, and can panic a host that runs -f 2; --run checks first"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    names = list(oneliners.scripts())
    add("name", nargs="?", choices=names, metavar="NAME", help=f"one of: {', '.join(names)}")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--run", dest="execute", action="store_true", help="run it with bpftrace")
    form.add_argument("--script", action="store_true", help="print the whole, portable script")
    add(
        "--duration",
        type=bounded(int, 1, 86_400),
        metavar="S",
        help="end after this many seconds (default: at Ctrl-C)",
    )
    add_wish(parser, works_without=False)
    add_json(parser)
    parser.set_defaults(run=run)


def _list(args: argparse.Namespace) -> None:
    rows = [(script.name, script.question) for script in oneliners.scripts().values()]
    result = {"oneliners": [{"name": name, "question": question} for name, question in rows]}
    emit(args, result, table(["name", "question"], rows))


def run(args: argparse.Namespace) -> int:
    if not args.name:
        if args.execute or args.script:
            raise AuditlensError("no script is named", "`auditlens oneliners` lists them")
        _list(args)
        return 0
    script = oneliners.scripts()[args.name]
    if args.script:
        print(script.text, end="")
        return 0
    if args.execute:
        pass_gate_for_bpf(args.wish, programs.bpftrace(script.probe_count), warn)
    version = oneliners.bpftrace_version()
    program = oneliners.fitted(script, version, args.duration)
    if args.execute:
        if not version:
            raise AuditlensError("bpftrace is not installed", "install the bpftrace package")
        os.execvp("bpftrace", oneliners.command(program))
    if not version:
        warn("bpftrace is not installed here; the line suits 0.17 to 0.23")
    warn(PASTED)
    line = oneliners.shell_line(program, sudo=os.geteuid() != 0)
    emit(args, {"name": script.name, "command": line, "program": program}, [line])
    return 0
