from __future__ import annotations

import argparse

from auditlens.cli.common import add_backend, add_json, add_wish, emit
from auditlens.doctor import examine
from auditlens.report.doctor import readiness_lines

EXAMPLE = "sudo auditlens doctor"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser)
    add_wish(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    readiness = examine(args.backend, args.btf, args.wish)
    emit(args, readiness, readiness_lines(readiness))
    return 0 if readiness["ready"] else 1
