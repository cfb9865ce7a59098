from __future__ import annotations

import argparse
from contextlib import ExitStack

from auditlens.cli.common import add_backend, add_json, add_probe, add_wish, warn
from auditlens.cli.window import Window, add_window
from auditlens.gate import Gate, work
from auditlens.gate.checks import require_rules_to_measure
from auditlens.host import checks, probing
from auditlens.probes.backends import choose_backend
from auditlens.probes.entries import ListReader
from auditlens.probes.latency import open_probe
from auditlens.report.latency import latency_lines

EXAMPLE = "sudo auditlens latency --duration 5\nsudo auditlens latency -- make -j8"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser)
    add_probe(parser)
    add_wish(parser, works_without=False)
    add_json(parser)
    add_window(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    with Window(args.command) as window:
        checks.require(checks.ACCESS)
        gate = Gate(args.wish)
        require_rules_to_measure(gate)
        if warning := gate.require_bpf(work.bpf()):
            warn(warning)
        with ExitStack() as stack:
            stack.enter_context(probing.announced())
            reader = stack.enter_context(ListReader(choose_backend(args.backend, args.btf)))
            probe = stack.enter_context(open_probe(args.probe, gate.rules, reader))
            stack.enter_context(gate.unloading_afterwards())
            latency = probe.measure(
                lambda: window.observe(args.duration), family_only=bool(args.command)
            )
            if not latency["samples"]:
                checks.insist(checks.check_context(reader.context_address))
            window.deliver(args, latency, latency_lines(latency))
    return 0
