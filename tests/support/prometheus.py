"""Debian's Prometheus, unpacked into the lab's cache and run on loopback."""

import json
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

from auditlens.lab.cache import cached
from auditlens.lab.debian import Archive, unpack

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name):
    def build(folder):
        unpack(Archive("bookworm", "x86_64", folder / "apt").download("prometheus"), folder)

    return cached("prometheus-bookworm", build) / "usr/bin" / name


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def get(port, path):
    return _OPENER.open(f"http://127.0.0.1:{port}{path}", timeout=10).read().decode()


def eventually(attempt, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := attempt():
                return result
        time.sleep(0.3)
    return None


@contextmanager
def running(*command):
    with subprocess.Popen([str(word) for word in command]) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scraping(target_port, rules, folder):
    """Gives a function that runs a query."""
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [
            {"job_name": "auditlens", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    port = free_port()

    def query(expression):
        path = f"/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        return json.loads(get(port, path))["data"]["result"]

    with running(
        program("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ):
        yield query
