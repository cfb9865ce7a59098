"""Arguments and output that several commands share."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar, get_args

from auditlens.analysis.gate.decision import Wish
from auditlens.analysis.terms import BackendChoice, ProbeChoice
from auditlens.report.text import printable

Number = TypeVar("Number", int, float)
# argparse would otherwise import shutil to find the terminal's width, even if it shows no help.
# With its compression libraries, that is 400 audit records where a rule logs every call.
HELP_WIDTH = 78
SYSTEM_RULES = "/etc/audit/rules.d"


def add_command(commands: Any, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    sentence = summary[0].upper() + summary[1:]
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=sentence if sentence.endswith("?") else f"{sentence}.",
        epilog="example:\n" + "\n".join(f"  {line}" for line in example.splitlines()),
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=HELP_WIDTH),
    )
    return parser


def bounded(kind: Callable[[str], Number], low: float, high: float) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low:g} to {high:g}")
        return value

    return number


count = bounded(int, 1, 1e15)
seconds = bounded(float, 0.01, 3600)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_probe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--probe",
        choices=get_args(ProbeChoice),
        default="auto",
        help="probe type (default: fentry where it attaches)",
    )


def add_rule_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rules",
        default=SYSTEM_RULES,
        metavar="FILE",
        help="where to look for each rule's file and line (default: %(default)s)",
    )


def add_btf(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--btf", metavar="FILE", help="this kernel's BTF or vmlinux, where it has none built in"
    )


def add_wish(parser: argparse.ArgumentParser, works_without: bool = True) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    parser.set_defaults(wish=Wish.AUTO)
    add(
        "--allow-bpf",
        dest="wish",
        action="store_const",
        const=Wish.ALLOW_BPF,
        help="load BPF even where that can lose audit records, which under -f 2 panics the host",
    )
    if works_without:
        add(
            "--no-bpf",
            dest="wish",
            action="store_const",
            const=Wish.NO_BPF,
            help="load no BPF, and measure what can be measured without it",
        )


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        choices=get_args(BackendChoice),
        default="auto",
        help="who loads the probes (default: libbpf, or BCC where the kernel has no BTF)",
    )
    add_btf(parser)


def add_layout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE|-", help="a record, or hexadecimal addresses in walk order"
    )
    parser.add_argument(
        "--boot",
        type=count,
        metavar="N",
        help="in a file with one boot's addresses per line, take the Nth",
    )


def add_geometry(parser: argparse.ArgumentParser, default: str) -> None:
    for name, meaning in (("sets", "sets"), ("ways", "ways"), ("line", "bytes per line")):
        parser.add_argument(
            f"--{name}", type=count, metavar="N", help=f"L1d {meaning} (default: {default})"
        )


def given_geometry(args: argparse.Namespace) -> dict[str, int]:
    """Those parts of it that the user gave."""
    return {name: n for name in ("sets", "ways", "line") if (n := getattr(args, name, None))}


def say(line: str) -> None:
    """Progress, warnings and errors."""
    print(printable(line), file=sys.stderr)


def warn(message: str) -> None:
    say(f"warning: {message}")


def show(lines: Iterable[str]) -> None:
    text = "".join(f"{printable(line)}\n" for line in lines)
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "replace").decode(encoding))


def show_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def emit(args: argparse.Namespace, result: object, lines: Iterable[str]) -> None:
    if args.json:
        show_json(result)
    else:
        show(lines)


def write_exclusions(text: str | None, name: str, inputs: Iterable[str]) -> None:
    """`top` seldom needs these modules, and a rule may log each import."""
    from pathlib import Path

    from auditlens.files import write_atomically

    if not text:
        warn(f"there is no exclusion to suggest, so {name} was not written")
        return
    write_atomically(Path(name), text.encode(), inputs=inputs)
    say(f"wrote {name}; nothing was loaded")
