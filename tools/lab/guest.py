"""A running guest."""

from __future__ import annotations

import json
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditlens.analysis.errors import AuditlensError
from auditlens.lab.agent import pack, unpack
from auditlens.lab.cache_model import WINDOWS_FILE, Window, read_windows
from auditlens.lab.machine import Machine

DEFAULT_TIMEOUT = 300.0
CONSOLE_LINES = 60
SETTLE_SECONDS = 10  # the kernel's start-up work disturbs instruction counts until then


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


class _JsonSocket:
    """A socket that carries one JSON message per line."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self._pending = bytearray()

    def send(self, message: object, deadline: float) -> None:
        self._socket.settimeout(max(deadline - time.monotonic(), 1e-3))
        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, deadline: float) -> dict[str, Any]:
        while (end := self._pending.find(b"\n")) < 0:
            if (left := deadline - time.monotonic()) <= 0:
                raise socket.timeout
            self._socket.settimeout(left)
            if not (data := self._socket.recv(1 << 16)):
                raise ConnectionResetError
            self._pending += data
        line = self._pending[:end]
        del self._pending[: end + 1]
        # A serial port can emit stray bytes while the firmware and the kernel set it up.
        return dict(json.loads(line[line.index(b"{") :]))


class Guest:
    """Use as a context manager. Leaving it kills the guest, which keeps nothing."""

    def __init__(self, machine: Machine, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.machine = machine
        self.timeout = timeout
        self._qemu: subprocess.Popen[bytes] | None = None
        self._killed = False

    def __enter__(self) -> Guest:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="auditlens-")))
            self._windows = folder / WINDOWS_FILE
            self._logs = (folder / "console", folder / "qemu")
            channel, far_channel = map(stack.enter_context, socket.socketpair())
            monitor, far_monitor = map(stack.enter_context, socket.socketpair())
            fds = (far_channel.fileno(), far_monitor.fileno())
            with far_channel, far_monitor, self._logs[1].open("wb") as log:
                self._qemu = subprocess.Popen(
                    self.machine.command(folder, self._logs[0], *fds),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=fds,
                )
            stack.callback(self.kill)
            if self._killed:
                self.kill()
            self._channel, self._monitor = _JsonSocket(channel), _JsonSocket(monitor)
            with self._watchdog("booting", self.timeout) as deadline:
                self._channel.receive(deadline)
            (folder / "initramfs").unlink(missing_ok=True)
            self._qmp("qmp_capabilities")
            if self.machine.icount:
                self.check(f"sleep {SETTLE_SECONDS}")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def kill(self) -> None:
        """Any thread may call this, even before the guest has started."""
        self._killed = True
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()

    def console(self) -> list[str]:
        """The last lines from the guest's console and from QEMU."""
        text = "".join(log.read_text(errors="replace") for log in self._logs if log.exists())
        return text.splitlines()[-CONSOLE_LINES:]

    def modelled_windows(self) -> list[Window]:
        """All that the machine's cache model has counted so far, oldest first."""
        return read_windows(self._windows)

    @contextmanager
    def _watchdog(self, activity: str, timeout: float) -> Iterator[float]:
        try:
            yield time.monotonic() + timeout
        except socket.timeout:
            self.kill()
            raise AuditlensError(
                f"the guest was still {activity} after {timeout:g} s and was killed",
                "raise --timeout" + (", or drop --kvm" if self.machine.kvm else ""),
                self.console() or ["(its console is empty)"],
            ) from None
        except ConnectionError:
            self.kill()
            raise AuditlensError(
                f"the guest stopped while {activity}", "", self.console()
            ) from None

    def stream(
        self,
        command: str,
        sink: Callable[[str, bytes], object],
        stdin: bytes = b"",
        timeout: float | None = None,
    ) -> int:
        """Run a shell command, handing `sink` each piece of "stdout" and "stderr"."""
        with self._watchdog(f"running {command[:60]!r}", timeout or self.timeout) as deadline:
            self._channel.send({"command": command, "stdin": pack(stdin)}, deadline)
            while "status" not in (message := self._channel.receive(deadline)):
                for name, data in message.items():
                    sink(name, unpack(data))
        return int(message["status"])

    def run(self, command: str, stdin: bytes = b"", timeout: float | None = None) -> Result:
        output = {"stdout": bytearray(), "stderr": bytearray()}
        status = self.stream(command, lambda name, data: output[name].extend(data), stdin, timeout)
        return Result(status, *(data.decode(errors="replace") for data in output.values()))

    def check(self, command: str, stdin: bytes = b"", timeout: float | None = None) -> str:
        """The output of a command that must succeed."""
        result = self.run(command, stdin, timeout)
        if result.status:
            raise AuditlensError(
                f"in the guest, {command[:60]!r} ended with status {result.status}",
                "",
                (result.stderr or result.stdout).splitlines()[-CONSOLE_LINES:],
            )
        return result.stdout

    def put(self, path: str, data: bytes) -> None:
        self.check(f"cat >{shlex.quote(path)}", data)

    def _qmp(self, command: str, **arguments: str) -> object:
        with self._watchdog("answering on its monitor", self.timeout) as deadline:
            self._monitor.send({"execute": command, "arguments": arguments}, deadline)
            while not {"return", "error"} & (message := self._monitor.receive(deadline)).keys():
                pass
        return message.get("return", message.get("error"))

    def monitor(self, command: str) -> str:
        """Ask QEMU's monitor, which sees guest memory without the guest's help."""
        return str(self._qmp("human-monitor-command", **{"command-line": command}))
