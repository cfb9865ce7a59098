"""Taking readings of this host, and handing them to Prometheus."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import NoReturn

import prometheus_client
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from auditlens import recorder
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.gate.decision import Wish
from auditlens.analysis.incidents.reading import WatchReading
from auditlens.analysis.readings import Reading, Walks
from auditlens.analysis.schema import Record
from auditlens.export.metrics import exporter_metrics, host_metrics
from auditlens.export.watch_metrics import watch_metrics
from auditlens.host import checks
from auditlens.host.recording_lock import recording_lock
from auditlens.top.options import TopOptions
from auditlens.top.session import Session
from auditlens.top.summary import Summariser

LIVE_LATENCY_SECONDS = 0.1


class LiveHost:
    """Nothing stays loaded between readings, and each of them passes the gate anew."""

    def __init__(self, seconds: float, btf: str | None, wish: Wish = Wish.AUTO) -> None:
        checks.require(checks.ACCESS)
        self._seconds, self._walks = seconds, Walks()
        self._recording = recorder.RecordOptions(
            LIVE_LATENCY_SECONDS, partial=True, btf=btf, own_loop=False, wish=wish
        )
        self._profiling = TopOptions(btf=btf, wish=wish, read_log=False)  # no metric names a rule

    def read(self) -> Reading:
        record = recorder.collect(self._recording)
        self._walks.add(record["latency"])
        try:
            with recording_lock(), Session(self._profiling) as running:
                running.start()
                running.run(self._seconds)
                running.stop()
                record["profile"] = Summariser(running).profile(rows=1)
        except AuditlensError as error:
            record["not_measured"]["profile"] = str(error)
        return Reading(record, record if "profile" in record else None, self._walks)


def _own_cpu_s() -> float:
    used = os.times()
    return used.user + used.system + used.children_user + used.children_system


def _listen(registry: prometheus_client.CollectorRegistry, address: str, port: int) -> None:
    try:
        prometheus_client.start_http_server(port, address, registry)
    except OSError as error:
        raise AuditlensError(f"cannot listen on {address}:{port}: {error.strerror}") from error


class _Watched(Collector):
    """The layout's metrics take a model, so they are worked out once for each layout."""

    def __init__(self, read: Callable[[], WatchReading | None]) -> None:
        self._read = read
        self._of_the_host: tuple[Record | None, list[Metric]] = None, []

    def collect(self) -> list[Metric]:
        if not (reading := self._read()):
            return []
        if self._of_the_host[0] is not reading.record:
            self._of_the_host = reading.record, list(host_metrics(reading.record, bool(reading.hz)))
        return [*watch_metrics(reading, _own_cpu_s()), *self._of_the_host[1]]


def serve_watch(read: Callable[[], WatchReading | None], address: str, port: int) -> None:
    """From another thread, until this process ends."""
    registry = prometheus_client.CollectorRegistry()
    registry.register(_Watched(read))
    _listen(registry, address, port)


class _LatestReading(Collector):
    def __init__(self) -> None:
        self._metrics: list[Metric] = []

    def update(self, reading: Reading | None) -> None:
        self._metrics = list(exporter_metrics(reading, _own_cpu_s()))

    def collect(self) -> list[Metric]:
        return self._metrics


class Exporter:
    """A scrape gets the last reading, and never causes one."""

    def __init__(self, read: Callable[[], Reading]) -> None:
        self._read, self._latest = read, _LatestReading()
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self._latest)

    def text(self) -> bytes:
        """The metrics of one new reading."""
        self._latest.update(self._read())
        return prometheus_client.generate_latest(self._registry)

    def listen(self, address: str, port: int) -> None:
        _listen(self._registry, address, port)

    def keep_reading(self, interval: float, warn: Callable[[str], None]) -> NoReturn:
        while True:
            try:
                self._latest.update(self._read())
            except (AuditlensError, OSError) as error:
                warn(str(error))
                self._latest.update(None)
            time.sleep(interval)
