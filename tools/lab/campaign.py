"""Many boots, one record each."""

from __future__ import annotations

import hashlib
import json
import shlex
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from pathlib import Path

from auditlens import store
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.records import NewerFormatError, parse_record, read_record
from auditlens.analysis.schema import Record
from auditlens.files import write_atomically
from auditlens.lab import churn
from auditlens.lab.audit import load_rules, set_usual_backlog, start_auditd
from auditlens.lab.guest import DEFAULT_TIMEOUT, Guest
from auditlens.lab.kernels import KERNELS
from auditlens.lab.machine import Machine

SETTINGS_FILE = ".lab-settings"
RECORD_SECONDS = 0.2


@dataclass(frozen=True)
class Campaign:
    machine: Machine
    rules: str
    folder: Path
    label: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    churn: int | None = None  # a seed; each boot derives its own

    def path(self, boot: int) -> Path:
        return self.folder / f"boot-{boot:03}.json"

    def _claim_folder(self) -> None:
        """Resuming with other settings would mix two experiments."""
        settings = json.loads(json.dumps(asdict(self.machine), default=str))
        settings.update(
            label=self.label,
            churn=self.churn,
            rules=hashlib.sha256(self.rules.encode()).hexdigest(),
        )
        if self.machine.kernel not in KERNELS:  # the same name may be a rebuilt kernel
            settings["kernel"] = hashlib.sha256(self.machine.images()[0].read_bytes()).hexdigest()
        marker = self.folder / SETTINGS_FILE
        if marker.exists() and any(self.folder.glob("boot-*.json")):
            earlier = json.loads(marker.read_bytes())
            if changed := [key for key in earlier if earlier[key] != settings.get(key)]:
                raise AuditlensError(
                    f"{self.folder} holds a run with other settings ({', '.join(changed)})",
                    "give the same options to resume it, or choose another folder",
                )
        write_atomically(marker, json.dumps(settings).encode())

    def _done(self, boot: int) -> bool:
        try:
            read_record(self.path(boot))
        except NewerFormatError:
            raise
        except AuditlensError:
            return False
        return True

    def pending(self, boots: int) -> list[int]:
        """The boots, from 1, that have no sound record yet."""
        self._claim_folder()
        return [boot for boot in range(1, boots + 1) if not self._done(boot)]

    def _record(self, guest: Guest, boot: int) -> Record:
        set_usual_backlog(guest)
        start_auditd(guest)
        seed = None if self.churn is None else self.churn * 1_000_000 + boot
        if seed is not None:
            guest.check(f"python3 -S -m auditlens.lab.churn {seed}")
        rule_errors = load_rules(guest, self.rules)
        command = f"auditlens record --partial -o - --duration {RECORD_SECONDS}"
        if self.label:
            command += f" --label={shlex.quote(self.label)}"
        record = parse_record(guest.check(command))
        record["lab"] = {
            "kernel": Path(self.machine.kernel).name,
            "userland": self.machine.userland,
            "boot": boot,
            "rule_errors": rule_errors,
        }
        if seed is not None:
            record["lab"]["churn"] = {"seed": seed, "objects": churn.OBJECTS, "freed": churn.FREED}
        return record

    def run(self, boots: list[int], jobs: int = 1) -> Iterator[Record]:
        """Yield each record once it is on disk. Stopping early kills the running guests."""
        running: set[Guest] = set()

        def boot_once(boot: int) -> Record:
            running.add(guest := Guest(self.machine, self.timeout))
            with guest:
                record = self._record(guest, boot)
            running.remove(guest)
            write_atomically(self.path(boot), store.encode(record))
            return record

        pool = ThreadPoolExecutor(jobs)
        try:
            for future in as_completed([pool.submit(boot_once, boot) for boot in boots]):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for guest in list(running):
                guest.kill()
            pool.shutdown()
