from __future__ import annotations

import argparse

from auditlens.cli.common import add_backend, add_json, add_probe, emit
from auditlens.cli.watch import add_window, check_command, observe
from auditlens.host import checks, netlink
from auditlens.probes.backends import choose_backend
from auditlens.probes.entries import ListReader
from auditlens.probes.latency import open_probe
from auditlens.report.latency import latency_lines

EXAMPLE = "sudo auditlens latency --duration 5\nsudo auditlens latency -- make -j8"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser)
    add_probe(parser)
    add_json(parser)
    add_window(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    check_command(args.command)
    checks.require((*checks.ACCESS, *checks.AUDIT, *checks.TRACING))
    with ListReader(choose_backend(args.backend, args.btf)) as reader:
        with open_probe(args.probe, netlink.read_rules(), reader) as probe:
            latency = probe.measure(lambda: observe(args), family_only=bool(args.command))
        if not latency["samples"]:
            checks.insist(checks.context_finding(reader.context_address))
    emit(args, latency, latency_lines(latency))
    return 0
