from __future__ import annotations

import argparse

from auditlens.cli.common import add_backend, add_json, add_probe, add_wish, warn
from auditlens.cli.window import Window, add_window
from auditlens.report.latency import latency_lines
from auditlens.timing import TimingOptions, timed_walks

EXAMPLE = "sudo auditlens latency --duration 5\nsudo auditlens latency -- make -j8"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser)
    add_probe(parser)
    add_wish(parser, works_without=False)
    add_json(parser)
    add_window(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    options = TimingOptions(args.probe, args.backend, args.btf, args.wish, bool(args.command))
    window = Window(args.command)
    with window, timed_walks(options, lambda: window.observe(args.duration), warn) as latency:
        window.deliver(args, latency, latency_lines(latency))
    return 0
