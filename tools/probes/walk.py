"""A pair of probes around the walk of the exit list, and what the pair itself costs.

`latency` and `top` have programs of their own, and both attach and calibrate them here. To
calibrate, the same pair goes around a syscall that does nothing, and a loop makes that call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from auditlens.analysis.histogram import Timings
from auditlens.analysis.rules.model import Rule
from auditlens.bench.safety import flood_risk
from auditlens.host import symbols
from auditlens.native import binary, run_json
from auditlens.probes.loaded import BpfError, Loaded
from auditlens.probes.sites import ProbeSite

Opened = TypeVar("Opened")


class ProgramPair(NamedTuple):
    on_entry: str
    on_exit: str


class Effort(NamedTuple):
    """Of a calibration."""

    rounds: int
    calls: int  # in each round
    calls_if_logged: int  # where a rule could log them


THOROUGH = Effort(5, 2000, 4)  # where the cost comes off the main figure
QUICK = Effort(3, 1000, 10)  # where starting soon matters more


class Calibration(NamedTuple):
    timed_ns: float  # what the pair reports for a function that does nothing
    probed_call_ns: float  # what a whole call of that function takes, with the pair on it


class IdleLoop:
    """It calls a syscall whose body is a few instructions."""

    def __init__(self, rules: Sequence[Rule], effort: Effort) -> None:
        logged = flood_risk(rules, symbols.CALIBRATION_SYSCALL)
        self._calls = effort.calls_if_logged if logged else effort.calls
        self._rounds = effort.rounds

    def rounds(self) -> Iterator[float]:
        """Run each round in turn, and give its ns per call."""
        for _ in range(self._rounds):
            timing = run_json([binary("loop"), "calibrate", str(self._calls)])
            yield float(timing["ns"]) / self._calls


@contextmanager
def _attached(bpf: Loaded, site: ProbeSite, pair: ProgramPair) -> Iterator[None]:
    """The exit probe goes on first and comes off last, or a start time would go stale."""
    with ExitStack() as stack:
        for program, returns in ((pair.on_exit, True), (pair.on_entry, False)):
            if site.probe == "fentry":  # it was given its function when it was loaded
                stack.enter_context(bpf.attached(program))
                continue
            for function in site.functions:
                stack.enter_context(bpf.attached(program, function, returns=returns))
        yield


@dataclass(frozen=True)
class WalkProbe:
    site: ProbeSite
    on_walk: ProgramPair
    on_idle: ProgramPair  # an fentry program serves one function, so calibration has its own

    @property
    def _idle_site(self) -> ProbeSite:
        if not (function := symbols.calibration_function()):
            raise BpfError("this kernel has no function to calibrate the probes on")
        return ProbeSite(self.site.probe, (function,))

    @property
    def programs(self) -> list[str]:
        return [*self.on_walk, *self.on_idle]

    @property
    def fentry_functions(self) -> dict[str, str]:
        """By program. The loader needs them, where a kprobe names its function as it attaches."""
        if self.site.probe != "fentry":
            return {}
        return {
            **dict.fromkeys(self.on_walk, self.site.functions[0]),
            **dict.fromkeys(self.on_idle, self._idle_site.functions[0]),
        }

    def attached(self, bpf: Loaded) -> AbstractContextManager[None]:
        return _attached(bpf, self.site, self.on_walk)

    def try_attaching(self, bpf: Loaded) -> None:
        """Loading a program does not prove that it attaches."""
        with self.attached(bpf):
            pass

    def calibrate(self, bpf: Loaded, loop: IdleLoop, so_far: Callable[[], Timings]) -> Calibration:
        """`so_far` reads all that the pair has timed on the idle syscall."""
        call_ns, means, timings = [], [], Timings()
        with _attached(bpf, self._idle_site, self.on_idle):
            for ns in loop.rounds():
                call_ns.append(ns)
                before, timings = timings, so_far()
                if timings.timed > before.timed:
                    means.append((timings.sum_ns - before.sum_ns) / (timings.timed - before.timed))
        if not means:
            raise BpfError(f"a {self.site.probe} attaches but never fires")
        return Calibration(timings.steady_cost(min(means)), min(call_ns))


def first_that_attaches(
    sites: Iterable[ProbeSite], open_at: Callable[[ProbeSite], Opened]
) -> tuple[Opened | None, dict[ProbeSite, BpfError]]:
    """What `open_at` gave for the first site that works, and why the earlier ones did not."""
    failures: dict[ProbeSite, BpfError] = {}
    for site in sites:
        try:
            return open_at(site), failures
        except BpfError as error:
            failures[site] = error
    return None, failures
