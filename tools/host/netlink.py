"""The kernel's audit status and rules. Only read requests are sent from here."""

from __future__ import annotations

from auditlens.analysis.rules.model import Rule, decode_rule
from auditlens.host.requests import (
    AUDIT_LIST_RULES,
    HEADER,
    NETLINK_AUDIT,
    NLM_F_REQUEST,
    ask,
    read_status,
)

__all__ = [
    "HEADER",
    "NETLINK_AUDIT",
    "NLM_F_REQUEST",
    "read_rule_data",
    "read_rules",
    "read_status",
]


def read_rule_data() -> list[bytes]:
    return ask(AUDIT_LIST_RULES)


def read_rules() -> list[Rule]:
    """Every loaded rule, list by list, each list in order of priority."""
    return [decode_rule(body) for body in read_rule_data()]
