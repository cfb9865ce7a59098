"""The result of `rules verify`."""

from __future__ import annotations

import errno
from collections.abc import Iterator, Mapping
from typing import Any

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.auditctl import version_text
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.event import Event, values_of
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import Field
from auditlens.analysis.rules.steps import Outcome
from auditlens.analysis.rules.text import format_condition
from auditlens.analysis.rules.verdict import (
    Difference,
    LabResult,
    TrialEvent,
    Verification,
    VerifyVerdict,
)
from auditlens.report.rules import assumption_lines
from auditlens.report.text import Right, hanging, number, paragraph, table

SHOWN = 8
_OPENINGS: dict[VerifyVerdict, str] = {
    "equivalent": "Equivalent: the two log the same events with the same keys.",
    "different": "Different: the two do not log the same.",
    "unknown": "Unknown: they may log the same, but that is not proven for every host.",
}


ASSUMED = (
    f"The kernel is Linux {calls.VALID_KERNELS}, and has no rules before either set loads. A single"
    " file is loaded by `auditctl -R`. If SELinux is on, its policy is loaded first."
)


def _conditions(event: Event, names: Mapping[int, str]) -> list[str]:
    """An id that stands in for a name shows as that name."""
    return [
        format_condition(
            Field(key, "=", names.get(value, value) if isinstance(value, int) else value)
        )
        for key, value in values_of(event).items()
        if value is not None and key != "in_class"
    ]


def _described(call: Call, event: Event, machine: str, names: Mapping[int, str]) -> str:
    return " with ".join(filter(None, [call.label(machine), " ".join(_conditions(event, names))]))


def _outcome(outcome: Outcome) -> str:
    if not outcome.place:
        return "not logged: no rule matches"
    keys = f" with {'keys' if outcome.keys[1:] else 'key'} {' and '.join(outcome.keys)}"
    logged = "logged" if outcome.logged else "not logged"
    return f"{logged}{keys if outcome.keys else ''}, by {outcome.place}"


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
            {
                "call": _described(*m.case, machine, {}),
                "only_old": m.only_old,
                "only_new": m.only_new,
            }
            for m in trial.mismatches
        ],
        "exercised": [line.place for line in trial.exercised],
        "unexercised": [line.place for line in trial.unexercised],
        "misread": trial.misread,
        "clock": "instructions",
        "per_call": {"one_rule": lab.one_rule, "old": lab.old, "new": lab.new},
    }


def verification_json(check: Verification, host: RuleHost) -> dict[str, Any]:
    def outcome(found: Outcome) -> dict[str, Any]:
        return {**found._asdict(), "key": ",".join(found.keys) or None}

    def difference(found: Difference) -> dict[str, Any]:
        return {
            "syscall": found.call.name(host.machine),
            "abi": found.call.abi(host.machine),
            "event": _conditions(found.event, check.names),
            "old": outcome(found.old),
            "new": outcome(found.new),
        }

    return {
        "verdict": check.verdict,
        "differences": list(map(difference, check.differences)),
        "settings": [setting._asdict() for setting in check.settings],
        "doubts": check.doubts,
        "suspects": list(map(difference, check.suspects)),
        "given_up": [loss._asdict() for loss in check.given_up],
        "caveats": check.notes,
        "assumptions": [*host.assumptions, ASSUMED],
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
        yield from hanging("  ", _described(*mismatch.case, machine, {}), hang=6)
        for side, events in (("old", mismatch.only_old), ("new", mismatch.only_new)):
            yield from (f"    only {side}: {_logged(event, machine)}" for event in events[:2])
    for line in trial.unexercised[:SHOWN]:
        yield from hanging("  ", f"not exercised: {line.place}: {line.text}", hang=4)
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


def _opening(check: Verification) -> str:
    if check.verdict == "equivalent" and check.given_up:
        sides = {loss.side for loss in check.given_up}
        who = "each set" if len(sides) > 1 else f"the {sides.pop()} set"
        return f"Equivalent, except that {who} gives up records that accompany kernel events."
    if check.settings and not check.differences:
        return "Different: the two do not have the same settings."
    return _OPENINGS[check.verdict]


def _event_lines(found: Difference, machine: str, names: Mapping[int, str]) -> list[str]:
    return [
        "",
        *hanging("  ", _described(found.call, found.event, machine, names), hang=6),
        *hanging("    old: ", _outcome(found.old)),
        *hanging("    new: ", _outcome(found.new)),
    ]


def _setting(option: str, value: str | None) -> str:
    return "leaves it as it is" if value is None else f"{option} {value}".strip()


def verification_lines(check: Verification, host: RuleHost) -> Iterator[str]:
    yield from paragraph(_opening(check))
    for option, old, new in check.settings:
        yield from ("", f"  the setting {option} (--ignore-settings leaves these out)")
        yield from (f"    old: {_setting(option, old)}", f"    new: {_setting(option, new)}")
    for found in check.differences:
        yield from _event_lines(found, host.machine, check.names)
    for doubt in check.doubts:
        yield from ("", *paragraph(f"Undecided: {doubt}."))
    if check.suspects and not check.differences:
        yield from ("", "For example, on some hosts:")
        yield from _event_lines(check.suspects[0], host.machine, check.names)[1:]
    for note in check.notes:
        yield from ("", *paragraph(note))
    if check.lab:
        yield from ("", *_lab_lines(check.lab, host.machine))
    yield from assumption_lines(host, ASSUMED)
