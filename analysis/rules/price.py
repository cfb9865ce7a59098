"""What a rule costs the kernel, in instructions.

The constants come from Debian's x86-64 6.12 on the instruction clock; `make bench ONLY=rules`
checks them. Other kernels differ by a common factor, mostly. The price of a label is a guess.
"""

from __future__ import annotations

from collections.abc import Sequence

from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.match import holds
from auditlens.analysis.rules.model import LABEL_FIELDS, Field, Rule

STEP = 8  # to pass an entry whose mask does not cover the syscall
EVALUATION = 46  # to enter and leave audit_filter_rules
_FIELD = 50
_FIELDS = {"dir": 37, "perm": 86, "exe": 110, **dict.fromkeys(LABEL_FIELDS, 150)}

HOOKS = 450  # on entry and exit, once there is any rule
NAME = 900  # to note one file that a call looks up

# Logging an event. `make bench ONLY=impact` checks these, on workloads that they did not come from.
_RECORDS = {"SYSCALL": 21_000, "PATH": 11_000, "EOE": 3_000}
_RECORD, _BYTE = 5_000, 10
_DAEMON_RECORD, _DAEMON_ENRICHING = 14_500, 10_000
_WAKE_UP, _WAKE_UP_ENRICHED = 38_000, 60_000
EVENTS_QUEUE_WITHIN = 100_000  # closer events than this share the daemons' waking


def formatting_price(record_types: Sequence[str], size: int) -> int:
    """What the caller pays to write the records of one event."""
    return sum(_RECORDS.get(name, _RECORD) for name in record_types) + _BYTE * size


def daemon_price(records: int, enriched: bool) -> int:
    """What kauditd and auditd pay to pass them on, once they are awake."""
    return records * (_DAEMON_RECORD + (_DAEMON_ENRICHING if enriched else 0))


def wake_up_price(enriched: bool) -> int:
    return _WAKE_UP_ENRICHED if enriched else _WAKE_UP


def event_price(names_a_file: bool) -> int:
    """All of the above, for a usual event in a RAW log."""
    types = ["SYSCALL", "PROCTITLE", "EOE", *(["CWD", "PATH"] if names_a_file else [])]
    formatting = formatting_price(types, 130 * len(types))
    return formatting + daemon_price(len(types), enriched=False) + wake_up_price(enriched=False)


def field_price(field: Field) -> int:
    return _FIELDS.get(field.name, _FIELD)


def evaluation_price(rule: Rule, event: Event) -> int:
    """Fields are tested in order, up to the first that fails. One that may fail is taken to."""
    price = EVALUATION
    for field in rule.fields:
        price += field_price(field)
        if not holds(field, event):
            break
    return price
