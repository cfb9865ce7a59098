"""A profile of an incident, taken as `top` takes one. It runs in a child process."""

from __future__ import annotations

from collections.abc import Callable

from auditlens.analysis.gate.decision import Choice, Way
from auditlens.analysis.gate.footprint import Work
from auditlens.analysis.profile_schema import Profile
from auditlens.gate import Gate, work
from auditlens.top.explaining import explain
from auditlens.top.observer import RULE_BYTES, RULE_LINES, Observer
from auditlens.top.options import TopOptions
from auditlens.top.session import Session
from auditlens.top.summary import Summariser
from auditlens.top.with_bpf import BpfObserver
from auditlens.watch.options import WatchOptions
from auditlens.watch.resident import Resident

LONGEST_SECONDS = 30.0
ROWS = 30  # of each table, so that a record stays small


class _Capture(Session):
    """It asks the kernel nothing anew, and loads nothing."""

    def __init__(self, gate: Gate, resident: Resident, options: WatchOptions) -> None:
        super().__init__(TopOptions(btf=options.btf, wish=options.wish))
        self._followed, self._resident = gate, resident

    def _open_gate(self) -> Gate:
        return self._followed

    def _choose(self, sampling: Work) -> Choice:
        if not self._resident.loaded:
            return self.gate.fall_back(sampling, self._resident.reason)
        choice = self.gate.fall_back(sampling + work.attaching(), "they were loaded beforehand")
        if choice.way is Way.NO_BPF:
            return Choice(Way.BPF, "attaching programs writes no BPF record", choice.records)
        return self.gate.fall_back(sampling, choice.reason)

    def _observer_with_bpf(self) -> Observer:
        assert self._resident.loaded
        self._resident.loaded.programs.maps.clear()
        return BpfObserver(self.gate, self.options, self._resident.loaded)


def capture(
    gate: Gate, resident: Resident, options: WatchOptions, ended: Callable[[], bool]
) -> Profile:
    with _Capture(gate, resident, options) as session:
        summariser = Summariser(session)
        session.start()
        session.run(LONGEST_SECONDS, ended)
        session.stop(job_ended=True)
        profile = summariser.profile(ROWS)
        if obstacle := session.obstacle_to_explaining(profile, options.rule_files):
            profile["not_measured"].update(dict.fromkeys((RULE_LINES, RULE_BYTES), obstacle))
        else:
            explain(profile, session, options.rule_files)
    del profile["processes"][ROWS:], profile["cgroups"][ROWS:]
    return profile
