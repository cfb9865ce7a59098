"""Many boots, with a record for each layout that they draw."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from auditlens import store
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.records import NewerFormatError, parse_record, read_record
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.ruleset import parse_rules
from auditlens.analysis.schema import DRAWN_LABEL, PLACED_LABEL, Lab, Record
from auditlens.files import write_atomically
from auditlens.lab import churn
from auditlens.lab.audit import LOADED_FILE, load_rules, set_usual_backlog, start_auditd
from auditlens.lab.cache_model import WINDOWS_PER_LAYOUT, summarise_windows
from auditlens.lab.draws import RECORD_COMMAND, DrawPlan
from auditlens.lab.guest import DEFAULT_TIMEOUT, Guest
from auditlens.lab.kernels import KERNELS
from auditlens.lab.machine import Machine

SETTINGS_FILE = ".lab-settings"
_LATER_SETTINGS = {"cache_model": None, "draws": 1, "place": False}  # for a file that lacks them
RELOADED_FILE = "/tmp/reloaded.rules"


@dataclass(frozen=True)
class Campaign:
    machine: Machine
    rules: str
    folder: Path
    label: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    churn: int | None = None  # a seed; each boot derives its own
    draws: int = 1  # layouts in each boot
    place: bool = False  # follow each of them with `rules load`, and record that too

    def __post_init__(self) -> None:
        loads_again = self.draws > 1 or self.place
        if loads_again and parse_rules(f"-i\n{self.rules}", RuleHost()).settings.get("-e") == "2":
            raise AuditlensError(
                "these rules lock themselves, so a boot cannot load them twice",
                "take out `-e 2` for --draws and --place",
            )

    def paths(self, boot: int) -> list[Path]:
        """In the order in which the boot makes them."""
        draws = [f"-draw-{n:03}" for n in range(1, self.draws + 1)] if self.draws > 1 else [""]
        ways = ["", "-placed"] if self.place else [""]
        return [self.folder / f"boot-{boot:03}{draw}{way}.json" for draw in draws for way in ways]

    def _claim_folder(self) -> None:
        """Resuming with other settings would mix two experiments."""
        settings = json.loads(json.dumps(asdict(self.machine), default=str))
        settings.update(
            label=self.label,
            churn=self.churn,
            draws=self.draws,
            place=self.place,
            rules=hashlib.sha256(self.rules.encode()).hexdigest(),
        )
        if self.machine.kernel not in KERNELS:  # the same name may be a rebuilt kernel
            settings["kernel"] = hashlib.sha256(self.machine.images()[0].read_bytes()).hexdigest()
        marker = self.folder / SETTINGS_FILE
        if marker.exists() and any(self.folder.glob("boot-*.json")):
            earlier = {**_LATER_SETTINGS, **json.loads(marker.read_bytes())}
            if changed := [key for key in earlier if earlier[key] != settings.get(key)]:
                raise AuditlensError(
                    f"{self.folder} holds a run with other settings ({', '.join(changed)})",
                    "give the same options to resume it, or choose another folder",
                )
        write_atomically(marker, json.dumps(settings).encode())

    def _done(self, boot: int) -> bool:
        try:
            for path in self.paths(boot):
                read_record(path)
        except NewerFormatError:
            raise
        except AuditlensError:
            return False
        return True

    def pending(self, boots: int) -> list[int]:
        """The boots, from 1, that lack a sound record."""
        self._claim_folder()
        return [boot for boot in range(1, boots + 1) if not self._done(boot)]

    def _seed(self, boot: int) -> int | None:
        return None if self.churn is None else self.churn * 1_000_000 + boot

    def _label(self, placed: bool) -> str | None:
        """Placed layouts are a group of their own."""
        if not self.place:
            return self.label
        return ", ".join(filter(None, (self.label, PLACED_LABEL if placed else DRAWN_LABEL)))

    def _set_up(self, guest: Guest, boot: int) -> Lab:
        set_usual_backlog(guest)
        start_auditd(guest)
        if (seed := self._seed(boot)) is not None:
            guest.check(f"python3 -S -m auditlens.lab.churn {seed}")
        lab: Lab = {
            "kernel": Path(self.machine.kernel).name,
            "userland": self.machine.userland,
            "boot": boot,
            "rule_errors": load_rules(guest, self.rules),
        }
        if seed is not None:
            lab["churn"] = {"seed": seed, "objects": churn.OBJECTS, "freed": churn.FREED}
        return lab

    def _draw(self, guest: Guest, boot: int) -> list[dict[str, Any]]:
        place = f"auditlens rules load {RELOADED_FILE} --json"
        if model := self.machine.cache_model:
            place += f" --sets {model.sets} --ways {model.ways} --line {model.line}"
        plan = DrawPlan(
            RELOADED_FILE,
            self.draws,
            self._seed(boot),
            modelled=bool(model),
            place_command=place if self.place else None,
        )
        guest.check(f"echo -D | cat - {LOADED_FILE} >{RELOADED_FILE}")
        output = guest.check(
            "python3 -S -m auditlens.lab.draws",
            json.dumps(asdict(plan)).encode(),
            self.timeout * len(self.paths(boot)),
        )
        return [json.loads(line) for line in output.splitlines()]

    def _add_model(self, guest: Guest, records: list[Record], model: Geometry) -> None:
        """The modelled cache is the only one that the guest has, so it becomes the record's."""
        windows = guest.modelled_windows()
        if len(windows) != WINDOWS_PER_LAYOUT * len(records):
            raise AuditlensError(f"the cache model counted {len(windows)} windows of the loop")
        cpus = list(range(self.machine.cpus))
        for index, record in enumerate(records):
            own = windows[index * WINDOWS_PER_LAYOUT :][:WINDOWS_PER_LAYOUT]
            record["cache_model"] = summarise_windows(own, self.machine.arch)
            record["l1d"] = [
                {"sets": model.sets, "ways": model.ways, "line": model.line, "cpus": cpus}
            ]
            record["not_measured"].pop("l1d", None)

    def _records(self, guest: Guest, boot: int) -> list[Record]:
        lab = self._set_up(guest, boot)
        if self.machine.cache_model or len(self.paths(boot)) > 1:
            layouts = self._draw(guest, boot)
        else:
            layouts = [
                {"draw": 1, "placing": None, "record": json.loads(guest.check(RECORD_COMMAND))}
            ]
        records = []
        for layout in layouts:
            record = parse_record(json.dumps(layout["record"]))
            record["label"] = self._label(placed=bool(layout["placing"]))
            record["lab"] = {**lab, "draw": layout["draw"]}
            if placing := layout["placing"]:
                record["lab"]["placing"] = placing
            records.append(record)
        if self.machine.cache_model:
            self._add_model(guest, records, self.machine.cache_model)
        return records

    def run(self, boots: list[int], jobs: int = 1) -> Iterator[list[Record]]:
        """Yield each boot's records once they are on disk. Stopping early kills the guests."""
        running: set[Guest] = set()

        def boot_once(boot: int) -> list[Record]:
            running.add(guest := Guest(self.machine, self.timeout))
            with guest:
                records = self._records(guest, boot)
            running.remove(guest)
            for path, record in zip(self.paths(boot), records):
                write_atomically(path, store.encode(record))
            return records

        pool = ThreadPoolExecutor(jobs)
        try:
            for future in as_completed([pool.submit(boot_once, boot) for boot in boots]):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for guest in list(running):
                guest.kill()
            pool.shutdown()
