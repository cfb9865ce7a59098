"""Runs inside a guest: a fresh root with the paths that the rules name, and calls made in it."""

from __future__ import annotations

import ctypes
import fcntl
import os
import select
import shutil
import signal
import socket
import stat
import struct
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypedDict

from auditlens.native import binary

OWN = "/.trial"
SYSTEM, CALLER, LOOP = f"{OWN}/usr", f"{OWN}/caller", f"{OWN}/loop"
PLAIN_FILE, OTHER_NAME = f"{OWN}/files/file", f"{OWN}/other"
PASSED_FD = 100
_MOUNT_POINT = "/stage"
_LONGEST_CALL = 3.0  # seconds; a call that blocks is killed
_CLONE_NEWIPC = 0x08000000
_SET_FLAGS, _IMMUTABLE_AND_APPEND = 0x40086602, 0x30


class Subject(TypedDict):
    """The file that a call names."""

    path: str
    kind: int  # as in st_mode; 0 if it must be absent
    owner: list[int]
    mode: int
    folder_mode: int
    immutable: bool


class Action(TypedDict):
    program: str
    words: list[str]  # the arguments of tools/bench/caller.c
    auid: int
    subject: Subject | None
    descriptor: str | None  # what PASSED_FD is: "file" or "socket"


class Scene(TypedDict):
    directories: list[str]
    files: list[str]
    programs: list[str]
    users: dict[str, int]
    groups: dict[str, int]


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)


def _set_flags(fd: int, flags: int) -> None:
    with suppress(OSError):  # tmpfs has them from Linux 6.0
        fcntl.ioctl(fd, _SET_FLAGS, struct.pack("l", flags))


class Stage:
    def __init__(self, scene: Scene, own_task: int) -> None:
        self._own_task, self._auid = own_task, -1
        self._directories, self._programs = set(scene["directories"]), set(scene["programs"])
        for folder in (*scene["directories"], "/etc", "/dev", os.path.dirname(PLAIN_FILE)):
            os.makedirs(folder, exist_ok=True)
        Path("/etc/passwd").write_text(
            "".join(f"{name}:x:{n}:0::/:\n" for name, n in scene["users"].items())
        )
        Path("/etc/group").write_text(
            "".join(f"{name}:x:{n}:\n" for name, n in scene["groups"].items())
        )
        os.mknod("/dev/zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
        for path in (*scene["programs"], *scene["files"]):
            if not os.path.lexists(path):
                self._make(path, stat.S_IFREG)

    def _make(self, path: str, kind: int) -> None:
        """Every plain file can be executed."""
        with suppress(OSError):
            if path in self._directories or stat.S_IFMT(os.lstat(path).st_mode) == kind:
                return
        _remove(path)
        if kind == stat.S_IFREG:
            if path in self._programs:
                shutil.copy(CALLER, path)
            else:
                Path(path).write_text(f"#!{CALLER}\n")
        elif kind == stat.S_IFLNK:
            os.symlink(CALLER, path)
        elif kind == stat.S_IFDIR:
            os.mkdir(path)
        elif kind:
            os.mknod(path, kind, os.makedev(1, 3))

    def _reopen(self, path: str) -> None:
        if os.path.exists(path):
            os.chmod(path, 0o777)

    def _prepare(self, subject: Subject, descriptor: str | None, undo: ExitStack) -> None:
        path, folder = subject["path"], os.path.dirname(subject["path"])
        os.makedirs(folder, exist_ok=True)
        self._make(path, subject["kind"])
        undo.callback(_remove, OTHER_NAME)
        if subject["kind"] not in (0, stat.S_IFLNK):
            os.setxattr(path, "trusted.x", b"")
            os.chown(path, *subject["owner"])
            os.chmod(path, subject["mode"])
        if path in self._directories or path in self._programs:
            undo.callback(self._reopen, path)
        if descriptor == "file" and os.path.isfile(path) and path not in self._programs:
            fd = os.open(path, os.O_RDWR | os.O_APPEND)
            undo.callback(os.close, os.dup2(fd, PASSED_FD))
            os.close(fd)
        os.chmod(folder, subject["folder_mode"])
        undo.callback(os.chmod, folder, 0o777)
        for locked in (folder, path) if subject["immutable"] else ():
            if os.path.isdir(locked) or os.path.isfile(locked):
                undo.callback(os.close, fd := os.open(locked, os.O_RDONLY))
                _set_flags(fd, _IMMUTABLE_AND_APPEND)
                undo.callback(_set_flags, fd, 0)

    def _log_in(self, auid: int) -> None:
        """Children inherit it."""
        if auid != self._auid:
            with open(os.open("loginuid", os.O_WRONLY, dir_fd=self._own_task), "w") as stream:
                stream.write(str(auid))
            self._auid = auid

    def perform(self, action: Action) -> int | None:
        """Returns the id of the process that made the call, or None if it could not be set up."""
        with ExitStack() as undo, suppress(OSError):
            self._log_in(action["auid"])
            if (program := action["program"]) != CALLER:
                self._make(program, stat.S_IFREG)
            if action["descriptor"] == "socket":
                with socket.socket(socket.AF_UNIX) as opened:
                    undo.callback(os.close, os.dup2(opened.fileno(), PASSED_FD))
            if action["subject"]:
                self._prepare(action["subject"], action["descriptor"], undo)
            pid = os.posix_spawn(program, [program, *action["words"]], {}, setsid=True)
            undo.callback(os.close, ended := os.pidfd_open(pid))
            if not select.select([ended], [], [], _LONGEST_CALL)[0]:
                os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            return pid
        return None

    def auditctl(self, *words: str) -> subprocess.CompletedProcess[str]:
        """The guest's own, which here sees the stage's paths and users."""
        libraries = f"{SYSTEM}/lib/x86_64-linux-gnu"
        loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", libraries]
        command: Sequence[str] = [*loader, f"{SYSTEM}/sbin/auditctl", *words]
        return subprocess.run(command, capture_output=True, text=True, errors="replace")


@contextmanager
def staged(scene: Scene) -> Iterator[Stage]:
    """This process's root is the stage until the block ends."""
    os.umask(0)
    ctypes.CDLL(None).unshare(_CLONE_NEWIPC)  # or one pass would find the queues of the last
    own = _MOUNT_POINT + OWN
    script = (
        f"mkdir -p {_MOUNT_POINT} && mount -t tmpfs -o mode=777 stage {_MOUNT_POINT} && "
        f'mkdir -p {own}/usr && mount --bind /usr {own}/usr && cp "$@" {own}'
    )
    subprocess.run(["sh", "-c", script, "-", binary("caller"), binary("loop")], check=True)
    root, own_task = (os.open(path, os.O_RDONLY) for path in ("/", "/proc/self"))
    os.chroot(_MOUNT_POINT)
    os.chdir("/")
    try:
        yield Stage(scene, own_task)
    finally:
        os.fchdir(root)
        os.chroot(".")
        os.close(root)
        os.close(own_task)
        subprocess.run(["umount", "-l", _MOUNT_POINT], check=True)
