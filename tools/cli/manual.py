from __future__ import annotations

import argparse
import importlib

from auditlens import __version__
from auditlens.cli import build_parser

EXAMPLE = "auditlens manual | man -l -"
_ENDING = """.SH EXIT STATUS
0 when done, 1 when a check found something, 2 when the command could not run.
.SH FILES
Records go to /var/lib/auditlens.
.SH SEE ALSO
auditctl(8), audit.rules(7), perf\\-stat(1), bpftrace(8)"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    details = {
        "project_name": "auditlens",
        "version": __version__,
        "manual_title": "User Commands",
        "description": "find out what Linux audit costs a host, why, and what to change",
    }
    page = importlib.import_module("argparse_manpage.manpage").Manpage(
        build_parser(), _data=details
    )
    print(str(page).rstrip(), _ENDING, sep="\n")
    return 0
