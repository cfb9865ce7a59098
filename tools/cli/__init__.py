"""The command line. Each command is a module here, imported only when it runs."""

from __future__ import annotations

import argparse
import errno
import importlib
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from functools import partial

from auditlens import __version__
from auditlens.analysis.errors import AuditlensError
from auditlens.bundled import how_to_get_libraries
from auditlens.cli.common import HELP_WIDTH, add_command, say
from auditlens.host.limits import MORE_DESCRIPTORS

# By job, the everyday ones first. Each command has a summary, and a module of its own name.
JOBS = {
    "find out what is slow": {
        "top": "what audit costs right now, and which rule and process cause it",
        "watch": "stay on, and write a record of each stall, flood and rule change",
        "log": "who fills audit.log, since when, and the line that would stop it",
        "doctor": "what can be measured here, and how to fix what cannot",
    },
    "fix the rules": {
        "rules": "rule files: lint, cost, impact, optimize, verify and load",
    },
    "judge a boot's cache layout": {
        "record": "save this boot's rule layout, walk latency and syscall cost",
        "report": "the incidents in records, and each boot's skew",
        "skew": "cache-set histogram and spread of a record or of bare addresses",
        "replay": "time a recorded layout on this CPU against an even one",
    },
    "measure more closely": {
        "latency": "time the walk of the exit list, per syscall",
        "bench": "syscall microbenchmarks under perf stat",
        "perf-stat": "saved perf stat output, per call",
        "oneliners": "one-liners for bpftrace, fitted to this kernel",
    },
    "study many boots": {
        "correlate": "does cost follow layout across boots?",
        "compare": "two groups of boots, such as two kernels",
        "lab": "boot real kernels under QEMU",
    },
    "run it on a fleet": {
        "export": "Prometheus metrics, or records as CSV or Parquet",
        "service": "print or install the systemd units that record every boot",
    },
    "set up a shell": {
        "completion": "print a shell's completion script",
        "manual": "print the man page",
    },
}
COMMANDS = {name: summary for commands in JOBS.values() for name, summary in commands.items()}
_DESCRIPTION = "Find out what Linux audit costs a host, why, and what to change."


def _main_parser(description: str, usage: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="auditlens",
        usage=usage,
        description=description,
        epilog="With no command, `sudo auditlens` runs a ten-second diagnosis.",
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=HELP_WIDTH),
    )
    parser.add_argument("--version", action="version", version=f"auditlens {__version__}")
    return parser


def build_parser(wanted: Iterable[str] = COMMANDS) -> argparse.ArgumentParser:
    """A parser for these commands alone, since each one imports its module."""
    parser = _main_parser(_DESCRIPTION)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in wanted:
        module = importlib.import_module(f"auditlens.cli.{name.replace('-', '_')}")
        module.add_arguments(add_command(commands, name, COMMANDS[name], module.EXAMPLE))
    return parser


def _overview_parser() -> argparse.ArgumentParser:
    """For --help, --version and an unknown command. argparse cannot group commands itself."""
    lines = [_DESCRIPTION]
    for job, commands in JOBS.items():
        lines += ["", f"{job}:", *(f"  {name:12}{summary}" for name, summary in commands.items())]
    parser = _main_parser("\n".join(lines), "%(prog)s [-h] [--version] COMMAND ...")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    return parser


def _parse(words: Sequence[str]) -> argparse.Namespace:
    if words[0] not in COMMANDS:
        overview = _overview_parser()
        overview.parse_known_args(words)
        overview.error(f"the command must come first, before {words[0]}")
    return build_parser(words[:1]).parse_args(words)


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
        args = _parse(words)
        status: int = args.run(args)
        sys.stdout.flush()
        return status
    except AuditlensError as error:
        return _fail(error)
    except ModuleNotFoundError as error:
        return _fail(AuditlensError(f"this command needs {error.name}", how_to_get_libraries()))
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
