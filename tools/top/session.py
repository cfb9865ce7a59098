"""Running a profile: what is attached when, and when the maps are read."""

from __future__ import annotations

import math
import os
import platform
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass

from auditlens.analysis.errors import AuditlensError
from auditlens.host import checks, netlink
from auditlens.probes.backends import choose_backend
from auditlens.probes.entries import Identities, ListReader
from auditlens.probes.loaded import BpfError
from auditlens.top.backlog import BacklogWatch
from auditlens.top.budget import Bursts
from auditlens.top.programs import load_programs
from auditlens.top.sampler import fill_parts, sampling
from auditlens.top.scope import Scope
from auditlens.top.totals import Totals

# How the budget is divided. The rest is for this process.
WALKS_SHARE, RECORDS_SHARE = 0.3, 0.2
HZ_PER_PERCENT, FASTEST_HZ = 297.0, 997.0  # odd rates do not beat with the kernel's tick
FIRST_WALKS_SECONDS = 0.2  # a first burst during a command's start-up would misjudge its rates
READ_SECONDS = 1.0
LONGEST_WAIT = 0.25


@dataclass(frozen=True)
class Options:
    budget: float | None = 1.0  # percent of a CPU; None keeps the probes attached
    probe: str = "auto"
    scope: Scope = Scope()  # noqa: RUF009
    btf: str | None = None


class Session:
    """As a context manager it loads the programs. `start` attaches them."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.hz = min(HZ_PER_PERCENT * (options.budget or 1), FASTEST_HZ)
        self.totals = Totals(platform.machine())
        self.bursts: dict[str, Bursts] = {}
        self.not_measured: dict[str, str] = {}
        self.identities: Identities | None = None
        self.rules_watched_s = 0.0
        self._stack, self._links = ExitStack(), ExitStack()
        self._changes = self._changes_read = 0
        self._walks_s = 0.0
        self._end: tuple[float, float] | None = None

    def __enter__(self) -> Session:
        checks.require((*checks.ACCESS, checks.check_audit, *checks.TRACING))
        with ExitStack() as stack:
            self.reader = stack.enter_context(
                ListReader(choose_backend("libbpf", self.options.btf))
            )
            self.programs, reason = load_programs(
                self.options.probe, netlink.read_rules(), self.options.btf
            )
            stack.enter_context(self.programs)
            stack.enter_context(self._links)
            if reason:
                self.not_measured.update(dict.fromkeys(("walks", "records"), reason))
            self.maps, target = self.programs.maps, self.programs.target
            self.maps.configure(
                text_base=fill_parts(self.programs),
                own_pid=os.getpid(),
                exit_list=self._exit_list() if target and target.shared else 0,
                scope=self.options.scope.apply(self.programs, self._links),
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _exit_list(self) -> int:
        """Without kallsyms the head shows only in a walk. If there is none, nothing needs it."""
        with suppress(AuditlensError):
            return self.reader.heads.walked
        return 0

    def _start_bursts(
        self,
        name: str,
        probes: Callable[[], AbstractContextManager[None]],
        run_ns: float,
        share: float,
    ) -> None:
        bursts = Bursts(
            probes,
            lambda on: self.maps.configure(**{f"count_{name}": on}),
            lambda: self.maps.meter(f"{name[:-1]}_runs"),
            run_ns / 1e9,
            share * self.options.budget / 100 if self.options.budget else math.inf,
        )
        try:
            bursts.start(FIRST_WALKS_SECONDS if name == "walks" else 0)
        except BpfError as error:
            self.not_measured[name] = str(error)
        else:
            self._links.callback(bursts.stop)
            self.bursts[name] = bursts

    def start(self) -> None:
        if self.programs.target:
            with suppress(BpfError):
                self._links.enter_context(self.programs.rule_changes())
        self._read_rules()
        self.backlog = BacklogWatch()
        self.maps.configure(auditd_pid=self.backlog.auditd_pid)
        if self.programs.target:
            pair_ns = self.programs.prices.added_ns
            self._start_bursts("records", self.programs.records, pair_ns / 2, RECORDS_SHARE)
            self._start_bursts("walks", self.programs.walks, pair_ns, WALKS_SHARE)
        self._timers = self._links.enter_context(sampling(self.programs, self.hz))
        self.startup_cpu_s = time.process_time()
        self._start = self._last_read = time.monotonic()

    def _read_rules(self) -> None:
        changes = sum(self.maps.meter("rule_changes"))
        try:
            self.identities = found = self.reader.identities()
        except AuditlensError as error:
            self.not_measured["rules"] = str(error)
            return
        self.not_measured.pop("rules", None)
        self.totals.rules.load(found.by_priority, found.buckets, found.rules)
        self._changes_read = changes

    def _read(self) -> None:
        """Rules are read again once they have stopped changing, as reading them is costly."""
        before, self._changes = self._changes, sum(self.maps.meter("rule_changes"))
        known = self._changes == self._changes_read
        self.totals.take(self.maps, known)
        if walks := self.bursts.get("walks"):
            self.rules_watched_s += (walks.watched_s - self._walks_s) * known
            self._walks_s = walks.watched_s
        if not known and (self._changes == before or self._end):
            self._read_rules()
        self.backlog.poll()
        self.maps.configure(auditd_pid=self.backlog.auditd_pid)
        self._last_read = time.monotonic()

    def run(self, seconds: float, ended: Callable[[], bool] = bool) -> None:
        """Keep the profile going for this long, or until `ended`."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not ended():
            time.sleep(max(min(left, LONGEST_WAIT, *(b.step() for b in self.bursts.values())), 0))
            self._timers.vary()
            if time.monotonic() - self._last_read >= READ_SECONDS:
                for bursts in self.bursts.values():
                    bursts.step()
                self._read()

    def stop(self) -> None:
        self._end = (time.monotonic(), time.process_time())
        self._links.close()
        self._read()

    def spent(self) -> tuple[float, float]:
        """Seconds that have been read from the maps, and this process's CPU seconds."""
        clock, cpu = self._end or (self._last_read, time.process_time())
        return max(clock - self._start, 1e-3), cpu - self.startup_cpu_s
