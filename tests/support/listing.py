"""Audit's rules and settings in a guest, read with no code of ours."""

LIST_RULES = b"""
import socket, struct
link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 9)
link.setsockopt(socket.SOL_SOCKET, 33, 1 << 24)  # SO_RCVBUFFORCE
link.send(struct.pack("=IHHII", 16, 1013, 1, 0, 0))
while struct.unpack_from("=IH", message := link.recv(1 << 16))[1] != 3:
    print(message[16:].hex())
"""
SETTINGS = (
    *("enabled", "failure", "rate_limit", "backlog_limit", "backlog_wait_time"),
    "loginuid_immutable",
)


def audit_state(guest):
    """Each rule's bytes over netlink, in order, and the settings."""
    status = guest.status()
    return guest.check("python3 -S", LIST_RULES).split(), {name: status[name] for name in SETTINGS}
