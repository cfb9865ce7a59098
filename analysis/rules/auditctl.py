"""What differs between releases of auditctl, other than the names that each knows."""

from __future__ import annotations

Version = tuple[int, ...]
OLDEST, NEWEST = (2, 8), (4, 2, 1)  # an unknown auditctl is taken to lie between these
LONGEST_LINE = 6142

MORE_FIELDS = (3, 0)  # saddr_fam, exe with !=, exe on the exclude list, and two long options
IO_URING_AND_ANY_CASE = (3, 1)  # the io_uring list, names of lists in any case, more exclude fields
STRIPS_CR = (3, 1, 1)  # augenrules does; `auditctl -R` never has
PERM_ADDS_CALLS = (3, 1, 3)
PERM_SKIPS_UNKNOWN_CALLS = (4, 0, 4)
PREPEND_DELETES, PREPEND_MENDED = (4, 0, 4), (4, 1, 1)  # in between, -A acts as -d
READS_NAMES_WITH_SPACES = (4, 2)  # augenrules

# What `-F perm=` adds to a rule's syscalls, and from which release.
_OPENS = "open openat openat2"
PERM_CALLS: dict[Version, dict[str, str]] = {
    PERM_ADDS_CALLS: {
        "x": "execve",
        "r": f"""{_OPENS} readlink readlinkat quotactl getxattr lgetxattr fgetxattr listxattr
            llistxattr flistxattr""",
        "w": f"""{_OPENS} creat link linkat symlink symlinkat unlink unlinkat mkdir mkdirat rmdir
            mknod mknodat rename renameat renameat2 acct swapon quotactl truncate ftruncate bind
            fallocate""",
        "a": """chmod fchmod fchmodat chown lchown fchown fchownat setxattr lsetxattr fsetxattr
            removexattr lremovexattr fremovexattr link linkat""",
    },
    (4, 0, 4): {"r": "getxattrat listxattrat", "a": "setxattrat removexattrat"},
    (4, 1, 2): {"r": "quotactl_fd file_getattr", "w": "quotactl_fd", "a": "fchmodat2 file_setattr"},
    (4, 2): {"x": "execveat", "r": "stat lstat fstat newfstatat statx"},
}


def version_text(version: Version) -> str:
    return ".".join(map(str, version))


def is_too_long(line: str) -> bool:
    return len(line.encode(errors="replace")) > LONGEST_LINE
