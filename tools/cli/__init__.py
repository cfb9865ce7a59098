"""The command line. Each command is a module here, imported only when it runs."""

from __future__ import annotations

import argparse
import errno
import importlib
import os
import signal
import sys
from collections.abc import Collection, Sequence
from functools import partial

from auditlens import __version__
from auditlens.analysis.errors import AuditlensError
from auditlens.cli.common import HELP_WIDTH, add_command, say
from auditlens.host.limits import MORE_DESCRIPTORS

COMMANDS = {
    "top": "what audit costs right now, and which rule and process cause it",
    "doctor": "what can be measured here, and how to fix what cannot",
    "record": "save this boot's rule layout, walk latency and syscall cost",
    "latency": "time the walk of the exit list, per syscall",
    "skew": "cache-set histogram and spread of a record or of bare addresses",
    "report": "per-boot skew report over records",
    "bench": "syscall microbenchmarks under perf stat",
    "perf-stat": "saved perf stat output, per call",
    "correlate": "does cost follow layout across boots?",
    "compare": "two groups of boots, such as two kernels",
    "replay": "time a recorded layout on this CPU against an even one",
    "rules": "rule files: lint, cost, optimize and verify",
    "oneliners": "one-liners for bpftrace, fitted to this kernel",
    "lab": "boot real kernels under QEMU",
    "export": "Prometheus metrics, or records as CSV or Parquet",
    "service": "print or install the systemd units that record every boot",
    "completion": "print a shell's completion script",
    "manual": "print the man page",
}


def build_parser(wanted: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    """The parser, with the arguments of the commands in `wanted`."""
    parser = argparse.ArgumentParser(
        prog="auditlens",
        description="Find out what Linux audit costs a host, why, and what to change.",
        epilog="With no command, `sudo auditlens` runs a ten-second diagnosis.",
        formatter_class=partial(argparse.HelpFormatter, width=HELP_WIDTH),
    )
    parser.add_argument("--version", action="version", version=f"auditlens {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        if name in wanted:
            module = importlib.import_module(f"auditlens.cli.{name.replace('-', '_')}")
            module.add_arguments(add_command(commands, name, summary, module.EXAMPLE))
        elif not set(wanted) & set(COMMANDS):  # each parser searches the disk for translations
            commands.add_parser(name, help=summary)
    return parser


def _fail(error: AuditlensError) -> int:
    say(f"auditlens: {error}")
    for line in error.details:
        say(f"  | {line}")
    if error.fix:
        say(f"  fix: {error.fix}")
    return 2


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a check found something, 2 could not run."""
    words = list(sys.argv[1:] if argv is None else argv) or ["top", "--duration", "10"]
    try:
        args = build_parser(words[:1]).parse_args(words)
        status: int = args.run(args)
        sys.stdout.flush()
        return status
    except AuditlensError as error:
        return _fail(error)
    except ModuleNotFoundError as error:
        return _fail(
            AuditlensError(
                f"this command needs {error.name}", "install auditlens with its dependencies"
            )
        )
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno == errno.EMFILE:
            return _fail(AuditlensError("this ran out of file descriptors", MORE_DESCRIPTORS))
        return _fail(AuditlensError(str(error)))
    except KeyboardInterrupt:
        say("auditlens: interrupted")
        return 128 + signal.SIGINT
