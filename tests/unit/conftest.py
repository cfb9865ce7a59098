import pytest

from auditlens.host import facts


@pytest.fixture(autouse=True)
def usual_cache(monkeypatch):
    """Offline commands default to this machine's L1d, and no result here may depend on that."""
    monkeypatch.setattr(facts, "_l1d_shape", lambda core: (64, 8, 64))
