import os

from auditlens import store
from support.records import make_record


def at(second, **changes):
    return make_record() | {"recorded_at": f"2026-01-01T00:00:{second:02}Z", **changes}


def test_retention_deletes_only_this_hosts_oldest_records_and_abandoned_drafts(tmp_path):
    spared = [store.save(at(0, host="lab-2"), str(tmp_path)), tmp_path / "notes.json"]
    for path in (spared[1], draft := tmp_path / ".auditlens-x.tmp"):
        path.touch()
        os.utime(path, (0, 0))
    saved = [store.save(at(second), str(tmp_path), keep=2) for second in (1, 2, 3, 3)]
    assert set(tmp_path.iterdir()) == {*spared, *saved[2:]} and not draft.exists()
    assert saved[2] != saved[3]
    assert store.save(at(0), str(tmp_path), keep=1).exists()  # even if the clock went back


def test_a_layout_is_the_same_only_in_the_same_boot(tmp_path):
    path = store.save(at(1), str(tmp_path))
    assert store.same_layout(at(2), tmp_path) == path
    assert not store.same_layout(make_record((9, 1)), tmp_path)
    assert not store.same_layout(make_record(boot=1), tmp_path)
    path.write_text("{")
    assert not store.same_layout(at(2), tmp_path)
