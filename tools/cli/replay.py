from __future__ import annotations

import argparse
import platform
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.schema import Record
from auditlens.analysis.skew import Geometry, analyse_layout, record_geometries
from auditlens.bench.replay import Walk, replay, replay_cpu, syscall_number
from auditlens.cli.common import add_json, emit, warn
from auditlens.cli.layouts import add_layout, read_offsets
from auditlens.host import facts
from auditlens.report.text import paragraph, plural

EXAMPLE = "auditlens replay boot-001.json --syscall openat"
NOISE = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_layout(parser)
    parser.add_argument(
        "--syscall",
        default="getpid",
        metavar="NAME|N",
        help="whose walk to time (default: %(default)s)",
    )
    add_json(parser)
    parser.set_defaults(run=run)


def _geometry_here(records: Iterable[Record]) -> tuple[Geometry, list[str]]:
    """This CPU's L1d, and what makes a replay on it doubtful."""
    here, warnings = facts.l1d_geometry(replay_cpu()), []
    if here is None:
        here = Geometry()
        warnings.append(f"this CPU's L1d is unknown; the even layout assumes {here}")
    recorded = {str(shape) for record in records for shape in record_geometries(record)[:1]}
    warnings += (
        f"this CPU's L1d ({here}) differs from the record's ({shape}); replay on the same model"
        for shape in sorted(recorded - {str(here)})
    )
    if facts.machine()["emulated"]:
        warnings.append("this machine is emulated and has no caches, so the times mean nothing")
    for warning in warnings:
        warn(warning)
    return here, warnings


def replay_records(records: Mapping[str, Record]) -> dict[str, tuple[float, float]]:
    """getpid's walk, recorded and even, for each record that has entries."""
    walks = {path: Walk.of_record(r, "getpid") for path, r in records.items() if r["entries"]}
    return dict(zip(walks, replay(walks.values(), _geometry_here(records.values())[0])))


def run(args: argparse.Namespace) -> int:
    given = read_offsets(args)
    if not given.addresses:
        raise AuditlensError("the exit list is empty, so there is no walk to time")
    if given.record:
        walk = Walk.of_record(given.record, args.syscall)
    else:
        walk = Walk.of_addresses(given.addresses, syscall_number(args.syscall, platform.machine()))
    geometry, warnings = _geometry_here([given.record] if given.record else [])
    ((recorded, even),) = replay([walk], geometry)
    skew = analyse_layout(walk.addresses, geometry, walk.struct_offsets)

    if recorded > even * (1 + NOISE):
        verdict = f"This layout costs {recorded - even:,.0f} ns per syscall more than an even one."
    else:
        verdict = f"This layout costs no more than an even one, within {NOISE:.0%}."
    if skew.verdict == "over-capacity":
        verdict += " The list is past the cache's capacity, so the even layout overflows too."
    result = {
        "recorded_ns": recorded,
        "even_ns": even,
        "extra_ns": round(recorded - even, 2),
        "source": "replayed",
        "syscall": walk.syscall,
        "entries": skew.entries,
        "overflow_lines": skew.overflow_lines,
        "cpu": facts.cpu()["model"],
        "geometry": asdict(geometry),
        "warnings": warnings,
    }
    detail = (
        f"{skew.entries:,} entries with {plural(skew.overflow_lines, 'overflow line')} take "
        f"{recorded:,.1f} ns to walk for syscall {walk.syscall}, and {even:,.1f} ns when even. "
        f"Replayed in user memory on {result['cpu']} ({geometry}), with nothing else in the cache."
    )
    emit(args, result, [*paragraph(verdict), "", *paragraph(detail)])
    return 0
