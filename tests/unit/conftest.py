import pytest

from auditlens.host import facts
from support.logs import assert_adds_up


@pytest.fixture(autouse=True)
def usual_cache(monkeypatch):
    """Offline commands default to this machine's L1d, and no result here may depend on that."""
    monkeypatch.setattr(facts, "_l1d_shape", lambda core: (64, 8, 64))


@pytest.fixture
def read_log(cli, tmp_path):
    """Run `log` on some text, and check that its bytes add up."""

    def run(text, *options):
        data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
        (file := tmp_path / "given.log").write_bytes(data)
        done = cli("log", file, "--json", *options)
        assert done.status == 0, done.stderr
        assert_adds_up(done.json, len(data))
        return done.json

    return run
