"""accuracy and overhead of `latency`, in instructions per getpid (emulated instruction clock)"""

from __future__ import annotations

import json
import re
import shlex

from auditlens.lab.audit import DEFAULT_RULES
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from auditlens.lab.trial.run import ONE_RULE
from benchmarks.harness import (
    LOOP,
    Figure,
    in_background,
    loop_cost,
    per_call,
    replace_rules,
    two_at_a_time,
)

WALKERS = {"6.1": "audit_filter_syscall", "6.12": "__audit_filter_op"}
USUAL_ONE_LINER = """kprobe:%s { @start[tid] = nsecs; }
kretprobe:%s /@start[tid]/ { @ns = avg(nsecs - @start[tid]); delete(@start[tid]); }"""


def _measure(kernel: str) -> list[Figure]:
    walker = WALKERS[kernel]
    with Guest(Machine(kernel, icount=True, packages=("bpftrace", "libbpf-tools")), 900) as guest:
        replace_rules(guest, ONE_RULE)
        floor = loop_cost(guest)
        replace_rules(guest, DEFAULT_RULES.read_text())
        bare = loop_cost(guest)
        with in_background(guest, f"funclatency {walker}"):
            peer = loop_cost(guest) - bare
        with in_background(guest, f"bpftrace -e {shlex.quote(USUAL_ONE_LINER % (walker, walker))}"):
            usual = loop_cost(guest) - bare
        usual_mean = float(re.findall(r"@ns: (\d+)", guest.check("cat /tmp/background"))[0])
        walk = bare - floor
        figures = [
            Figure(kernel, "walk cost: 37 rules less one rule", walk),
            Figure(kernel, "funclatency adds", peer),
            Figure(kernel, "bpftrace's usual one-liner adds", usual),
            Figure(kernel, "bpftrace's usual one-liner reports", usual_mean),
        ]
        for probe in ("fentry", "kprobe"):
            command = (
                f"auditlens latency --json --probe {probe} -- sh -c '{LOOP} getpid 100000 >loop'"
            )
            mean = json.loads(guest.check(command))["mean_ns"]
            added = per_call(guest.check("cat loop")) - bare
            name, limit = f"latency ({probe})", 0.4 if probe == "fentry" else float("inf")
            figures += [
                Figure(kernel, f"{name} adds", added),
                Figure(kernel, f"{name} adds / funclatency adds", added / peer, high=limit),
                Figure(kernel, f"{name} reports", mean),
                Figure(kernel, f"{name} reports / walk cost", mean / walk, 0.85, 1.15),
            ]
    return figures


def run() -> list[Figure]:
    return two_at_a_time(_measure, WALKERS)
