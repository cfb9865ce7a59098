"""What differs between releases of auditctl, and between its syscall names and the kernel's."""

from __future__ import annotations

from functools import cache

from auditlens.analysis import syscalls

Version = tuple[int, ...]
OLDEST, NEWEST = (3, 0, 7), (4, 2, 1)  # an unknown auditctl is taken to lie between these
LONGEST_LINE = 6142

# From each release on, the highest syscall that has a name.
_HIGHEST = {
    (0,): 386, (3,): 435, (3, 0, 1): 441, (3, 0, 2): 442, (3, 0, 4): 447, (3, 0, 7): 449,
    (3, 0, 9): 450, (3, 1, 2): 451, (4,): 461, (4, 0, 2): 462, (4, 0, 4): 467, (4, 1, 1): 469,
    (4, 1, 3): 470, (4, 1, 4): 471,
}  # fmt: skip
# Names that only auditctl has, mostly of calls that the kernel has retired.
_OWN_NAMES = {
    "x86_64": """pread=17 pwrite=18 uselib=134 _sysctl=156 create_module=174 get_kernel_syms=177
        query_module=178 nfsservctl=180 getpmsg=181 putpmsg=182 afs_syscall=183 tuxcall=184
        security=185 vserver=236""",
    "i386": """break=17 stty=31 gtty=32 ftime=35 prof=44 lock=53 mpx=56 ulimit=58 uselib=86
        profil=98 idle=112 create_module=127 get_kernel_syms=130 bdflush=134 afs_syscall=137
        _sysctl=149 query_module=167 nfsservctl=169 getpmsg=188 putpmsg=189 madvise1=219
        vserver=273 sys_kexec_load=283 sched_rr_get_interval64=423""",
    "aarch64": "nfsservctl=42 getdents=61 pread=67 pwrite=68 newfstat=80",
    "arm": """time=13 umount=22 stime=25 alarm=27 utime=30 getrlimit=76 select=82 uselib=86
        readdir=89 mmap=90 socketcall=102 syscall=113 ipc=117 bdflush=134 llseek=140 newselect=142
        sysctl=149 nfsservctl=169 fadvise64_64=270 vserver=313 sync_file_range=341
        sched_rr_get_interval64=423""",
}
_NEVER_NAMED = ("uprobe", "uretprobe")

# What `-F perm=` adds to a rule's syscalls, and from which release.
_OPENS = "open openat openat2"
_PERM_CALLS: dict[Version, dict[str, str]] = {
    (3, 1, 3): {
        "x": "execve",
        "r": f"""{_OPENS} readlink readlinkat quotactl getxattr lgetxattr fgetxattr listxattr
            llistxattr flistxattr""",
        "w": f"{_OPENS} link linkat acct swapon quotactl truncate ftruncate bind fallocate",
        "a": """chmod fchmod fchmodat chown lchown fchown fchownat setxattr lsetxattr fsetxattr
            removexattr lremovexattr fremovexattr link linkat""",
    },
    (4, 0, 4): {"r": "getxattrat listxattrat", "a": "setxattrat removexattrat"},
    (4, 1, 2): {"r": "quotactl_fd file_getattr", "w": "quotactl_fd", "a": "fchmodat2 file_setattr"},
    (4, 2): {"x": "execveat", "r": "stat lstat fstat newfstatat statx"},
}
_WRITES_MISSING_FROM_4_0 = """creat mkdir mkdirat mknod mknodat rename renameat renameat2 rmdir
    symlink symlinkat unlink unlinkat"""


def version_text(version: Version) -> str:
    return ".".join(map(str, version))


@cache
def syscall_numbers(abi: str, version: Version) -> dict[str, int]:
    own = {n: int(v) for n, _, v in (pair.partition("=") for pair in _OWN_NAMES[abi].split())}
    highest = max(number for since, number in _HIGHEST.items() if version >= since)
    renamed = set(own.values()) - {219}  # i386 has both madvise and madvise1
    return own | {
        name: number
        for name, number in syscalls.numbers(abi).items()
        if number <= highest and number not in renamed and name not in _NEVER_NAMED
    }


@cache
def syscall_names(abi: str, version: Version) -> dict[int, str]:
    return {number: name for name, number in syscall_numbers(abi, version).items()}


def perm_syscalls(letter: str, version: Version) -> list[str]:
    lists = [calls.get(letter, "") for since, calls in _PERM_CALLS.items() if version >= since]
    if lists and letter == "w" and version not in ((4, 0), (4, 0, 0)):
        lists.append(_WRITES_MISSING_FROM_4_0)
    return " ".join(lists).split()


def prepend_deletes(version: Version) -> bool:
    return (4, 0, 4) <= version < (4, 1, 1)
