import json
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from auditlens.cli import main
from support.guests import Pool
from support.packages import build

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Put the tests of one guest together, so that it boots once."""

    def guest_of(item):
        return item.callspec.params.get("guest", "") if hasattr(item, "callspec") else ""

    items.sort(key=guest_of, reverse=True)
    for item in filter(guest_of, items):
        item.add_marker(pytest.mark.xdist_group(guest_of(item)))


@pytest.fixture(scope="session")
def pool():
    guests = Pool()
    yield guests
    guests.close()


@pytest.fixture
def guest(pool, request):
    failures = request.session.testsfailed
    yield (booted := pool.get(request.param))
    booted.spoiled |= request.session.testsfailed > failures


@pytest.fixture
def own_guests(pool):
    """For tests that boot their own guests: free this worker's core."""
    pool.close()


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli(capfd):
    """Run a command on this machine. Never use it for one that probes the kernel."""

    def run(*words):
        return Outcome(main([str(word) for word in words]), *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    return build(tmp_path_factory.mktemp("dist"), "--no-report", "--release", "1", "2")
