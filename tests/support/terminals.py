"""A shell on a pseudo-terminal, here or in a guest, and the screen that a user would see."""

import base64
import fcntl
import os
import select
import struct
import subprocess
import termios
import time
from contextlib import contextmanager

import pyte

PROMPT = "ready$"
SECOND_SCREEN = 1049 << 5  # pyte keeps private modes shifted
# The tests may run under nohup, or in the background, and a shell passes ignored signals on.
CLEAN = ["env", "--default-signal", "-u", "COLUMNS", "-u", "ENV"]
SHELL = [*CLEAN, f"PS1={PROMPT} ", "TERM=xterm", "dash", "-i"]
# It runs in a guest, and connects a shell's terminal to a named pipe and a file.
RELAY = f"""
import os, select
keys, output = os.open("/tmp/keys", os.O_RDWR), os.open("/tmp/output", os.O_WRONLY)
master, slave = os.openpty()
os.symlink(os.ttyname(slave), "/tmp/terminal")
if not os.fork():
    os.close(master)
    os.login_tty(slave)
    os.execvp("env", {SHELL})
while True:
    for fd in select.select([keys, master], [], [])[0]:
        os.write(master if fd == keys else output, os.read(fd, 65536))
""".encode()


class Seat:
    """What a user has: keys, a window's size, and the screen."""

    patience = 20

    def __init__(self, columns, lines):
        self.screen, self.received = pyte.Screen(columns, lines), b""
        self._stream = pyte.ByteStream(self.screen)
        self.resize(columns, lines)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        self._set_size(columns, lines)

    @property
    def lines(self):
        return [line.rstrip() for line in self.screen.display]

    @property
    def text(self):
        """As one line, so that it does not matter where a sentence wraps."""
        return " ".join(" ".join(self.lines).split())

    @property
    def is_restored(self):
        wraps = pyte.modes.DECAWM in self.screen.mode
        return wraps and SECOND_SCREEN not in self.screen.mode and not self.screen.cursor.hidden

    def until(self, wanted):
        """Wait for some text or for a condition, and then for the rest of what is being drawn."""
        deadline = time.monotonic() + self.patience
        while True:
            self.received += (data := self._read())
            self._stream.feed(data)
            if not data and (wanted in self.text if isinstance(wanted, str) else wanted()):
                return self.lines
            assert time.monotonic() < deadline, "\n".join([f"no {wanted!r} in:", *self.lines])

    def until_prompt(self):
        return self.until(lambda: self.lines[self.screen.cursor.y].endswith(PROMPT))


class LocalSeat(Seat):
    def __init__(self, master, slave, columns, lines):
        self._master, self._slave = master, slave
        super().__init__(columns, lines)

    def _set_size(self, columns, lines):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def _read(self):
        ready = select.select([self._master], [], [], 0.03)[0]
        return os.read(self._master, 65536) if ready else b""

    def type(self, keys):
        os.write(self._master, keys.encode())

    def settings(self):
        return termios.tcgetattr(self._slave)

    def foreground_job(self):
        return os.tcgetpgrp(self._master)


class GuestSeat(Seat):
    patience = 60

    def __init__(self, guest, columns, lines):
        self._guest = guest
        super().__init__(columns, lines)

    def _set_size(self, columns, lines):
        self._guest.check(f"stty -F /tmp/terminal cols {columns} rows {lines}")

    def _read(self):
        new = f"sleep 0.05; tail -c +{len(self.received) + 1} /tmp/output | base64"
        return base64.b64decode(self._guest.check(new))

    def type(self, keys):
        self._guest.put("/tmp/keys", keys.encode())

    def settings(self):
        return self._guest.check("stty -g -F /tmp/terminal")


@contextmanager
def local_seat(columns=80, lines=24):
    """Closing the terminal hangs up on the shell, and on what it runs."""
    master, slave = os.openpty()
    streams = {"stdin": slave, "stdout": slave, "stderr": slave}
    with subprocess.Popen(["setsid", "--ctty", *SHELL], **streams) as shell:
        try:
            seat = LocalSeat(master, slave, columns, lines)
            seat.until_prompt()
            yield seat
        finally:
            os.close(master)
            os.close(slave)
            shell.kill()


@contextmanager
def guest_seat(guest, columns=80, lines=24):
    guest.check("cd /tmp; rm -f keys terminal; mkfifo keys; : >output")
    guest.put("/tmp/relay.py", RELAY)
    with guest.running("python3 -S /tmp/relay.py"):
        guest.check("until [ -e /tmp/terminal ]; do sleep 0.1; done")
        seat = GuestSeat(guest, columns, lines)
        seat.until_prompt()
        yield seat
