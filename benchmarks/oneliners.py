"""what each bpftrace script adds to a getpid, against its header (emulated instruction clock)"""

from __future__ import annotations

import re

from auditlens import oneliners
from auditlens.lab.audit import DEFAULT_RULES
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from benchmarks.harness import LOOP, Figure, loop_cost, per_call, replace_rules

_SLACK = 5  # instructions; the clock repeats to about 0.3% of a call


def run() -> list[Figure]:
    figures = []
    with Guest(Machine("6.12", icount=True, packages=("bpftrace",)), 900) as guest:
        replace_rules(guest, DEFAULT_RULES.read_text())
        figures.append(Figure("no script", "a getpid takes", bare := loop_cost(guest)))
        for name, script in oneliners.scripts().items():
            if stated := re.search(r"Overhead: ([\d,]+) instructions", script.text):
                path = f"/opt/auditlens/bpf/bpftrace/{name}.bt"
                added = per_call(guest.check(f"bpftrace {path} -c '{LOOP} getpid 50000'")) - bare
                value = int(stated[1].replace(",", ""))
                figures.append(
                    Figure(name, "adds", added, 0.9 * value - _SLACK, 1.1 * value + _SLACK)
                )
    return figures
