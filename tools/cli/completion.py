from __future__ import annotations

import argparse

from auditlens.cli import build_parser

EXAMPLE = "auditlens completion bash >~/.local/share/bash-completion/completions/auditlens"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"), help="the shell to write it for")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import shtab

    print(shtab.complete(build_parser(), args.shell))
    return 0
