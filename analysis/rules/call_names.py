"""The names by which auditctl knows syscalls, which are not all the kernel's, and since when."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from auditlens.analysis import syscalls
from auditlens.analysis.rules.auditctl import OLDEST, Version

# From each release on, the highest syscall that has a name. From 424 up, all ABIs number alike.
_HIGHEST = {
    (3, 0): 435, (3, 0, 1): 441, (3, 0, 2): 442, (3, 0, 4): 447, (3, 0, 7): 449, (3, 0, 9): 450,
    (3, 1, 2): 451, (4, 0): 461, (4, 0, 2): 462, (4, 0, 4): 467, (4, 1, 1): 469, (4, 1, 3): 470,
    (4, 1, 4): 471,
}  # fmt: skip
_S390_HIGHEST = {OLDEST: 379, (2, 8, 5): 381, (3, 0, 4): 446}
_HIGHEST_BY_ABI: dict[str, dict[Version, int]] = {
    "x86_64": {OLDEST: 332, (2, 8, 5): 334},
    "i386": {OLDEST: 383, (2, 8, 5): 386},
    "aarch64": {OLDEST: 290, (2, 8, 5): 292, (3, 0, 4): 446},
    "arm": {OLDEST: 396, (2, 8, 2): 397, (2, 8, 5): 398, (3, 0): 435, (3, 0, 4): 446},
    "ppc": {OLDEST: 383, (2, 8, 5): 387, (3, 0): 387, (3, 0, 1): 387, (3, 0, 4): 446},
    "s390x": _S390_HIGHEST,
    "s390": _S390_HIGHEST,
}
# Names that came later than their numbers suggest. "time64" stands for the calls from 403 to 423.
_NUMA = "restart_syscall mbind get_mempolicy set_mempolicy migrate_pages"
_S390_LATE = f"""{_NUMA} lookup_dcookie move_pages s390_guarded_storage memfd_secret semget semctl
    shmget shmctl shmat shmdt msgget msgsnd msgrcv msgctl"""
_LATE: dict[str, dict[Version, str]] = {
    "x86_64": {(3, 0): "timerfd_create"},
    "i386": {(3, 0): "timerfd_create"},
    "arm": {(3, 0, 1): "time64", (4, 0, 3): "pselect6 ppoll epoll_pwait"},
    "ppc": {(4, 0, 3): f"{_NUMA} sys_debug_setcontext"},
    "s390x": {(4, 0, 3): f"{_S390_LATE} getdents64 semtimedop"},
    "s390": {(4, 0, 3): f"{_S390_LATE} time64"},
}
_TIME64 = range(403, 424)
# Names that only auditctl has, mostly of calls that the kernel has retired.
_RETIRED = """uselib=86 idle=112 create_module=127 get_kernel_syms=130 bdflush=134 afs_syscall=137
    _sysctl=149"""
_NEVER_BUILT = "break=17 stty=31 gtty=32 ftime=35 prof=44 lock=53 mpx=56 ulimit=58 profil=98"
_S390_OWN = (
    f"{_RETIRED} query_module=167 nfsservctl=169 pread=180 pwrite=181 getpmsg=188 putpmsg=189"
)
_OWN_NAMES = {
    "x86_64": """pread=17 pwrite=18 uselib=134 _sysctl=156 create_module=174 get_kernel_syms=177
        query_module=178 nfsservctl=180 getpmsg=181 putpmsg=182 afs_syscall=183 tuxcall=184
        security=185 vserver=236""",
    "i386": f"""{_RETIRED} {_NEVER_BUILT} query_module=167 nfsservctl=169 getpmsg=188 putpmsg=189
        madvise=219 madvise1=219 vserver=273 sys_kexec_load=283 sched_rr_get_interval64=423""",
    "aarch64": "nfsservctl=42 getdents=61 pread=67 pwrite=68 newfstat=80",
    "arm": """time=13 umount=22 stime=25 alarm=27 utime=30 getrlimit=76 select=82 uselib=86
        readdir=89 mmap=90 socketcall=102 syscall=113 ipc=117 bdflush=134 llseek=140 newselect=142
        sysctl=149 nfsservctl=169 fadvise64_64=270 vserver=313 sync_file_range=341
        sched_rr_get_interval64=423""",
    "ppc": f"""{_RETIRED} {_NEVER_BUILT} query_module=166 nfsservctl=168 pread=179 pwrite=180
        getpmsg=187 putpmsg=188 tuxcall=225 timerfd=306 perf_counter_open=319 semtimedop=392""",
    "s390x": _S390_OWN,
    "s390": f"{_S390_OWN} listns=470 rseq_slice_yield=471",
}
_NEVER_NAMED = ("uprobe", "uretprobe")


class Named(NamedTuple):
    number: int
    since: Version


@cache
def call_table(abi: str) -> dict[str, Named]:
    abi = "ppc" if abi == "ppc64le" else abi  # auditctl has one table for both
    own = {n: int(v) for n, _, v in (pair.partition("=") for pair in _OWN_NAMES[abi].split())}
    numbers = own | {
        name: number
        for name, number in syscalls.numbers(abi).items()
        if number not in own.values() and name not in _NEVER_NAMED
    }
    highest = _HIGHEST | _HIGHEST_BY_ABI[abi]
    late = {name: since for since, names in _LATE.get(abi, {}).items() for name in names.split()}
    table = {}
    for name, number in numbers.items():
        if releases := [since for since, most in highest.items() if number <= most]:
            since = late.get("time64" if number in _TIME64 else name, min(releases))
            table[name] = Named(number, since)
    return table


def safe_name(number: int, abi: str) -> str | None:
    """The kernel's name for the call, which Auditbeat goes by, if every auditctl knows it too."""
    name = syscalls.name_of(number, abi)
    return name if call_table(abi).get(name) == (number, OLDEST) else None
