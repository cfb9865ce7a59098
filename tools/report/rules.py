"""The results of `rules lint`, `cost` and `optimize`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.room import usual_room
from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.lint import Diagnostic
from auditlens.analysis.rules.optimize import Optimized
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.report.text import Right, number, paragraph, plural, table

PROFILE_ROWS = 15


def assumption_lines(host: RuleHost) -> list[str]:
    return ["", *paragraph(" ".join([f"Assumed: {host.machine}.", *host.assumptions]))]


def lint_lines(findings: Sequence[Diagnostic], rules: RuleSet) -> Iterator[str]:
    for found in findings:
        place = f"{found.file}:{found.line}" if found.line else found.file
        yield f"{place}: {found.severity} [{found.code}] {found.message}"
    errors = sum(found.severity == "error" for found in findings)
    yield (
        f"{plural(len(rules.rules), 'rule')} would load; {plural(errors, 'error')}, "
        f"{plural(len(findings) - errors, 'warning')}."
    )
    yield from assumption_lines(rules.host)


def _fit(cost: ListCost, geometry: Geometry) -> str:
    if not cost.fits(capacity := geometry.capacity()):
        return f"over the {capacity} that the L1d can hold"
    room = usual_room(geometry)
    return f"{'within' if cost.fits(room) else 'over'} the {room} for which the L1d has room"


def cost_lines(cost: ListCost, geometry: Geometry, host: RuleHost, every: bool) -> Iterator[str]:
    length = len(cost.exit_list)
    if cost.hidden:
        yield (
            "A never,task rule hides every new process from audit, so no syscall walks these rules."
        )
    yield from paragraph(
        f"The exit list has {plural(length, 'rule')}, {_fit(cost, geometry)}. File watches, "
        f"which only calls that name a file pay for, add {cost.file_watches:,}."
    )
    if (mean := cost.mean_instructions()) is not None:
        yield f"The profile's syscalls spend {mean:,.0f} instructions in the walk, on average."
    yield ""
    columns = 5 if cost.rates else 4
    yield from table(
        ["syscall", Right("walked"), Right("evaluated"), Right("instructions"), Right("calls/s")][
            :columns
        ],
        (
            [
                Call(r.number, r.compat).label(cost.machine),
                *map(number, (r.walked, r.evaluated, r.instructions, r.per_s)),
            ][:columns]
            for r in cost.rows(every)[: None if every else PROFILE_ROWS]
        ),
    )
    yield ""
    yield "Instructions are modelled, for a call that no conditional rule matches."
    yield from assumption_lines(host)


def optimized_json(result: Optimized) -> dict[str, Any]:
    return {
        "kernels": calls.VALID_KERNELS,
        "verdict": result.check.verdict,
        "caveats": result.check.caveats,
        "before": result.before.as_json(every=False),
        "after": result.after.as_json(every=False),
        "mapping": [
            {
                "file": slot.line.file,
                "line": slot.line.number,
                "fate": slot.fate,
                "into": slot.into.line.place if slot.into else None,
                "why": slot.dropped or slot.kept or ", ".join(slot.changes) or None,
            }
            for slot in result.slots
            if slot.fate != "unchanged"
        ],
    }


def optimized_lines(result: Optimized, geometry: Geometry, host: RuleHost) -> list[str]:
    fates = [slot.fate for slot in result.slots]
    counts = ", ".join(
        f"{fates.count(fate):,} {fate}" for fate in ("rewritten", "merged", "dropped")
    )
    return [
        *paragraph(f"{result.prediction} The new list is {_fit(result.after, geometry)}."),
        f"Rules: {counts}; {fates.count('kept'):,} left in place with nothing moved across.",
        "Nothing was loaded. To try both files on a real kernel: auditlens rules verify OLD "
        "NEW --lab",
        *assumption_lines(host),
    ]


def reading_warnings(rules: RuleSet) -> Iterator[str]:
    """For the commands other than `lint`, which has a code for each of these."""
    if rules.crlf:
        yield (
            f"{rules.name} has CR or CR LF line ends, which `auditctl -R` misreads; they are "
            "taken as LF"
        )
    if not rules.lines:
        yield f"{rules.name} has no rules"
    if rules.stop:
        yield (
            f"loading stops at {rules.stop.place} ({rules.stop.complaint}), so the "
            f"{len(rules.unread)} lines after it have no effect; see `rules lint`, "
            "--keep-going and --paths"
        )
