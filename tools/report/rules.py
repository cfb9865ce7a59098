"""The results of `rules lint`, `cost` and `optimize`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.room import usual_room
from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.cost import CallCost, ListCost
from auditlens.analysis.rules.diagnostic import Diagnostic
from auditlens.analysis.rules.gain import Gain
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.optimize import Optimized
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.report.text import Right, number, paragraph, plural, table

PROFILE_ROWS = 15
_MESSAGES_PER_WARNING, _PLACES_LISTED = 5, 8


def assumption_lines(host: RuleHost, *more: str) -> list[str]:
    return ["", *paragraph(" ".join([f"Assumed: {host.machine}.", *host.assumptions, *more]))]


def _some_of(texts: Sequence[str]) -> str:
    more = len(texts) - _PLACES_LISTED
    return ", ".join(texts[:_PLACES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _guessed_kinds(rules: RuleSet) -> dict[str, str]:
    lines = rules.guessed_watches
    return {str(n.command.watched): "file" if n.rule.hashed else "directory" for n in lines}


def assumed_json(rules: RuleSet) -> dict[str, Any]:
    return {"assumptions": rules.host.assumptions, "guessed_watches": _guessed_kinds(rules)}


def _assumed_lines(rules: RuleSet) -> list[str]:
    guesses, sentences = _guessed_kinds(rules), []
    for kind in ("directory", "file"):
        if paths := [path for path, guess in guesses.items() if guess == kind]:
            sentences.append(f"Guessed to be a {kind}: {_some_of(paths)}.")
    return assumption_lines(rules.host, *sentences)


def _place(found: Diagnostic) -> str:
    return f"{found.file}:{found.line}" if found.line else found.file


def _finding(found: Diagnostic) -> str:
    return f"{_place(found)}: {found.severity} [{found.code}] {found.message}"


def _also_at(repeats: Sequence[Diagnostic], first: Diagnostic) -> str:
    if not all(found.file == first.file and found.line for found in repeats):
        return _some_of([_place(found) for found in repeats])
    noun = "lines" if len(repeats) > 1 else "line"
    return f"{noun} {_some_of([str(found.line) for found in repeats])}"


def _grouped(findings: Sequence[Diagnostic]) -> Iterator[str]:
    """Every error has its line. Of each warning, the first few messages have one."""
    for code, run in groupby(findings, lambda f: f.code if f.severity == "warning" else None):
        by_message: dict[str, list[Diagnostic]] = {}
        for found in run:
            by_message.setdefault(found.message, []).append(found)
        groups = list(by_message.values())
        shown = groups[:_MESSAGES_PER_WARNING] if code else groups
        for first, *repeats in shown:
            yield _finding(first)
            if repeats:
                yield f"  and the same at {_also_at(repeats, first)}"
        if rest := [found for group in groups[len(shown) :] for found in group]:
            yield f"  and more of [{code}], which --all shows, at {_also_at(rest, shown[-1][0])}"


def lint_lines(findings: Sequence[Diagnostic], rules: RuleSet, grouped: bool) -> Iterator[str]:
    yield from _grouped(findings) if grouped else map(_finding, findings)
    errors = sum(found.severity == "error" for found in findings)
    yield (
        f"{plural(len(rules.rules), 'rule')} would load; {plural(errors, 'error')}, "
        f"{plural(len(findings) - errors, 'warning')}."
    )
    yield from _assumed_lines(rules)


def _fit(cost: ListCost, geometry: Geometry) -> str:
    if cost.guarded:
        return "behind a guard that ends the walk early for the busiest calls"
    if not cost.fits(capacity := geometry.capacity()):
        return f"over the {capacity} that the L1d can hold"
    room = usual_room(geometry)
    return f"{'within' if cost.fits(room) else 'over'} the {room} for which the L1d has room"


def _logging_sentence(cost: ListCost) -> str:
    if not (rows := cost.always_logged()):
        return ""
    names = calls.listed(sum(Call(row.number, row.compat).bit for row in rows), cost.machine, 8)
    sentence = (
        f"Every call of {names} is logged, which takes some {rows[0].logging_instructions:,}"
        " instructions: far more than any walk."
    )
    if mean := cost.mean_logging_instructions():
        events = sum(row.per_s or 0 for row in rows)
        sentence += (
            f" That is {events:,.0f} events a second, and {mean:,.0f} instructions a syscall."
        )
    return f"{sentence} `auditlens rules impact` shows what all the rules would log."


def _cost_cells(row: CallCost, machine: str) -> list[str]:
    instructions = number(row.certain_instructions)
    if row.logged == "sometimes":
        instructions += f" or {row.instructions + row.logging_instructions:,}"
    name, logged = Call(row.number, row.compat).label(machine), row.logged
    return [
        name,
        number(row.walked),
        number(row.evaluated),
        logged,
        instructions,
        number(row.per_s),
    ]


def cost_lines(cost: ListCost, geometry: Geometry, rules: RuleSet, every: bool) -> Iterator[str]:
    length = len(cost.exit_list)
    if cost.hidden:
        yield from paragraph(
            "A never,task rule hides every new process from audit, so no syscall walks these rules."
        )
    yield from paragraph(
        f"The exit list has {plural(length, 'rule')}, {_fit(cost, geometry)}. File watches, "
        f"which only calls that name a file pay for, add {cost.file_watches:,}."
    )
    if (mean := cost.mean_instructions()) is not None:
        yield from paragraph(
            f"The profile's syscalls spend {mean:,.0f} instructions in the walk, on average."
        )
    yield from paragraph(_logging_sentence(cost))
    yield ""
    header = ["syscall", Right("walked"), Right("evaluated"), "logged", Right("instructions")]
    rows = cost.rows(every)[: None if every else PROFILE_ROWS]
    cells = [_cost_cells(row, cost.machine)[: None if cost.rates else -1] for row in rows]
    yield from table([*header, Right("calls/s")] if cost.rates else header, cells)
    yield ""
    yield from paragraph(
        "Instructions are modelled, for a call that no conditional rule or watch matches."
    )
    yield from _assumed_lines(rules)


def optimized_json(result: Optimized, gain: Gain | None) -> dict[str, Any]:
    return {
        "kernels": calls.VALID_KERNELS,
        "verdict": result.check.verdict,
        "doubts": result.check.doubts,
        "caveats": result.check.notes,
        "given_up": [loss._asdict() for loss in result.check.given_up],
        "guard": result.guard,
        "gain": gain and {**vars(gain), "small": gain.is_small, "source": "modelled"},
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


def _prediction(result: Optimized, gain: Gain | None, geometry: Geometry) -> list[str]:
    unknown = "To see what that is worth to a workload, give --record a file from `top -o`."
    return [
        *paragraph(f"{result.prediction} The new list is {_fit(result.after, geometry)}."),
        *paragraph(gain.sentence if gain else unknown),
    ]


def optimized_lines(
    result: Optimized, gain: Gain | None, geometry: Geometry, rules: RuleSet
) -> list[str]:
    fates = [slot.fate for slot in result.slots]
    counts = ", ".join(
        f"{fates.count(fate):,} {fate}" for fate in ("rewritten", "merged", "dropped")
    )
    return [
        *_prediction(result, gain, geometry),
        *paragraph(f"Rules: {counts}; {fates.count('kept'):,} that cannot safely change."),
        *paragraph(
            "Nothing was loaded. To try both files on a real kernel: `auditlens rules verify OLD"
            " NEW --lab`"
        ),
        *paragraph(
            "A scanner may miss a rewritten rule. --drop-in leaves the text of your rules as it is."
        ),
        *_assumed_lines(rules),
    ]


def drop_in_lines(
    result: Optimized, gain: Gain | None, geometry: Geometry, rules: RuleSet, name: str
) -> list[str]:
    if not result.guard:
        return _assumed_lines(rules)
    if rules.source.loader == "auditbeat" or len(rules.source.parts) > len(rules.files):
        how = "put its lines before your own rules, and restart the program that loads them"
    else:
        reload = (
            "reboot, since -e 2 locks the rules"
            if rules.settings.get("-e") == "2"
            else "run `augenrules --load`"
        )
        how = f"put it in /etc/audit/rules.d as {name}, and {reload}"
    undo = "To undo that, remove it and load again."
    if rules.source.loader == "augenrules" and not rules.clears_first:
        undo += " These files have no -D, so run `auditctl -D` before each load."
    return [
        *_prediction(result, gain, geometry),
        *paragraph(f"Nothing was loaded. To use it, {how}. {undo}"),
        *_assumed_lines(rules),
    ]


def reading_warnings(rules: RuleSet) -> Iterator[str]:
    """For the commands other than `lint`, which has a code for each of these."""
    yield from rules.source.warnings
    if rules.source.had_cr:
        yield (
            f"{rules.name} has CR or CR LF line ends, which `auditctl -R` misreads; they are "
            "taken as LF"
        )
    for row in rules.joined:
        yield f"{row.file} lacks its last newline, so it swallows the first line of {row.joined_to}"
    if not rules.lines:
        yield f"{rules.name} has no rules"
    if rules.stop:
        yield (
            f"loading stops at {rules.stop.place} ({rules.stop.complaint}), so the "
            f"{len(rules.unread)} lines after it have no effect; see `rules lint`, "
            "--keep-going and --paths"
        )
