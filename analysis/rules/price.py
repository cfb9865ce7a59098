"""What a rule costs the kernel, in instructions.

The constants come from Debian's x86-64 6.12 on the instruction clock; `make bench ONLY=rules`
checks them. Other kernels differ by a common factor, mostly. The price of a label is a guess.
"""

from __future__ import annotations

from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.match import holds
from auditlens.analysis.rules.model import LABEL_FIELDS, Field, Rule

STEP = 8  # to pass an entry whose mask does not cover the syscall
EVALUATION = 46  # to enter and leave audit_filter_rules
_FIELD = 50
_FIELDS = {"dir": 37, "perm": 86, "exe": 110, **dict.fromkeys(LABEL_FIELDS, 150)}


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
