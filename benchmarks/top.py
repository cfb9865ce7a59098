"""overhead and accuracy of `top` on a pure getpid loop (emulated instruction clock)"""

from __future__ import annotations

import json

from auditlens.lab.audit import DEFAULT_RULES, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.kernels import KERNELS
from auditlens.lab.machine import Machine
from benchmarks.harness import LOOP, Figure, loop_cost, per_call, replace_rules, two_at_a_time

SECONDS = 10


def _measure(kernel: str) -> list[Figure]:
    with Guest(Machine(kernel, icount=True), 3000) as guest:
        start_auditd(guest)
        replace_rules(guest, "-a never,task")
        hidden = loop_cost(guest)
        replace_rules(guest, DEFAULT_RULES.read_text())
        bare = loop_cost(guest)
        profile = json.loads(
            guest.check(f"auditlens top --json -- sh -c '{LOOP} getpid 1000 {SECONDS} >loop'")
        )
        watched = per_call(guest.check("cat loop"))
    truth, share = 100 * (1 - hidden / bare), profile["audit_cpu_percent"]
    return [
        Figure(kernel, "slowdown, percent", 100 * (watched / bare - 1), high=2),
        Figure(kernel, "slowdown by its own account", profile["overhead"]["percent"]),
        Figure(
            kernel, "start-up, million instructions", 1000 * profile["overhead"]["startup_cpu_s"]
        ),
        Figure(kernel, "audit's true share, percent", truth),
        Figure(kernel, "reported share", share),
        Figure(kernel, "reported / true share", share / truth, 0.85, 1.15),
        Figure(kernel, "reported / true call rate", profile["syscalls"][0]["per_s"] * bare / 1e9),
    ]


def run() -> list[Figure]:
    return two_at_a_time(_measure, KERNELS)
