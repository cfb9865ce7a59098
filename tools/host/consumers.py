"""Who reads audit's records, and what holds them up, as far as /proc shows it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from auditlens.analysis.profile_schema import Consumer
from auditlens.host import tasks
from auditlens.host.facts import read_text
from auditlens.host.requests import NETLINK_AUDIT

# Where a thread sleeps when the reader of its socket or pipe has stopped reading.
_BLOCKED_WRITES = ("sock_alloc_send_pskb", "unix_wait_for_peer", "pipe_write", "anon_pipe_write")
_READ_LOG_GROUP = 1


def _socket_inode(link: str) -> int | None:
    with suppress(OSError):
        target = os.readlink(link)
        if target.startswith("socket:["):
            return int(target[8:-1])
    return None


def _blocked_plugins(daemon: int, writer: str) -> list[int]:
    """The plugin behind the socket that this thread is writing to, or else all of them.

    auditd gives each plugin one end of a socket pair as its standard input, and the two ends of a
    pair get consecutive inode numbers.
    """
    plugins = [
        int(child)
        for thread in tasks.threads_of(daemon)
        for child in (read_text(f"{thread}/children") or "").split()
    ]
    call = (read_text(f"{writer}/syscall") or "").split()
    ours = _socket_inode(f"/proc/{daemon}/fd/{int(call[1], 16)}") if len(call) > 3 else None
    if ours is None:
        return plugins
    paired = [p for p in plugins if _socket_inode(f"/proc/{p}/fd/0") in (ours - 1, ours + 1)]
    return paired or plugins


def what_holds_up(daemon: int) -> Consumer | None:
    """What the daemon is doing at this moment. None if it has gone."""
    if not (threads := tasks.threads_of(daemon)):
        return None
    # Only the main thread reads from the kernel. Another one waits for the disk at every flush.
    state = tasks.task_state(threads[0])
    if state == "D":
        return {"kind": "disk", "detail": tasks.waits_in(threads[0])}
    for thread in threads:
        if tasks.waits_in(thread) in _BLOCKED_WRITES:
            names = map(tasks.name_of, _blocked_plugins(daemon, thread))
            return {"kind": "plugin", "detail": " or ".join(names)}
    return {"kind": "auditd", "detail": "" if state == "R" else tasks.waits_in(threads[0])}


class ListenerSocket(NamedTuple):
    """One that gets a copy of every record, as journald's does."""

    inode: int
    queued_bytes: int
    dropped: int  # since it was opened


def listener_sockets() -> list[ListenerSocket]:
    """The kernel sends copies in the host's network namespace only, and a unit may have its own."""
    found = []
    for line in (read_text("/proc/1/net/netlink") or "").splitlines()[1:]:
        _, protocol, _, groups, queued, *_, dropped, inode = line.split()
        if int(protocol) == NETLINK_AUDIT and int(groups, 16) & _READ_LOG_GROUP:
            found.append(ListenerSocket(int(inode), int(queued), int(dropped)))
    return found


def owner_of(inode: int) -> str | None:
    """Process 1 comes last, since systemd keeps a copy of the socket that journald reads."""
    oldest_first = tasks.newest_processes()[::-1]
    for pid in [*oldest_first[1:], *oldest_first[:1]]:
        with suppress(OSError):
            links = (f"/proc/{pid}/fd/{fd}" for fd in os.listdir(f"/proc/{pid}/fd"))
            if inode in map(_socket_inode, links):
                return tasks.name_of(pid)
    return None
