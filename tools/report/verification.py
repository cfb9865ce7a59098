"""The result of `rules verify`."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from typing import Any

from auditlens.analysis.rules.auditctl import version_text
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.event import Event, values_of
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import Field
from auditlens.analysis.rules.steps import Outcome
from auditlens.analysis.rules.text import format_condition
from auditlens.analysis.rules.verdict import LabResult, TrialEvent, Verification, VerifyVerdict
from auditlens.report.rules import assumption_lines
from auditlens.report.text import Right, number, paragraph, shorten, table

SHOWN = 8
_OPENINGS: dict[VerifyVerdict, str] = {
    "equivalent": "Equivalent: the two log the same events with the same keys.",
    "different": "Different: the two do not log the same.",
    "unknown": "Unknown: no difference was found, but one cannot be ruled out.",
}


def _conditions(event: Event) -> list[str]:
    return [
        format_condition(Field(name, "=", value))
        for name, value in values_of(event).items()
        if value is not None
    ]


def _described(call: Call, event: Event, machine: str) -> str:
    return " with ".join(filter(None, [call.label(machine), " ".join(_conditions(event))]))


def _outcome(outcome: Outcome) -> str:
    if not outcome.place:
        return "not logged: no rule matches"
    key = f" with key {outcome.key}" if outcome.key else ""
    return f"{'logged' if outcome.logged else 'not logged'}{key}, by {outcome.place}"


def _logged(event: TrialEvent, machine: str) -> str:
    result = errno.errorcode.get(event["error"], "success")
    return (
        f"{Call(event['number'], event['compat']).label(machine)} ({result}) key={event['key']}, "
        f"{len(event['records'])} records"
    )


def _lab_json(lab: LabResult, machine: str) -> dict[str, Any]:
    trial = lab.trial
    return {
        "kernel": lab.kernel,
        "auditctl": version_text(lab.auditctl),
        "calls": trial.calls,
        "events": trial.events,
        "mismatches": [
            {"call": _described(*m.case, machine), "only_old": m.only_old, "only_new": m.only_new}
            for m in trial.mismatches
        ],
        "exercised": [line.place for line in trial.exercised],
        "unexercised": [line.place for line in trial.unexercised],
        "misread": trial.misread,
        "clock": "instructions",
        "per_call": {"one_rule": lab.one_rule, "old": lab.old, "new": lab.new},
    }


def verification_json(check: Verification, host: RuleHost) -> dict[str, Any]:
    return {
        "verdict": check.verdict,
        "differences": [
            {
                "syscall": d.call.name(host.machine),
                "abi": d.call.abi(host.machine),
                "event": _conditions(d.event),
                "old": d.old._asdict(),
                "new": d.new._asdict(),
            }
            for d in check.differences
        ],
        "doubts": check.doubts,
        "caveats": check.caveats,
        "assumptions": host.assumptions,
        "lab": check.lab and _lab_json(check.lab, host.machine),
    }


def _lab_lines(lab: LabResult, machine: str) -> Iterator[str]:
    trial, exercised = lab.trial, len(lab.trial.exercised)
    same = (
        f"{len(trial.mismatches):,} calls were logged differently"
        if trial.mismatches
        else "both sets logged the same"
    )
    yield from paragraph(
        f"On Linux {lab.kernel} with auditctl {version_text(lab.auditctl)}, {trial.calls:,} "
        f"calls gave {trial.events:,} events, and {same}. "
        f"They exercised {exercised:,} of the {exercised + len(trial.unexercised):,} old exit "
        "rules that can match."
    )
    for mismatch in trial.mismatches[:SHOWN]:
        yield f"  {_described(*mismatch.case, machine)}"
        for side, events in (("old", mismatch.only_old), ("new", mismatch.only_new)):
            yield from (f"    only {side}: {_logged(event, machine)}" for event in events[:2])
    yield from (
        f"  not exercised: {n.place}: {shorten(n.text, 80)}" for n in trial.unexercised[:SHOWN]
    )
    for name in trial.misread:
        yield from paragraph(
            f"The guest loaded {name} otherwise than it was read here; try --auditctl "
            f"{version_text(lab.auditctl)}."
        )
    yield ""
    yield from table(
        [
            "emulated instructions per call",
            Right("one rule"),
            Right("old"),
            Right("new"),
            Right("change"),
        ],
        (
            [
                name,
                *map(number, (lab.one_rule[name], old, lab.new[name])),
                f"{lab.new[name] / old - 1:+.1%}",
            ]
            for name, old in lab.old.items()
        ),
    )


def verification_lines(check: Verification, host: RuleHost) -> Iterator[str]:
    yield _OPENINGS[check.verdict]
    for found in check.differences:
        yield from ("", f"  {_described(found.call, found.event, host.machine)}")
        yield from (f"    old: {_outcome(found.old)}", f"    new: {_outcome(found.new)}")
    for note in (*(f"Undecided: {doubt}." for doubt in check.doubts), *check.caveats):
        yield from ("", *paragraph(note))
    if check.lab:
        yield from ("", *_lab_lines(check.lab, host.machine))
    yield from assumption_lines(host)
