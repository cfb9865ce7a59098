"""Noticing that the rules change, without listing them twice a second."""

from __future__ import annotations

from contextlib import suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.rules.model import LISTS, Rule, decode_rule
from auditlens.host import requests, symbols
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
        self._digest: int | None = None  # of the last listing, to spare decoding the same again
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

    def changed(self, list_anyway: bool, from_thread: bool) -> bool:
        """Since the last call. In a stall, the listing may have to wait for a later one."""
        before, self._traces = self._traces, self._read_traces()
        # The lists' ends also move when a watched file is replaced, so they only prompt a listing.
        changed = self._traces[:-1] != before[:-1]
        self._listing_owed |= self._traces != before or list_anyway
        if not self._listing_owed or requests.senders_asleep() >= MOST_SENDERS_ASLEEP:
            return changed
        with suppress(OSError):
            data = requests.ask(requests.AUDIT_LIST_RULES, from_thread)
            self._listing_owed = False
            if (digest := hash(tuple(data))) != self._digest:
                self._digest, rules = digest, [decode_rule(body) for body in data]
                if rules != self.rules:
                    self.rules, changed = rules, True
        return changed
