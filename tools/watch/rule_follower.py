"""Noticing that the rules change, without listing them twice a second."""

from __future__ import annotations

from contextlib import suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.model import LISTS, Rule, decode_rule
from auditlens.host import netlink, requests, symbols
from auditlens.host.kcore import KernelMemory
from auditlens.host.status import MOST_SENDERS_ASLEEP

# The kernel's variables, and their sizes. Each exit rule that is added uses up a priority, so even
# a change that is undone at once leaves a trace. Only the deletion of a rule from the middle of the
# user, exclude or filesystem list leaves none, and the next listing finds that.
_TRACES = {
    "prio_low": 8,
    "prio_high": 8,
    "audit_n_rules": 4,
    "audit_rules_list": max(LISTS) * symbols.LIST_HEAD_BYTES,  # all but the newest list
}


class RuleFollower:
    def __init__(self, rules: list[Rule]) -> None:
        self.rules = rules
        self._data: list[bytes] | None = None
        self._memory: KernelMemory | None = None
        known = symbols.audit_symbols()
        self._places = [(known[name], size) for name, size in _TRACES.items() if known.get(name)]
        if len(self._places) == len(_TRACES):
            with suppress(AuditlensError, OSError):
                self._memory = KernelMemory()
        self._traces = self._read_traces()
        self._listing_owed = True

    def close(self) -> None:
        if self._memory:
            self._memory.close()

    @property
    def sees_traces(self) -> bool:
        return self._memory is not None

    def _read_traces(self) -> list[bytes]:
        memory = self._memory
        return [memory.read(*place) for place in self._places] if memory else []

    def changed(self, list_anyway: bool) -> bool:
        """Since the last call. In a stall, the listing may have to wait for a later one."""
        before, self._traces = self._traces, self._read_traces()
        changed = self._traces != before
        self._listing_owed |= changed or list_anyway
        if not self._listing_owed or requests.senders_asleep() >= MOST_SENDERS_ASLEEP:
            return changed
        with suppress(OSError):
            data = netlink.read_rule_data()
            self._listing_owed = False
            if data != self._data:
                self._data, rules = data, [decode_rule(body) for body in data]
                if rules != self.rules:
                    self.rules, changed = rules, True
        return changed
