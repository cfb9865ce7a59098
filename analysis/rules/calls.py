"""The kernel's classes of syscalls, and which calls a rule can match.

Each class is the union over the kernels in VALID_KERNELS, and `in_some_classes` has the calls on
which those kernels differ. A guest test reads the real classes out of each kernel.

A set of calls is one integer: bit n stands for native syscall n, and bit 2048 + n for 32-bit
syscall n. So `&` gives the calls that two sets share, and `& ~` takes one set from another.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import NamedTuple

from auditlens.analysis import syscalls
from auditlens.analysis.rules.match import COMPARE
from auditlens.analysis.rules.model import ALL_SYSCALLS, PERMISSIONS, Rule, mask_of, syscalls_in

VALID_KERNELS = "5.10 to 7.3"
COMPAT_SHIFT = 2048  # in a set of calls, 32-bit ones take the bits from here up

OPEN_FLAGS = {"open": "a1", "openat": "a2", "openat2": "open_flags"}  # where each has its flags
CLASSES = {
    "x": "execve execveat",
    # The stat calls are in this class in Debian's 7.3, and not in its 6.12.
    "r": """open openat openat2 readlink readlinkat quotactl quotactl_fd getxattr lgetxattr
        fgetxattr getxattrat listxattr llistxattr flistxattr listxattrat file_getattr
        stat lstat fstat stat64 lstat64 fstat64 newfstatat fstatat64 statx""",
    "w": """open openat openat2 creat mkdir mkdirat mknod mknodat link linkat symlink symlinkat
        rename renameat renameat2 rmdir unlink unlinkat truncate truncate64 ftruncate ftruncate64
        fallocate bind socketcall acct swapon quotactl quotactl_fd""",
    "a": """chmod fchmod fchmodat fchmodat2 chown chown32 fchown fchown32 lchown lchown32 fchownat
        setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr
        removexattrat file_setattr link linkat""",
}
_IN_SOME_CLASSES = """openat2 fallocate quotactl_fd fchmodat2 getxattrat listxattrat setxattrat
    removexattrat file_getattr file_setattr stat lstat fstat stat64 lstat64 fstat64 newfstatat
    fstatat64 statx"""
LAUNCHES = tuple(CLASSES["x"].split())  # the calls that start a program
SIGNALS = "kill tkill tgkill"
NAME_A_FILE = " ".join(CLASSES.values()) + (
    """ statfs access faccessat faccessat2 chdir chroot utime utimes utimensat futimesat mount
    umount2 connect inotify_add_watch"""
)
# Busy calls that look up no path and ask no security module, so that the kernel raises no event of
# its own in them. The busiest come first. docs/rules.md has the evidence, and the one exception.
QUIET = """futex getpid gettid nanosleep sched_yield ppoll pselect6 epoll_pwait clock_gettime
    rt_sigprocmask rt_sigaction rt_sigreturn epoll_wait poll select gettimeofday times getrusage
    getcpu getppid getuid geteuid getgid getegid setitimer futex_waitv epoll_pwait2"""
# Those, and the busy calls that look up no path but can raise an event.
NAMELESS = f"""{QUIET} read pread64 readv preadv preadv2 recvfrom recvmsg recvmmsg lseek close
    clock_nanosleep epoll_ctl brk munmap madvise io_getevents getrandom timerfd_settime"""
BUSY = (
    f"{NAMELESS} write pwrite64 writev fstat mmap mprotect ioctl sendto sendmsg openat newfstatat"
)
# A write to a file such as uprobe_events looks up a path, and one to loginuid raises LOGIN.
WRITES = "write pwrite64 writev pwritev pwritev2"
LONGEST_LOGIN_WRITE = 34  # bytes; the kernel reads no more of what is written to loginuid


class Call(NamedTuple):
    number: int
    compat: bool

    def abi(self, machine: str) -> str:
        return syscalls.COMPAT_ABI[machine] if self.compat else machine

    def name(self, machine: str) -> str:
        return syscalls.name_of(self.number, self.abi(machine))

    def label(self, machine: str) -> str:
        return f"32-bit {self.name(machine)}" if self.compat else self.name(machine)

    @property
    def bit(self) -> int:
        return 1 << (self.number + COMPAT_SHIFT if self.compat else self.number)


def calls_in(bits: int) -> list[Call]:
    return [Call(n % COMPAT_SHIFT, n >= COMPAT_SHIFT) for n in syscalls_in(bits)]


def listed(bits: int, machine: str, most: int | None = None) -> str:
    """Such as "read, write and 3 more"."""
    names = [call.label(machine) for call in calls_in(bits)]
    more = len(names[most:]) if most else 0
    return ", ".join(names[:most]) + (f" and {more} more" if more else "")


def as_mask(bits: int) -> int:
    """The narrowest mask that covers these calls."""
    return (bits & ALL_SYSCALLS) | (bits >> COMPAT_SHIFT)


@cache
def named(names: str, machine: str) -> int:
    """The calls of both ABIs that have these names."""
    native, compat = (
        mask_of(table[name] for name in names.split() if name in table)
        for table in map(syscalls.numbers, (machine, syscalls.COMPAT_ABI[machine]))
    )
    return native | compat << COMPAT_SHIFT


@cache
def known_calls(machine: str) -> int:
    tables = map(syscalls.numbers, (machine, syscalls.COMPAT_ABI[machine]))
    native, compat = (mask_of(n for n in table.values() if n < COMPAT_SHIFT) for table in tables)
    return native | compat << COMPAT_SHIFT


def permitted(perm: int, machine: str) -> int:
    return named(" ".join(CLASSES[c] for c, bit in PERMISSIONS.items() if perm & bit), machine)


@cache
def in_some_classes(machine: str) -> int:
    """The calls that `perm` matches on some kernels, and not on others."""
    execveat = named("execveat", machine)
    known_to_execute = {"x86_64": execveat, "aarch64": execveat & ALL_SYSCALLS}.get(machine, 0)
    return named(_IN_SOME_CLASSES, machine) | (execveat & ~known_to_execute)


def covered(rule: Rule, machine: str, compat: bool = True) -> int:
    """The calls that pass a rule's mask and its `arch`."""
    shifts = {machine: 0}
    if compat:
        shifts[syscalls.COMPAT_ABI[machine]] = COMPAT_SHIFT
    bits = 0
    for abi, shift in shifts.items():
        code = syscalls.ABI_CODES[abi]
        if all(COMPARE[f.op](code, f.value) for f in rule.fields if f.name == "arch"):
            bits |= rule.mask << shift
    return bits


@lru_cache(1 << 16)
def reach(rule: Rule, machine: str, compat: bool = True) -> int:
    """The calls that can also pass its `perm`."""
    bits = covered(rule, machine, compat)
    for field in rule.fields:
        if field.name == "perm":
            bits &= permitted(int(field.value), machine)
    return bits


def enables_signal_records(rule: Rule, machine: str) -> bool:
    """The kernel logs a signal's target only while some rule covers a call that sends one."""
    return bool(covered(rule, machine) & named(SIGNALS, machine))
