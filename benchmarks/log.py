"""`log` against aureport on a gigabyte, and on ten with no path repeated (wall clock)"""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from auditlens.lab.audit import AUDIT_LOG, load_rules, set_usual_backlog, start_auditd
from auditlens.lab.cache import cached
from auditlens.lab.guest import Guest
from auditlens.lab.image import unpack_packages
from auditlens.lab.machine import Machine
from benchmarks import floods
from benchmarks.harness import Figure

GIGABYTE = 10**9
MOST_MEGABYTES = 300
SUMMARIES = ("--key", "--executable", "--syscall")


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def _cost(command: Sequence[str | Path]) -> Cost:
    """GNU time's figure for memory: a child of this process would start out as large as it is."""
    start = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, check=True)
    return Cost(time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout)


def _aureport(suite: str) -> list[str | Path]:
    """Unpacked, not installed. With a file to read, it does not talk to the kernel."""
    arch = platform.machine()

    def build(folder: Path) -> None:
        unpack_packages(suite, arch, ["auditd"], folder)

    root = cached(f"aureport-{suite}-{arch}", build) / "root"
    libraries = root / "usr/lib" / f"{arch}-linux-gnu"
    return [
        next(libraries.glob("ld-linux*")),
        "--library-path",
        libraries,
        root / "usr/sbin/aureport",
    ]


def _real_log() -> bytes:
    """Two floods on a real kernel, in the format that distributions ship."""
    with Guest(Machine("6.12"), 600) as guest:
        set_usual_backlog(guest)
        start_auditd(guest, "ENRICHED")
        floods.stage(guest, floods.RUNTIME)
        load_rules(guest, floods.RUNTIME.rules + floods.AGENT.rules)
        guest.check(f"sleep 1; : >{AUDIT_LOG}; sh flood.sh; {floods.AGENT.script}")
        return floods.fetch_log(guest)


def _template(real: bytes, unique_paths: bool) -> bytes:
    """The log, with @TIME for its seconds, and @COPY before its serial numbers and in its paths."""
    events: dict[bytes, int] = {}
    lines = []
    for line in real.splitlines(keepends=True):
        stamp = re.findall(rb"audit\(\S+\)", line)[0]
        number = events.setdefault(stamp, len(events))
        line = line.replace(stamp, b"audit(@TIME.%03d:@COPY%04d)" % (number // 10, number))
        if unique_paths:  # before the last part of the name
            line = re.sub(rb'( name="/[^"]*?)([^/"]*/?")', rb"\g<1>@COPY%04d\2" % number, line)
        lines.append(line)
    return b"".join(lines)


def _repeat(real: bytes, path: Path, size: int, unique_paths: bool) -> None:
    template = _template(real, unique_paths)
    with path.open("wb") as stream:
        for copy in range(1, size // len(template) + 2):
            text = template.replace(b"@TIME", b"%d" % (1_700_000_000 + copy))
            stream.write(text.replace(b"@COPY", b"%05d" % (10_000 + copy)))


def _ours(path: Path, *options: str | Path) -> Cost:
    return _cost([sys.executable, "-m", "auditlens", "log", path, "--json", *options])


def _from_the_disk(path: Path) -> Cost:
    """The page cache keeps all of the small log and only parts of the large, so both leave it."""
    with path.open("rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return _ours(path)


def _against_aureport(path: Path) -> list[Figure]:
    ours = min(_ours(path) for _ in range(2))
    figures = [
        Figure("1 GB", "log, seconds", ours.seconds),
        Figure("1 GB", "log, MB", ours.megabytes, high=MOST_MEGABYTES),
    ]
    counts = {row["key"]: row["events"] for row in json.loads(ours.output)["keys"] if row["key"]}
    for suite, case in (("bookworm", "1 GB, aureport 3.0"), ("trixie", "1 GB, aureport 4.0")):
        theirs = [
            _cost([*_aureport(suite), "--input", path, one, "--summary"]) for one in SUMMARIES
        ]
        listed = {
            key.decode(): int(n) for n, key in re.findall(rb"(?m)^(\d+)  (\S+)$", theirs[0].output)
        }
        seconds = [cost.seconds for cost in theirs]
        figures += [
            Figure(case, "three summaries, seconds", sum(seconds)),
            Figure(case, "log / three summaries", ours.seconds / sum(seconds), high=1),
            Figure(case, "log / the quickest one", ours.seconds / min(seconds), high=1),
            Figure(case, "counts by key are equal", counts == listed, low=1),
        ]
    exported = _ours(path, "--parquet", os.devnull)
    return [
        *figures,
        Figure("1 GB, --parquet", "seconds", exported.seconds),
        Figure("1 GB, --parquet", "MB", exported.megabytes, high=MOST_MEGABYTES),
    ]


def run() -> list[Figure]:
    real, costs = _real_log(), []
    with tempfile.TemporaryDirectory() as folder:
        _repeat(real, path := Path(folder, "audit.log"), GIGABYTE, unique_paths=False)
        figures = _against_aureport(path)
        for size in (GIGABYTE, 10 * GIGABYTE):
            _repeat(real, path, size, unique_paths=True)
            costs.append(min(_from_the_disk(path) for _ in range(3)))
    one, ten = costs
    case = "unique paths"
    return [
        *figures,
        Figure(case, "1 GB, seconds", one.seconds),
        Figure(case, "10 GB / 1 GB, time", ten.seconds / one.seconds, high=12),
        Figure(case, "10 GB, MB", ten.megabytes, high=MOST_MEGABYTES),
        Figure(case, "10 GB / 1 GB, memory", ten.megabytes / one.megabytes, high=1.2),
    ]
