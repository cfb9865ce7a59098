"""The program's entry point, which answers at once if this very process is caught in a stall.

Where a rule logs an administrator's every call and the backlog is full, the kernel lets through
some twenty syscalls a second. Importing the rest of auditlens would then take minutes, and lose
thousands of records. So this module, and the one that it uses, import next to nothing.
"""

import os
import sys
import time

TEST_OPENS = 10  # their records are more than the kernel's default backlog holds
HELD_SECONDS = 0.09  # the kernel waits 0.1 s for a daemon that does not read


def _own_calls_sleep() -> bool:
    for _ in range(TEST_OPENS):
        start = time.monotonic()
        try:
            os.close(os.open("/proc/self", os.O_RDONLY))
        except OSError:
            return False
        if time.monotonic() - start > HELD_SECONDS:
            return True
    return False


def _is_stopped(pid: int) -> bool:
    fd = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
    state = os.read(fd, 512).rpartition(b") ")[2][:1]
    os.close(fd)
    return state in (b"T", b"t")


def _stall_verdict() -> str:
    """Empty unless audit's status bears out that the backlog was what held this process."""
    from auditlens.host.requests import read_status

    try:
        status = read_status()
        stopped = bool(status["pid"]) and _is_stopped(status["pid"])
    except OSError:
        return ""
    if not stopped and not 0 < status["backlog_limit"] <= status["backlog"]:
        return ""
    if stopped:
        cause, step = "is stopped", f"Resume auditd: `kill -CONT {status['pid']}`."
    else:
        cause, step = "does not keep up", "Find what auditd waits for: its disk, or a plugin."
    return (
        f"backlog: Syscalls sleep on a full audit backlog, because auditd {cause}.\n\n"
        f"The backlog's limit is {status['backlog_limit']:,} records, and {status['lost']:,} were"
        " lost since boot.\n"
        "A rule logs auditlens's own calls, so they sleep too, and measuring loses more records.\n"
        f"Next: {step}\n"
    )


def _skip_the_launchers_folder() -> None:
    """Python looks there for each module that it imports, and a rule may log each look."""
    if sys.path and os.path.isfile(os.path.join(sys.path[0], "auditlens")):
        del sys.path[0]


def main() -> int:
    _skip_the_launchers_folder()
    words = sys.argv[1:] or ["top"]
    if words[0] == "top" and _own_calls_sleep() and (verdict := _stall_verdict()):
        # Any other option asks for something that only the whole program can give.
        if words[1:] == [] or (words[1] == "--duration" and len(words) == 3):
            sys.stdout.write(verdict)
            return 0
        sys.stderr.write(verdict)
    from auditlens import cli

    return cli.main()
