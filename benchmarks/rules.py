"""what `rules optimize` saves on public rule sets (emulated instruction clock), and its scaling"""

from __future__ import annotations

import tempfile
from pathlib import Path

from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.drop_in import drop_in, with_drop_in
from auditlens.analysis.rules.host import DIRECTORY, PathFacts, RuleHost
from auditlens.analysis.rules.optimize import optimize
from auditlens.analysis.rules.ruleset import RuleSet, load, parse_rules, read_rules
from auditlens.analysis.rules.source import Part
from auditlens.bench.workloads import WORKLOADS
from auditlens.lab.audit import set_usual_backlog, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from auditlens.lab.trial.plan import loadable_text
from auditlens.lab.trial.run import auditctl_version, compare_events, measure_costs
from benchmarks import kernel_events
from benchmarks.harness import SHARED, Figure, replace_rules, timed_command, two_at_a_time

FOLDER = SHARED / "data/rules"
SETS = ("neo23x0-audit", "cis-stig-rhel9-large", "gds-auditd")
EXACT = ("rewritten", "drop-in")
LEAST_FALL = 8  # how many times cheaper the walks of getpid and futex must get


def _with_drop_in(old: RuleSet, fast: bool) -> RuleSet:
    added = Part("drop-in", drop_in(old, fast).text)
    return load(with_drop_in(old.source.in_a_folder(), added), old.host)


def _variants(guest: Guest, name: str) -> dict[str, RuleSet]:
    """Every path that a set names is staged, and it is a directory if it is one in the guest."""
    folders = set(guest.check("busybox find / -xdev -type d").splitlines())
    host = RuleHost(
        auditctl=auditctl_version(guest),
        keep_going=True,
        look_up=lambda path: PathFacts(DIRECTORY) if path in folders else None,
    )
    old = read_rules(FOLDER / f"{name}.rules", host)
    return {
        "original": old,
        "rewritten": parse_rules(optimize(old).text, old.host),
        "drop-in": _with_drop_in(old, fast=False),
        "drop-in, --fast": _with_drop_in(old, fast=True),
    }


def _walks(guest: Guest, name: str) -> list[Figure]:
    sets = _variants(guest, name)
    floor, *costs = measure_costs(guest, list(sets.values()), ["futex", *WORKLOADS])
    figures, original = [], costs[0]
    for (mode, rules), cost in zip(sets.items(), costs):
        case, model = f"{name}, {mode}", ListCost(rules.rules, rules.host.machine)
        for call in ("getpid", "futex", "read"):
            walk = cost[call] - floor[call]
            figures.append(Figure(case, f"{call} walk", walk))
            if mode != "original" and call != "read":
                fall = (original[call] - floor[call]) / walk
                figures.append(Figure(case, f"{call} walk falls by", fall, low=LEAST_FALL))
        # A read is left out, since it also pays a fixed cost that does not vary with the list.
        ratio = model.named("getpid").instructions / (cost["getpid"] - floor["getpid"])
        figures.append(Figure(case, "getpid predicted / measured", ratio, 0.8, 1.2))
        if mode != "original":
            # The control never enters the kernel, and takes too few instructions for a ratio.
            worst = max(cost[w] / original[w] for w in cost if w != "getcpu-vdso")
            figures.append(Figure(case, "slowest workload / original", worst, high=1.02))
    return figures


def _savings() -> list[Figure]:
    with Guest(Machine("6.12", icount=True), 900) as guest:
        return [figure for name in SETS for figure in _walks(guest, name)]


def _own_events(guest: Guest, rules: RuleSet) -> list[list[str]]:
    replace_rules(guest, loadable_text(rules))
    return kernel_events.kernel_events(guest)


def _records() -> list[Figure]:
    """The events that rules log, and then those that the kernel raises by itself."""
    figures = []
    machine = Machine("6.12", append="mitigations=off", packages=kernel_events.PACKAGES)
    with Guest(machine, 900) as guest:
        variants = {name: _variants(guest, name) for name in SETS}
        for name, sets in variants.items():
            for mode in EXACT:
                case, trial = f"{name}, {mode}", compare_events(guest, sets["original"], sets[mode])
                figures.append(Figure(case, "events that rules log", trial.events, low=1))
                figures.append(
                    Figure(case, "calls logged otherwise", len(trial.mismatches), high=0)
                )
        set_usual_backlog(guest)
        start_auditd(guest)
        for name, sets in variants.items():
            before = _own_events(guest, sets["original"])
            whole = [event for event in before if any(r.startswith("SYSCALL") for r in event)]
            for kind in ("LOGIN", "AVC"):
                count = sum(kind in event for event in whole)
                figures.append(Figure(name, f"{kind} events with a SYSCALL record", count, low=1))
            for mode in EXACT:
                differs = _own_events(guest, sets[mode]) != before
                figures.append(Figure(f"{name}, {mode}", "those events differ", differs, high=0))
    return figures


def _many_rules(count: int) -> str:
    shapes = (
        "-w /srv/app{n}/ -p wa -k app{k}",
        "-w /etc/file{n} -p wa -k file{k}",
        "-a always,exit -F arch=b64 -S openat -F uid={n} -k user{k}",
        "-a always,exit -F arch=b64 -S unlink -F uid={before} -k user{k}",
        "-a never,exit -F arch=b32 -S chmod -F auid={n}",
    )
    return "".join(
        shapes[n % 5].format(n=n, before=n - 1, k=n // 5 % 7) + "\n" for n in range(count)
    )


def _scaling() -> list[Figure]:
    seconds: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        old, new = f"{folder}/old", f"{folder}/new"
        for count in (500, 5000):
            Path(old).write_text(_many_rules(count))
            for action, *words in (
                ["optimize", old, "-o", new],
                ["verify", old, new],
                ["lint", old, "--errors-only"],
                ["cost", old],
            ):
                runs = (
                    timed_command("rules", action, *words, "--paths", "guess") for _ in range(3)
                )
                seconds.setdefault(action, []).append(min(runs))
    return [
        Figure(action, "5,000 rules / 500", b / a, high=15) for action, (a, b) in seconds.items()
    ]


def run() -> list[Figure]:
    if not FOLDER.is_dir():
        print("The public rule sets are not here; name the folder that holds data/rules in SHARED.")
        return _scaling()
    return two_at_a_time(lambda measure: measure(), (_savings, _records)) + _scaling()
