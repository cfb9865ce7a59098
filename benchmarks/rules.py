"""what `rules optimize` saves on public rule sets (emulated instruction clock), and its scaling"""

from __future__ import annotations

import math
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.host import RuleHost, guess_kind
from auditlens.analysis.rules.optimize import optimize
from auditlens.analysis.rules.ruleset import RuleSet, parse_rules, read_rules
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from auditlens.lab.trial.run import auditctl_version, measure_costs
from benchmarks.harness import Figure, timed_command

# Third-party files, which are not part of the project; docs/accuracy.md says where they are from.
FOLDER = Path(os.environ.get("RULE_SETS", Path(__file__).parents[2] / "shared/data/rules"))
SETS = ("neo23x0-audit", "cis-stig-rhel9-large", "gds-auditd")
MODES = ("default", "--fast", "--no-32-bit")
# How many times cheaper the walk must get, by mode and call.
TARGETS = {("default", "getpid"): 2, ("--fast", "getpid"): 8}
KNOWN_MISSES = {("default", "getpid"): 1.18}

Walks = dict[tuple[str, str], list[float]]  # by mode and call, the walk's cost under each set


def _variants(old: RuleSet) -> list[RuleSet]:
    native = parse_rules(
        "\n".join(line.text for line in old.lines), replace(old.host, compat=False)
    )
    texts = (optimize(old).text, optimize(old, fast=True).text, optimize(native).text)
    return [parse_rules(text, old.host) for text in texts]


def _one_set(guest: Guest, name: str, host: RuleHost, walks: Walks) -> list[Figure]:
    old = read_rules(FOLDER / f"{name}.rules", host)
    sets = [old, *_variants(old)]
    floor, *costs = measure_costs(guest, sets)
    figures = []
    for mode, rules, cost in zip(("original", *MODES), sets, costs):
        case, model = f"{name}, {mode}", ListCost(rules.rules, host.machine)
        for call in ("getpid", "read"):
            walk = cost[call] - floor[call]
            walks.setdefault((mode, call), []).append(walk)
            figures.append(Figure(case, f"{call} walk", walk))
            # Under these sets a read also pays a fixed cost that does not vary with the list.
            bounds = (0.8, 1.2) if call == "getpid" else ()
            ratio = model.named(call).instructions / walk
            figures.append(Figure(case, f"{call} predicted / measured", ratio, *bounds))
        if rules is not old:
            # The control never enters the kernel, and takes too few instructions for a ratio.
            worst = max(cost[w] / costs[0][w] for w in cost if w != "getcpu-vdso")
            figures.append(Figure(case, "slowest workload / original", worst, high=1.02))
    return figures


def _savings() -> list[Figure]:
    walks: Walks = {}
    with Guest(Machine("6.12", icount=True), 900) as guest:
        folders = set(guest.check("busybox find / -xdev -type d").splitlines())
        host = RuleHost(
            auditctl=auditctl_version(guest),
            keep_going=True,
            kind=lambda path, used: guess_kind(path, used or path in folders),
        )
        figures = [figure for name in SETS for figure in _one_set(guest, name, host, walks)]
    for mode in MODES:
        for call in ("getpid", "read"):
            falls = (old / new for old, new in zip(walks["original", call], walks[mode, call]))
            figures.append(
                Figure(
                    f"geometric mean, {mode}",
                    f"{call} walk falls by",
                    geometric_mean(falls),
                    low=TARGETS.get((mode, call), -math.inf),
                    known_low=KNOWN_MISSES.get((mode, call)),
                )
            )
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
        print("The public rule sets are not here; name their folder in RULE_SETS.")
        return _scaling()
    return _savings() + _scaling()
