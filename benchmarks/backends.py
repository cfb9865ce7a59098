"""the walk's latency through BCC against libbpf, in one boot (emulated instruction clock)"""

from __future__ import annotations

import json

from auditlens.lab.audit import DEFAULT_RULES
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine
from benchmarks.harness import LOOP, Figure, replace_rules


def run() -> list[Figure]:
    with Guest(
        Machine("6.1", icount=True, packages=("python3-bpfcc",), headers=True), 900
    ) as guest:
        replace_rules(guest, DEFAULT_RULES.read_text())
        command = f"auditlens latency --json --backend %s -- {LOOP} getpid 50000"
        libbpf, bcc = (json.loads(guest.check(command % n))["mean_ns"] for n in ("libbpf", "bcc"))
    return [
        Figure("6.1", "libbpf reports", libbpf),
        Figure("6.1", "BCC reports", bcc),
        Figure("6.1", "BCC / libbpf", bcc / libbpf, 0.85, 1.15),
    ]
