"""overhead and accuracy of `top` on a pure getpid loop (emulated instruction clock)"""

from __future__ import annotations

import json

from auditlens.analysis.profile_schema import Profile
from auditlens.lab.audit import DEFAULT_RULES, set_usual_backlog, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.kernels import KERNELS
from auditlens.lab.machine import Machine
from benchmarks.harness import LOOP, Figure, loop_cost, per_call, replace_rules, two_at_a_time

SECONDS = 10


def _watched(guest: Guest, options: str) -> tuple[Profile, float]:
    """The profile of the loop, and what a call took meanwhile."""
    command = f"auditlens top --json {options} -- sh -c '{LOOP} getpid 1000 {SECONDS} >loop'"
    profile: Profile = json.loads(guest.check(command))
    return profile, per_call(guest.check("cat loop"))


def _figures(case: str, profile: Profile, slowdown: float, truth: float) -> list[Figure]:
    share, own = profile["audit_cpu_percent"] or 0, profile["overhead"]
    return [
        Figure(case, "slowdown, percent", slowdown, high=2),
        Figure(case, "slowdown by its own account", own["percent"]),
        Figure(case, "start-up, million instructions", 1000 * own["startup_cpu_s"]),
        Figure(case, "reported share", share),
        Figure(case, "reported / true share", share / truth, 0.85, 1.15),
    ]


def _measure(kernel: str) -> list[Figure]:
    with Guest(Machine(kernel, icount=True), 3000) as guest:
        set_usual_backlog(guest)
        start_auditd(guest)
        replace_rules(guest, "-a never,task")
        hidden = loop_cost(guest)
        replace_rules(guest, DEFAULT_RULES.read_text())
        bare = loop_cost(guest)
        probed, with_bpf = _watched(guest, "")
        sampled, without_bpf = _watched(guest, "--no-bpf")
    if probed["way"]["name"] != "bpf":
        raise RuntimeError(f"on {kernel}, top did not use BPF: {probed['way']['reason']}")
    truth = 100 * (1 - hidden / bare)
    return [
        Figure(kernel, "audit's true share, percent", truth),
        *_figures(kernel, probed, 100 * (with_bpf / bare - 1), truth),
        Figure(kernel, "reported / true call rate", probed["syscalls"][0]["per_s"] * bare / 1e9),
        *_figures(f"{kernel}, no BPF", sampled, 100 * (without_bpf / bare - 1), truth),
    ]


def run() -> list[Figure]:
    return two_at_a_time(_measure, KERNELS)
