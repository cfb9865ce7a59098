"""The kernel's audit status and rules. Only read requests are ever sent."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator

from auditlens.analysis.rules.model import Rule, decode_rule

NETLINK_AUDIT = 9
AUDIT_GET, AUDIT_LIST_RULES = 1000, 1013
NLMSG_ERROR, NLMSG_DONE, NLM_F_REQUEST = 2, 3, 1
HEADER = struct.Struct("=IHHII")
TIMEOUT_SECONDS = 10
STATUS_FIELDS = (
    *("enabled", "failure", "pid", "rate_limit", "backlog_limit", "lost", "backlog"),
    *("feature_bitmap", "backlog_wait_time", "backlog_wait_time_actual"),
)


def _replies(request: int) -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_AUDIT) as link:
        link.settimeout(TIMEOUT_SECONDS)
        link.sendto(HEADER.pack(HEADER.size, request, NLM_F_REQUEST, 1, 0), (0, 0))
        while True:
            message = link.recv(1 << 16)  # audit sends one message per datagram
            kind, body = HEADER.unpack_from(message)[1], message[HEADER.size :]
            if kind == NLMSG_DONE:
                return
            if kind == NLMSG_ERROR:
                code = -struct.unpack_from("=i", body)[0]
                raise OSError(code, os.strerror(code))
            yield body


def read_status() -> dict[str, int]:
    """What `auditctl -s` shows. Older kernels lack the last fields."""
    values = memoryview(next(_replies(AUDIT_GET))).cast("I")
    return dict(zip(STATUS_FIELDS, values[1:]))


def read_rule_data() -> list[bytes]:
    return list(_replies(AUDIT_LIST_RULES))


def read_rules() -> list[Rule]:
    """Every loaded rule, list by list, each list in order of priority."""
    return [decode_rule(body) for body in read_rule_data()]
