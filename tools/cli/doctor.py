from __future__ import annotations

import argparse
from dataclasses import asdict

from auditlens.cli.common import add_backend, add_json, add_wish, emit
from auditlens.doctor import examine

EXAMPLE = "sudo auditlens doctor"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backend(parser)
    add_wish(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    findings = examine(args.backend, args.btf, args.wish)
    ready = all(finding.status != "fail" for finding in findings.values())
    lines = ["This host can be recorded." if ready else "This host cannot be recorded yet.", ""]
    for name, finding in findings.items():
        lines.append(f"{finding.status:8}{name:12}{finding.detail}")
        if finding.fix:
            lines.append(f"{'':20}fix: {finding.fix}")
    checks = [{"name": name, **asdict(finding)} for name, finding in findings.items()]
    emit(args, {"ready": ready, "checks": checks}, lines)
    return 0 if ready else 1
