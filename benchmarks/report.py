"""how `report --html` scales, over copies of one record with random layouts (wall clock)"""

from __future__ import annotations

import json
import random
import tempfile
from pathlib import Path

from benchmarks.harness import FIXTURES, Figure, timed_command


def _write(folder: Path, count: int) -> None:
    record, draw = json.loads((FIXTURES / "record-format-1.json").read_bytes()), random.Random(1)
    for boot in range(count):
        record["boot_id"] = f"{boot:032x}"
        record["bench"]["per_call"]["ns"] = draw.gauss(200, 10)
        for page, entry in enumerate(record["entries"], 1 << 40):
            entry["address"] = hex(4096 * page + 512 * draw.randrange(8))
        (folder / f"{boot}.json").write_text(json.dumps(record))


def run() -> list[Figure]:
    figures, seconds = [], []
    for count in (1000, 10_000):
        with tempfile.TemporaryDirectory() as name:
            _write(Path(name), count)
            page = Path(name, "page.html")
            seconds.append(timed_command("report", name, "--html", str(page)))
            figures += [
                Figure(f"{count:,} records", "seconds", seconds[-1]),
                Figure(f"{count:,} records", "page, MB", page.stat().st_size / 1e6, high=2),
            ]
    return [*figures, Figure("10,000 / 1,000", "time", seconds[1] / seconds[0], high=12)]
