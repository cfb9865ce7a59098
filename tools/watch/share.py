"""Audit's share of busy CPU time, from a slow timer that always runs and loads no program."""

from __future__ import annotations

from collections.abc import Container
from contextlib import ExitStack, closing

from auditlens.host import facts
from auditlens.probes import perf_events
from auditlens.top import sampler
from auditlens.top.rings import Ring, RingRecordKind, sample_in

HZ = 47.0  # on each CPU; an odd rate does not beat with the kernel's tick
MOST_SAMPLES_PER_S = 750  # over all CPUs, since this process has to read each one


class ShareSampler:
    def __init__(self) -> None:
        self.hz = min(HZ, MOST_SAMPLES_PER_S / len(facts.online_cpu_numbers()))
        self._parts = sampler.parts_table()
        self._rings: list[Ring] = []
        with ExitStack() as stack:
            timers = sampler.on_every_cpu(
                lambda cpu: perf_events.open_chain_timer(cpu, self.hz, with_lineage=False),
                lambda timer: self._rings.append(
                    stack.enter_context(closing(Ring(timer, self.hz)))
                ),
            )
            for timer in timers:
                perf_events.enable(timer, True)
            self._held = stack.pop_all()

    def close(self) -> None:
        self._held.close()

    def take(self, auditd_pid: int, own_pids: Container[int]) -> tuple[int, int]:
        """The samples of busy CPUs since the last call, and those of them that fell in audit."""
        busy = in_audit = 0
        for ring in self._rings:
            for _, kind, body in ring.take():
                if kind != RingRecordKind.SAMPLE:
                    continue
                pid, chain = sample_in(body)
                if pid and pid not in own_pids:
                    busy += 1
                    in_audit += pid == auditd_pid or bool(self._parts.on(chain))
        return busy, in_audit
