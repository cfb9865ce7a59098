"""What the benchmarks share."""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from auditlens.lab.audit import load_rules
from auditlens.lab.guest import Guest

Case = TypeVar("Case")
FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
# Rule sets and jobs that are not part of the project; docs/accuracy.md says where they are from.
SHARED = Path(os.environ.get("SHARED", Path(__file__).parents[2] / "shared"))
JOBS = Path(__file__).with_name("jobs")
TOOLCHAIN = ("findutils", "gcc", "libc6-dev", "make", "tar")  # for build-job.sh
LOOP = "/opt/auditlens/bench/bin/x86_64/loop"


@dataclass(frozen=True)
class Figure:
    case: str
    name: str
    value: float
    low: float = -math.inf
    high: float = math.inf
    # For a figure that is known to miss its target, as docs/accuracy.md explains: the least or
    # the most that it may be without having got worse.
    known_low: float | None = None
    known_high: float | None = None

    @property
    def status(self) -> Literal["met", "known miss", "REGRESSED"]:
        if self.low <= self.value <= self.high:
            return "met"
        least = self.low if self.known_low is None else self.known_low
        most = self.high if self.known_high is None else self.known_high
        if least <= self.value <= most:
            return "known miss"
        return "REGRESSED"

    def row(self) -> list[str]:
        bounds = [
            f"{sign} {n:g}" for sign, n in ((">=", self.low), ("<=", self.high)) if math.isfinite(n)
        ]
        value = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3f}"
        return [
            self.case,
            self.name,
            value,
            ", ".join(bounds),
            self.status if bounds else "",
        ]


def compiled(source: Path, folder: Path) -> Path:
    """Statically, so that it runs in any guest."""
    program = folder / source.stem
    subprocess.run(["cc", "-O2", "-static", "-w", source, "-o", program], check=True)
    return program


def two_at_a_time(measure: Callable[[Case], list[Figure]], cases: Iterable[Case]) -> list[Figure]:
    with ThreadPoolExecutor(2) as pool:
        return [figure for figures in pool.map(measure, cases) for figure in figures]


def replace_rules(guest: Guest, rules: str) -> None:
    guest.check("auditctl -D")
    load_rules(guest, rules)


def per_call(output: str) -> float:
    """From the line that the loop prints."""
    timing = json.loads(next(line for line in output.splitlines() if line.startswith('{"calls"')))
    return float(timing["ns"] / timing["calls"])


def loop_cost(guest: Guest, workload: str = "getpid", calls: int = 50_000) -> float:
    """The best of three, in guest ns per call."""
    return min(per_call(guest.check(f"{LOOP} {workload} {calls}")) for _ in range(3))


@contextmanager
def in_background(guest: Guest, command: str, settle: int = 8) -> Iterator[None]:
    """Run a tool until the block ends, then interrupt it. Its output is in /tmp/background."""
    guest.check(
        f"setsid -f sh -c 'echo $$ >/tmp/pid; exec \"$@\"' - {command} >/tmp/background 2>&1;"
        f"sleep {settle}"
    )
    yield
    guest.check("pid=$(cat /tmp/pid); kill -INT $pid; while [ -d /proc/$pid ]; do sleep 1; done")


def run_auditlens(*words: str, stdin: str = "") -> str:
    """On this machine. Returns what it printed."""
    command = [sys.executable, "-m", "auditlens", *words]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def timed_command(*words: str) -> float:
    """Seconds that an auditlens command takes on this machine, start-up included."""
    start = time.perf_counter()
    run_auditlens(*words)
    return time.perf_counter() - start
