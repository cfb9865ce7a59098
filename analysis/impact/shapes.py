"""Which arguments of a syscall name files, and which records it adds to an event."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple


class FileArgument(NamedTuple):
    descriptor: int | None  # the argument that holds the folder to start from, or the file itself
    name: int | None


_PATH, _AT, _DESCRIPTOR = FileArgument(None, 0), FileArgument(0, 1), FileArgument(0, None)
_FILES = {
    (_PATH,): """open creat mkdir mknod rmdir unlink truncate truncate64 chmod chown chown32 lchown
        lchown32 setxattr lsetxattr removexattr lremovexattr getxattr lgetxattr listxattr llistxattr
        readlink stat lstat stat64 lstat64 statfs access chdir chroot utime utimes umount2 execve
        acct swapon""",
    (_AT,): """openat openat2 mkdirat mknodat unlinkat fchmodat fchmodat2 fchownat readlinkat
        newfstatat fstatat64 statx faccessat faccessat2 utimensat futimesat execveat setxattrat
        getxattrat listxattrat removexattrat file_getattr file_setattr""",
    (_DESCRIPTOR,): "fchmod fchown fchown32 fsetxattr fgetxattr flistxattr fremovexattr",
    (FileArgument(None, 1),): "symlink mount inotify_add_watch",
    (FileArgument(1, 2),): "symlinkat",
    (_PATH, FileArgument(None, 1)): "rename link",
    (_AT, FileArgument(2, 3)): "renameat renameat2 linkat",
}
# These look up the folder, so a watch on it matches even if the file is not there.
_IN_A_FOLDER = """creat mkdir mkdirat mknod mknodat rmdir unlink unlinkat symlink symlinkat link
    linkat rename renameat renameat2"""
_LEAVE_LINKS = ("readlink", "lstat", "lchown", "lset", "lget", "llist", "lremove")
OPEN_FLAGS = {"open": 1, "openat": 2}  # openat2 has its flags in a struct
_OTHER_RECORDS = {
    "SOCKADDR": "bind connect accept accept4 getsockname getpeername",
    "IPC": "semop semtimedop semctl shmat shmctl msgsnd msgrcv msgctl",
    "OBJ_PID": "kill tkill tgkill ptrace",
    "FD_PAIR": "pipe pipe2 socketpair",
    "CAPSET": "capset",
}


@cache
def file_arguments(call: str) -> tuple[FileArgument, ...]:
    return next((shape for shape, names in _FILES.items() if call in names.split()), ())


@cache
def works_in_a_folder(call: str) -> bool:
    return call in _IN_A_FOLDER.split()


def follows_a_link(call: str) -> bool:
    """At the end of its name, unless a flag says otherwise."""
    return not (works_in_a_folder(call) or call.startswith(_LEAVE_LINKS))


@cache
def other_record(call: str) -> str | None:
    return next((record for record, names in _OTHER_RECORDS.items() if call in names.split()), None)
