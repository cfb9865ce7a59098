"""Adding and deleting rules over netlink. No other module sends a request that changes audit."""

from __future__ import annotations

import os
import socket
import struct
import time

from auditlens.analysis.gate.footprint import RECORDS_PER_CHANGE
from auditlens.analysis.rules.model import Field, Rule, decode_rule, encode_rule
from auditlens.host import requests
from auditlens.host.requests import HEADER, NETLINK_AUDIT, NLM_F_REQUEST, NLMSG_ERROR

AUDIT_ADD_RULE, AUDIT_DEL_RULE, NLM_F_ACK = 1011, 1012, 4
PLACEHOLDER_KEY = "auditlens-placeholder"
_IMPOSSIBLE_PID = 1 << 30
DRAIN_SECONDS, DRAIN_GAP = 3.0, 0.01


def placeholder(number: int) -> bytes:
    """A rule that holds a slot of the slab. No syscall walks its list, and it matches nothing."""
    fields = Field("pid", "=", _IMPOSSIBLE_PID + number), Field("key", "=", PLACEHOLDER_KEY)
    return encode_rule(Rule("user", "never", 0, fields))


def is_placeholder(data: bytes) -> bool:
    rule = decode_rule(data)
    return rule.list == "user" and rule.key == PLACEHOLDER_KEY


def backlog_drains() -> bool:
    """Wait a little, until the backlog is at most an eighth full."""
    deadline = time.monotonic() + DRAIN_SECONDS
    while time.monotonic() < deadline:
        status = requests.read_status()
        if not status["backlog_limit"] or 8 * status["backlog"] <= status["backlog_limit"]:
            return True
        time.sleep(DRAIN_GAP)
    return False


class RuleChanger:
    """Each change writes a CONFIG_CHANGE record, so it pauses for the daemon to take them."""

    def __init__(self, backlog_limit: int) -> None:
        self._link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_AUDIT)
        self._link.settimeout(requests.TIMEOUT_SECONDS)
        self._burst = max(backlog_limit // 8 // RECORDS_PER_CHANGE, 4) if backlog_limit else None
        self.changes = 0
        self.stalled = False  # then it no longer waits, so that the list is whole again soon

    def close(self) -> None:
        self._link.close()

    def _answer(self) -> int:
        while True:
            message = self._link.recv(1 << 16)
            _, kind, _, serial, _ = HEADER.unpack_from(message)
            if (kind, serial) == (NLMSG_ERROR, self.changes):
                return -int(struct.unpack_from("=i", message, HEADER.size)[0])

    def _send(self, request: int, rule: bytes) -> None:
        self.changes += 1
        if self._burst and self.changes % self._burst == 0 and not self.stalled:
            try:
                self.stalled = not backlog_drains()
            except OSError:
                self.stalled = True
        flags = NLM_F_REQUEST | NLM_F_ACK
        self._link.send(
            HEADER.pack(HEADER.size + len(rule), request, flags, self.changes, 0) + rule
        )
        if code := self._answer():
            raise OSError(code, os.strerror(code))

    def add(self, rule: bytes) -> None:
        """At the end of its list."""
        self._send(AUDIT_ADD_RULE, rule)

    def delete(self, rule: bytes) -> None:
        self._send(AUDIT_DEL_RULE, rule)
