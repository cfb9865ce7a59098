"""The host's side of a trial."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.auditctl import Version
from auditlens.analysis.rules.model import Rule, decode_rule
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.verdict import (
    Case,
    LabResult,
    Mismatch,
    Trial,
    TrialEvent,
    Verification,
)
from auditlens.analysis.rules.workload import can_match, derive_cases
from auditlens.bench.workloads import WORKLOADS
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from auditlens.lab.trial.plan import loadable_text, scene_for, staged_rules, traced_text
from auditlens.lab.trial.recipes import action_for
from auditlens.lab.trial.stage import Action, Scene

# With one rule that names another syscall, every hook runs and the walk is as short as can be.
ONE_RULE = "-a always,exit -F arch=b64 -S reboot -F auid=7000\n"
MOST_CALLS = 30_000
_SECONDS_PER_CALL = 0.3  # a deadline, far above the usual


@dataclass(frozen=True)
class Pass:
    """One rule file in the kernel."""

    failed: list[int]  # line numbers
    loaded: list[Rule]
    costs: dict[str, float]  # guest ns per call, by workload
    events: list[list[TrialEvent]]  # for each action


def userland_for(version: Version | None) -> str:
    return "trixie" if version and version >= (3, 1, 3) else "bookworm"


def auditctl_version(guest: Guest) -> Version:
    return tuple(map(int, guest.check("auditctl -v").split()[-1].split(".")))


def run_passes(
    guest: Guest,
    scene: Scene,
    texts: Sequence[str],
    actions: Sequence[Action] = (),
    workloads: Sequence[str] = (),
) -> list[Pass]:
    """The guest must have no rules and no audit daemon, and is left so."""
    job = json.dumps({"scene": scene, "texts": texts, "actions": actions, "workloads": workloads})
    deadline = guest.timeout + _SECONDS_PER_CALL * len(actions) * len(texts)
    output = guest.check("python3 -Sm auditlens.lab.trial.driver", job.encode(), deadline)
    results = [json.loads(line) for line in output.splitlines()]
    if any(result["lost"] for result in results):
        raise AuditlensError("the guest's kernel lost records, so the trial proves nothing")
    return [
        Pass(
            r["failed"],
            [decode_rule(bytes.fromhex(data)) for data in r["loaded"]],
            r["costs"],
            r["events"],
        )
        for r in results
    ]


def _actions(cases: Iterable[Case], scene: Scene, machine: str) -> list[tuple[Case, Action]]:
    distinct, directories = {}, set(scene["directories"])
    for case in cases:
        if action := action_for(*case, machine, directories):
            distinct[json.dumps(action)] = case, action
        if len(distinct) > MOST_CALLS:
            raise AuditlensError(
                f"these rules need more than the limit of {MOST_CALLS:,} calls in the lab",
                "try a part of them",
            )
    return list(distinct.values())


def compare_events(
    guest: Guest, old: RuleSet, new: RuleSet, suspects: Iterable[Case] = ()
) -> Trial:
    """`suspects` are tried besides the calls that are derived from the rules."""
    scene = scene_for([old, new])
    planned = _actions(chain(suspects, derive_cases([old, new])), scene, old.host.machine)
    texts = [loadable_text(old), loadable_text(new), traced_text(old)]
    before, after, traced = run_passes(guest, scene, texts, [action for _, action in planned])
    winners = {event["key"] for events in traced.events for event in events}
    won = {line for number, line in enumerate(old.loaded) if str(number) in winners}
    return Trial(
        len(planned),
        sum(map(len, before.events)),
        [
            Mismatch(
                case, [e for e in first if e not in second], [e for e in second if e not in first]
            )
            for (case, _), first, second in zip(planned, before.events, after.events)
            if first != second
        ],
        [line for line in old.loaded if line in won],
        [line for line in can_match(old) if line not in won],
        [
            rules.name
            for rules, done in ((old, before), (new, after))
            if staged_rules(rules) != done.loaded
        ],
    )


def measure_costs(
    guest: Guest, sets: Sequence[RuleSet], workloads: Sequence[str] = tuple(WORKLOADS)
) -> list[dict[str, float]]:
    """Per call of each of the loop's workloads: under ONE_RULE first, then under each set."""
    texts = [ONE_RULE, *map(loadable_text, sets)]
    return [done.costs for done in run_passes(guest, scene_for(sets), texts, (), workloads)]


def machine_for(rules: RuleSet, kernel: str, userland: str | None) -> Machine:
    """With no `userland`, it takes the one whose auditctl is most like that of the rules' host."""
    if rules.host.machine != "x86_64":
        raise AuditlensError("--lab tries x86-64 rules only", "leave it out for the static check")
    return Machine(kernel, userland or userland_for(rules.host.auditctl), icount=True)


def try_both(guest: Guest, old: RuleSet, new: RuleSet, check: Verification) -> LabResult:
    """The events in which the static check found a difference are tried too."""
    trial = compare_events(
        guest, old, new, [(d.call, d.event) for d in check.differences + check.suspects]
    )
    kernel = guest.check("uname -r").strip()
    return LabResult(kernel, auditctl_version(guest), trial, *measure_costs(guest, [old, new]))
