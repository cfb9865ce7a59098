"""What each command does once the gate has read the rules, as audit rules see it.

The counts are rounded up from audit.log under `-S all`, and tests/guest/test_footprint.py holds
them against it. They cover start-up and ten seconds of running. Python's own start, some 2,500
syscalls, comes before anything can be checked.
"""

from __future__ import annotations

import os
import platform

from auditlens.analysis import syscalls
from auditlens.analysis.gate.footprint import Calls, Work
from auditlens.analysis.schema import PROCESSES_SEARCHED
from auditlens.native import binary

KERNEL_BTF_PAGES = 1400  # sysfs gives a page for each read
MOST_PROGRAMS = 24  # that `top`, `doctor` or `record` loads


def plain_calls(program: str | None = None, times: int = 1, **counts: int) -> Work:
    """Calls that name no file."""
    return Work(tuple(Calls(name, n * times, program=program) for name, n in counts.items()))


def _cpus() -> int:
    return os.sysconf("SC_NPROCESSORS_ONLN")


def reading(path: str, files: int = 1, program: str | None = None) -> Work:
    """Small files like this one."""
    opening = Work((Calls("openat", files, path, "r", program=program),))
    return opening + plain_calls(program, files, newfstatat=2, lseek=1, read=2, close=1)


def launching(program: str, times: int = 1, libraries: int = 0) -> Work:
    program = os.path.realpath(program)
    parent = plain_calls(None, times, clone=1, pipe2=4, close=12, read=4, wait4=1, rt_sigaction=64)
    child = plain_calls(
        program, times, brk=5, mprotect=1, prlimit64=1, prctl=2, write=1, exit_group=1
    )
    # A dynamic loader also looks for libraries where they are not.
    loading = Work(
        (
            Calls("execve", times, program, "x", program=program),
            Calls("openat", times * libraries, "/usr/lib/absent", "r", True, program),
        )
    )
    linking = plain_calls(program, times * libraries, mmap=4, mprotect=1)
    return parent + child + loading + linking + reading("/usr/lib/any", times * libraries, program)


def _requests(count: int, rules: int) -> Work:
    """Netlink requests, each of which lists so many rules."""
    each = plain_calls(
        None, count, socket=1, setsockopt=2, bind=1, clone=1, sendto=1, close=2, wait4=1
    )
    return each + plain_calls(recvfrom=count * (rules + 1))


def loop(times: int = 1) -> Work:
    return launching(binary("loop"), times)


def describing_the_host() -> Work:
    """The facts in a record, and the list as kernel memory holds it."""
    return reading("/sys/devices/system/cpu/any", 40 + 6 * _cpus()) + reading("/proc/kcore")


def reading_the_list(rules: int) -> Work:
    """Five readings of each entry, and of its key."""
    return _requests(4, rules) + plain_calls(pread64=10 * rules + 8, readv=30)


def sampling(rules: int) -> Work:
    """`top`, less anything that needs BPF."""
    timers = plain_calls(None, _cpus(), perf_event_open=1, mmap=1, fcntl=1, munmap=1, close=2)
    polls = plain_calls(clock_nanosleep=50, pread64=60, ioctl=50, wait4=50, getdents64=200)
    polls += plain_calls(pselect6=50, write=15)  # of the live view
    files = reading("/proc/self/stat", 150) + reading("/proc/kcore") + reading(__file__, 10)
    return timers + polls + files + _requests(2, rules) + plain_calls(pread64=4 * rules, readv=60)


def _waking(seconds: float, **calls: int) -> Work:
    """`rules impact` does so some thirty times a second. A command is taken to last ten minutes."""
    return plain_calls(None, round(30 * min(seconds, 600)), clock_nanosleep=1, wait4=1, **calls)


def sampling_calls_with_bpf(seconds: float) -> Work:
    """It reads each sample with two calls, and then follows the links in its paths."""
    return (
        _waking(seconds, bpf=4)
        + plain_calls(bpf=10_000, newfstatat=6000, getppid=600)
        + reading("/proc/stat", 20)
    )


def sampling_calls_without_bpf(seconds: float) -> Work:
    counters = round(2 * _cpus() * 3 * min(seconds, 600))  # two a CPU, for each burst
    bursts = plain_calls(
        None, counters, perf_event_open=1, ioctl=2, mmap=1, fcntl=1, munmap=1, close=2
    )
    return (
        _waking(seconds, read=4 * _cpus())
        + bursts
        + plain_calls(getppid=600)
        + reading("/proc/self/status", 1000)
    )


def explaining(rule_files: str) -> Work:
    """After `top` has measured, it imports the readers of rules and logs, and reads the rules."""
    modules = reading(__file__, 60) + plain_calls(None, 60, newfstatat=3, ioctl=1, mmap=1, brk=1)
    return modules + reading(f"{rule_files}/any.rules", 30) + plain_calls(pread64=300)


def asking(rules: int) -> Work:
    """One request for audit's status, or for so many rules."""
    return _requests(1, rules) + reading("/proc/self/fd") + plain_calls(getdents64=2, exit_group=1)


def ticking(times: int) -> Work:
    """`watch` reads files that it keeps open, and looks at the log's size."""
    return plain_calls(None, times, clock_nanosleep=1, pread64=10, newfstatat=1, flock=2)


def forking() -> Work:
    return plain_calls(clone=1, mmap=1, munmap=1, wait4=60, kill=1, exit_group=1, getrandom=1)


def attaching() -> Work:
    """Half a minute of `top`'s bursts, with programs that are loaded already."""
    return plain_calls(bpf=5000, perf_event_open=_cpus() + 60, ioctl=100, close=100, flock=1)


def saving(folder: str) -> Work:
    """A file is written and renamed, and an older one is deleted."""
    has_old_calls = "rename" in syscalls.numbers(platform.machine())  # glibc prefers them
    names = ("rename", "unlink", "mkdir") if has_old_calls else ("renameat", "unlinkat", "mkdirat")
    path = os.path.join(os.path.abspath(folder), "any.json")
    changing = Work(tuple(Calls(name, 2, path, "wa") for name in ("openat", *names)))
    if "SUDO_UID" in os.environ:
        changing += Work((Calls("lchown" if has_old_calls else "fchownat", 2, path, "a"),))
    rest = plain_calls(write=2, fsync=4, getdents64=4, newfstatat=500)
    return changing + reading(folder, 4) + rest


def bpf() -> Work:
    """libbpf reads the kernel's BTF for each object, and loads small programs to test features."""
    processes = min(os.stat("/proc").st_nlink, PROCESSES_SEARCHED)  # it counts them as folders
    calls = plain_calls(
        bpf=1000 + processes // 4, read=4 * KERNEL_BTF_PAGES, perf_event_open=_cpus() + 12
    )
    return Work(programs=MOST_PROGRAMS) + calls + reading("/sys/kernel/btf/vmlinux", 8) + loop(12)
