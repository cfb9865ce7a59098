"""Loading the programs of `top` with the best probes that attach, and pricing those probes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

from auditlens.analysis.rules.model import Rule
from auditlens.bench.safety import flood_risk
from auditlens.host import symbols
from auditlens.native import binary, run_json
from auditlens.probes.libbpf import BpfObject
from auditlens.probes.loaded import BpfError
from auditlens.probes.sites import ProbeSite, walk_sites
from auditlens.top.maps import TallyKind, TopMaps

# Program: the kernel function that it probes.
EVENT_PROBE = {"event": "audit_log_exit"}
RECORD_PROBES = {"record_end": "audit_log_end", "record_start": "audit_log_start"}
CHANGE_PROBE = {"rule_change": "audit_rule_change"}
CALIBRATION_CALLS, CALIBRATION_CALLS_IF_LOGGED = 1000, 10


@dataclass(frozen=True)
class Prices:
    added_ns: float = 0.0  # what a pair of probes adds to a syscall
    timed_ns: float = 0.0  # how much of that lies between their two readings of the clock


class Programs(BpfObject):
    """With no `site`, only the sampler."""

    def __init__(self, site: ProbeSite | None, rules: Sequence[Rule], btf: str | None) -> None:
        self.site, self.prices = site, Prices()
        self._idle = symbols.calibration_function() or ""
        functions = self._functions(site) if site else {}
        fentry = {name: at for name, at in functions.items() if name.startswith("fentry")}
        super().__init__("top", ["sample", "follow_fork", *functions], fentry, btf)
        try:
            self.maps = TopMaps(self)
            if site:
                with self.walks():
                    pass  # loading a program does not prove that it attaches
                self.prices = self._calibrate(site, rules)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Programs:
        return self

    def _functions(self, site: ProbeSite) -> dict[str, str]:
        self._pair = self._idle_pair = (f"{site.probe}_walk_entry", f"{site.probe}_walk_exit")
        if site.probe == "fentry":
            self._idle_pair = ("fentry_idle_entry", "fentry_idle_exit")
            if not site.shared:
                self._pair = ("fentry_plain_entry", self._pair[1])
        self._places = {}
        for name, function in {**EVENT_PROBE, **RECORD_PROBES, **CHANGE_PROBE}.items():
            if found := symbols.variants(function):
                typed = site.probe == "fentry" and function in found  # clones have no BTF
                self._places[name] = ("fentry" if typed else "kprobe", min(found, key=len))
        return {
            **dict.fromkeys(self._idle_pair, self._idle),
            **dict.fromkeys(self._pair, site.functions[0]),
            **{f"{kind}_{name}": function for name, (kind, function) in self._places.items()},
        }

    def _calibrate(self, site: ProbeSite, rules: Sequence[Rule]) -> Prices:
        """Run the same programs on a syscall that does nothing."""
        logged = flood_risk(rules, symbols.CALIBRATION_SYSCALL)
        calls = CALIBRATION_CALLS_IF_LOGGED if logged else CALIBRATION_CALLS

        def best_ns() -> float:
            return (
                float(
                    min(run_json([binary("loop"), "calibrate", str(calls)])["ns"] for _ in range(3))
                )
                / calls
            )

        bare = best_ns()
        self.maps.configure(count_walks=True)
        with ProbeSite(site.probe, (self._idle,)).attached(self, *self._idle_pair):
            probed = best_ns()
        self.maps.configure(count_walks=False)
        self.maps.next_epoch()
        walks = [tally for tally in self.maps.take_tallies() if tally.kind == TallyKind.WALK]
        if not (timed := sum(tally.timed for tally in walks)):
            raise BpfError(f"a {site.probe} attaches but never fires")
        inside = sum(tally.sum_ns for tally in walks) / timed
        return Prices(max(probed - bare, 2 * inside), inside)

    def walks(self) -> AbstractContextManager[None]:
        assert self.site
        return self.site.attached(self, *self._pair)

    @contextmanager
    def _entry_probes(self, functions: dict[str, str]) -> Iterator[None]:
        with ExitStack() as stack:
            for name, function in functions.items():
                if name not in self._places:
                    raise BpfError(f"the compiler inlined {function}")
                kind, symbol = self._places[name]
                stack.enter_context(self.attached(f"{kind}_{name}", symbol * (kind == "kprobe")))
            yield

    def events(self) -> AbstractContextManager[None]:
        return self._entry_probes(EVENT_PROBE)

    def records(self) -> AbstractContextManager[None]:
        return self._entry_probes(RECORD_PROBES)

    def rule_changes(self) -> AbstractContextManager[None]:
        return self._entry_probes(CHANGE_PROBE)


def load_programs(probe: str, rules: Sequence[Rule], btf: str | None) -> tuple[Programs, str]:
    """The programs, and if they are only the sampler, why."""
    reason = "the compiler inlined the walk, or left only a clone without BTF"
    for site in walk_sites(probe):
        try:
            return Programs(site, rules, btf), ""
        except BpfError as error:
            reason = f"no probe attaches ({site}: {error})"
    return Programs(None, rules, btf), reason
