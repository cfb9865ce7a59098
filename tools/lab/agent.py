"""Runs inside a guest: executes the host's commands, which arrive on a serial port.

Each message is a line of JSON. The host sends {"command", "stdin"}. The agent answers with any
number of {"stdout"} and {"stderr"} messages, then {"status"}. Bytes travel compressed, as base64.
"""

from __future__ import annotations

import base64
import json
import os
import select
import subprocess
import sys
import tty
import zlib
from typing import IO


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def _send(channel: IO[bytes], **message: object) -> None:
    channel.write(json.dumps(message).encode() + b"\n")
    channel.flush()


def _execute(command: str, stdin: bytes, channel: IO[bytes]) -> int:
    """Relay output until the shell exits, even if a job that it started holds the pipes."""
    with open(os.memfd_create("stdin"), "w+b") as source:
        source.write(stdin)
        source.seek(0)
        shell = subprocess.Popen(
            ["/bin/sh", "-c", command], stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
    assert shell.stdout and shell.stderr
    pipes = {shell.stdout.fileno(): "stdout", shell.stderr.fileno(): "stderr"}
    exited = os.pidfd_open(shell.pid)
    with shell:
        while (ready := select.select([*pipes, exited], [], [])[0]) != [exited]:
            for fd in pipes.keys() & ready:
                if data := os.read(fd, 1 << 16):
                    _send(channel, **{pipes[fd]: pack(data)})
                else:
                    del pipes[fd]
    os.close(exited)
    return shell.returncode


def serve(device: str) -> None:
    fd = os.open(device, os.O_RDWR | os.O_NOCTTY)
    tty.setraw(fd)
    with open(fd, "rb") as requests, open(os.dup(fd), "wb") as channel:
        _send(channel, status=0)
        for line in requests:
            request = json.loads(line)
            _send(channel, status=_execute(request["command"], unpack(request["stdin"]), channel))


if __name__ == "__main__":
    serve(sys.argv[1])
