"""One read request to the kernel's audit socket, without ever sleeping in the send.

While the backlog is over its limit, the kernel answers a request and then puts its sender to sleep
for up to a minute. No signal or socket timeout ends that sleep, and a sleeping thread would keep
this process from exiting. So a child process sends, and this one receives the answer.

`auditlens.start` uses this module when every syscall is slow, so it imports next to nothing.
"""

import _socket
import _thread
import errno
import itertools
import os
import struct
import time

NETLINK_AUDIT = 9
AUDIT_GET, AUDIT_LIST_RULES = 1000, 1013
NLMSG_ERROR, NLMSG_DONE, NLM_F_REQUEST = 2, 3, 1
HEADER = struct.Struct("=IHHII")
TIMEOUT_SECONDS = 10
ATTEMPTS = 4
STATUS_FIELDS = (
    *("enabled", "failure", "pid", "rate_limit", "backlog_limit", "lost", "backlog"),
    *("feature_bitmap", "backlog_wait_time", "backlog_wait_time_actual"),
)
_RECEIVE_BUFFER = 1 << 22  # the kernel grants as much of it as net.core.rmem_max allows
_LOWEST_PORT = 1 << 31
_HALF_A_SECOND = struct.pack("ll", 0, 500_000)

_senders: set[int] = set()  # children that have not been waited for
_serials = itertools.count(time.monotonic_ns())  # so each process counts from its own start


def _close_all_but(kept: int) -> None:
    try:
        highest = max(map(int, os.listdir("/proc/self/fd")))
    except FileNotFoundError:  # a chroot may have no /proc
        highest = kept
    os.closerange(0, kept)
    os.closerange(kept + 1, highest + 1)


def _send_from_child(link: _socket.socket, message: bytes) -> int:
    """Returns the child's process id. Its exit status is the errno of its send."""
    if child := os.fork():
        _senders.add(child)
        return child
    status = errno.EIO
    try:
        # While it sleeps, it must not hold the user's pipes, our locks or our probes.
        _close_all_but(link.fileno())
        link.sendto(message, (0, 0))
        status = 0
    except OSError as error:
        status = error.errno or status
    finally:
        os._exit(status)


def _send_from_thread(link: _socket.socket, message: bytes) -> int:
    """Returns 0, since there is no child."""

    def send() -> None:
        try:  # noqa: SIM105 (contextlib would be another import)
            link.sendto(message, (0, 0))
        except OSError:
            pass  # the receiver gives up in its own time

    _thread.start_new_thread(send, ())
    return 0


def _exit_status(sender: int) -> int:
    """0 unless the sender has ended, and failed."""
    if sender not in _senders:
        return 0
    try:
        ended, status = os.waitpid(sender, os.WNOHANG)
    except ChildProcessError:  # SIGCHLD is ignored, so the kernel has waited for it
        ended, status = sender, 0
    if ended:
        _senders.discard(sender)
    return os.WEXITSTATUS(status)


def senders_asleep() -> int:
    """How many earlier senders the kernel still holds."""
    for sender in list(_senders):
        _exit_status(sender)
    return len(_senders)


def _receive(link: _socket.socket, sender: int) -> bytes:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            return link.recv(1 << 16)  # audit sends one message per datagram
        except BlockingIOError:
            if code := _exit_status(sender):
                raise OSError(code, os.strerror(code)) from None
    raise OSError(errno.ETIMEDOUT, f"no answer in {TIMEOUT_SECONDS} s")


def _new_port() -> int:
    """A port that no earlier request has had, from above the range of process ids.

    The kernel goes on sending an abandoned answer to its port. Left to choose, it would give us
    that port again, and the old answer would overrun the new socket too.
    """
    return _LOWEST_PORT + next(_serials) % _LOWEST_PORT


def _exchange(request: int, from_thread: bool = False) -> list[bytes]:
    link = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, NETLINK_AUDIT)
    try:
        link.setsockopt(_socket.SOL_SOCKET, _socket.SO_RCVBUF, _RECEIVE_BUFFER)
        link.setsockopt(_socket.SOL_SOCKET, _socket.SO_RCVTIMEO, _HALF_A_SECOND)
        link.bind((_new_port(), 0))
        send = _send_from_thread if from_thread else _send_from_child
        sender = send(link, HEADER.pack(HEADER.size, request, NLM_F_REQUEST, 0, 0))
        bodies: list[bytes] = []
        while True:
            message = _receive(link, sender)
            _, kind, _, _, _ = HEADER.unpack_from(message)
            body = message[HEADER.size :]
            if kind == NLMSG_ERROR:
                code = -struct.unpack_from("=i", body)[0]
                raise OSError(code, os.strerror(code))
            if kind == NLMSG_DONE:
                return bodies
            bodies.append(body)
            if request == AUDIT_GET:  # its one message is not followed by NLMSG_DONE
                return bodies
    finally:
        link.close()


def ask(request: int, from_thread: bool = False) -> list[bytes]:
    """The bodies of the kernel's answer.

    If this process is held up for a tenth of a second, the kernel drops part of a long answer and
    reports ENOBUFS. Then the whole request is made again, as it is if our port was taken.

    A thread costs a tenth of what a child does, but can delay this process's exit by a minute. That
    suits a process that stays on and asks often, for as long as the backlog is calm.
    """
    senders_asleep()
    for _ in range(ATTEMPTS - 1):
        try:
            return _exchange(request, from_thread)
        except OSError as error:
            if error.errno not in (errno.ENOBUFS, errno.EADDRINUSE):
                raise
    return _exchange(request, from_thread)


def read_status(from_thread: bool = False) -> dict[str, int]:
    """What `auditctl -s` shows. Older kernels lack the last fields."""
    values = memoryview(ask(AUDIT_GET, from_thread)[0]).cast("I")
    return dict(zip(STATUS_FIELDS, values[1:]))
