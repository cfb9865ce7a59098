from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.inputs import read_input
from auditlens.cli.common import (
    add_command,
    add_geometry,
    add_json,
    bounded,
    count,
    emit,
    given_geometry,
    say,
    seconds,
    warn,
)
from auditlens.lab.audit import DEFAULT_RULES, load_rules, start_auditd
from auditlens.lab.guest import DEFAULT_TIMEOUT, Guest
from auditlens.lab.image import USERLANDS
from auditlens.lab.kernels import KERNELS
from auditlens.lab.machine import BOARDS, Machine

RUN_EXAMPLE = "auditlens lab run --kernel 6.12 --boots 10 --rules audit.rules -o boots/"
EXEC_EXAMPLE = "auditlens lab exec --kernel 6.1 --rules default -- auditlens doctor"
EXAMPLE = f"{RUN_EXAMPLE}\n{EXEC_EXAMPLE}"


def add_kernel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kernel",
        default=Machine.kernel,
        metavar="K",
        help=f"{', '.join(KERNELS)}, or a kernel image file (default: %(default)s)",
    )


def _add_machine(parser: argparse.ArgumentParser) -> None:
    add_kernel(parser)
    add = parser.add_argument
    add(
        "--userland",
        choices=USERLANDS,
        default=Machine.userland,
        help="bookworm has auditctl 3.0, trixie 4.0 (default: %(default)s)",
    )
    add("--arch", choices=tuple(BOARDS), default=Machine.arch, help="default: %(default)s")
    add("--cpus", type=bounded(int, 1, 64), default=1, metavar="N", help="CPUs in the guest")
    add("--append", default="", metavar="ARGS", help="kernel arguments, such as audit=0 or nopti")
    add("--kvm", action="store_true", help="run on the real CPU rather than emulate one")
    add("--icount", action="store_true", help="instruction clock: 1 guest ns is 1 instruction")
    add_timeout(parser)


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=DEFAULT_TIMEOUT,
        metavar="S",
        help="kill a guest whose boot or command takes longer (default: %(default)g)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="ACTION", required=True)

    run = add_command(
        commands,
        "run",
        "collect a record of each boot's layout; run it again to resume",
        RUN_EXAMPLE,
    )
    _add_machine(run)
    run.add_argument(
        "--boots",
        type=bounded(int, 1, 100_000),
        default=5,
        metavar="N",
        help="boots to record (default: %(default)s)",
    )
    run.add_argument(
        "--rules",
        default="default",
        metavar="FILE",
        help="default: 37 exit rules, 5 of them covering getpid",
    )
    run.add_argument(
        "-o", "--output", required=True, type=Path, metavar="DIR", help="where the records go"
    )
    run.add_argument("--label", help="stored in each record (default: the --append arguments)")
    run.add_argument(
        "--churn",
        nargs="?",
        const=1,
        type=bounded(int, 0, 1e9),
        metavar="SEED",
        help="fragment the slab before the rules load, as on a busy host",
    )
    run.add_argument(
        "--draws",
        type=bounded(int, 1, 500),
        default=1,
        metavar="N",
        help="layouts to record in each boot, by loading the rules again (default: %(default)s)",
    )
    run.add_argument(
        "--place", action="store_true", help="after each layout, run `rules load` and record again"
    )
    run.add_argument(
        "--cache-model",
        action="store_true",
        help="count the loop's loads and misses in a modelled L1d; implies --icount",
    )
    add_geometry(run, f"the model has {Geometry()}")
    run.add_argument("--jobs", type=count, default=1, metavar="N", help="guests to run at once")
    add_json(run)
    run.set_defaults(run=run_boots)

    execute = add_command(
        commands, "exec", "run a command in a guest, and exit with its status", EXEC_EXAMPLE
    )
    _add_machine(execute)
    execute.add_argument(
        "--rules", metavar="FILE", help="start auditd and load these rules, or `default`"
    )
    execute.add_argument(
        "--copy",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a file or folder to put in the guest's working folder",
    )
    execute.add_argument(
        "--package",
        action="append",
        default=[],
        metavar="NAME",
        help="a Debian package to unpack into the guest",
    )
    execute.add_argument(
        "--headers", action="store_true", help="add the kernel's headers, which BCC needs"
    )
    execute.add_argument(
        "command", nargs="+", metavar="-- COMMAND", help="a single word is read by the shell"
    )
    execute.set_defaults(run=run_command)


def _machine(args: argparse.Namespace) -> Machine:
    copies = getattr(args, "copy", [])
    if missing := [path for path in copies if not path.exists()]:
        raise AuditlensError(f"{missing[0]} does not exist")
    modelled, geometry = getattr(args, "cache_model", False), given_geometry(args)
    if geometry and not modelled:
        raise AuditlensError("--sets, --ways and --line shape the cache model", "add --cache-model")
    return Machine(
        kernel=args.kernel,
        userland=args.userland,
        arch=args.arch,
        cpus=args.cpus,
        kvm=args.kvm,
        # By the wall clock, a slow emulator would take a timer interrupt every hundred calls.
        icount=args.icount or modelled,
        append=args.append,
        packages=tuple(getattr(args, "package", [])),
        files={path.resolve().name: path for path in copies},
        headers=getattr(args, "headers", False),
        cache_model=Geometry(**geometry) if modelled else None,
    )


def _rules(name: str) -> str:
    return read_input(DEFAULT_RULES if name == "default" else name)


def _warn_of_rejects(rule_errors: list[str]) -> None:
    if rule_errors:
        warn(f"the guest's auditctl rejected {len(rule_errors)} lines, first {rule_errors[0]}")


def run_boots(args: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from auditlens.lab.campaign import Campaign

    label = args.label or args.append or None
    campaign = Campaign(
        _machine(args),
        _rules(args.rules),
        args.output,
        label,
        args.timeout,
        args.churn,
        args.draws,
        args.place,
    )
    pending = campaign.pending(args.boots)
    done = args.boots - len(pending)
    if done:
        say(f"{done} of {args.boots} boots are recorded already")
    if pending:
        campaign.machine.images()
    console = Console(stderr=True)
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bar:
        task = bar.add_task("Booting", total=args.boots, completed=done)
        for index, (record, *_) in enumerate(campaign.run(pending, args.jobs), 1):
            bar.advance(task)
            if index == 1:
                _warn_of_rejects(record["lab"]["rule_errors"])
                if reason := record["not_measured"].get("entries"):
                    warn(f"the records have no entries: {reason}")
            if not console.is_terminal:
                say(f"recorded {done + index} of {args.boots} boots")
    paths = [str(path) for boot in range(1, args.boots + 1) for path in campaign.paths(boot)]
    emit(args, {"records": paths, "resumed": done}, [f"{len(paths)} records are in {args.output}"])
    return 0


def _relay(name: str, data: bytes) -> None:
    stream = sys.stdout if name == "stdout" else sys.stderr
    stream.buffer.write(data)
    stream.flush()


def run_command(args: argparse.Namespace) -> int:
    rules = args.rules and _rules(args.rules)
    with Guest(_machine(args), args.timeout) as guest:
        if rules:
            start_auditd(guest)
            _warn_of_rejects(load_rules(guest, rules))
        command = args.command[0] if len(args.command) == 1 else shlex.join(args.command)
        status = guest.stream(command, _relay)
    return status if status >= 0 else 128 - status
