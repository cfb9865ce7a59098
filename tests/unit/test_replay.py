"""What is replayed. How long it takes is a matter for `make bench`."""

from hypothesis import given
from hypothesis import strategies as st

from auditlens.analysis.geometry import Geometry
from auditlens.analysis.placement import even_positions, recorded_positions
from support.records import BASE, make_record, write_records

slots = st.lists(st.integers(0, 400), min_size=1, max_size=90, unique=True)


@given(slots)
def test_the_copy_keeps_offsets_and_the_even_layout_is_level(slots):
    geometry = Geometry()
    recorded = recorded_positions([BASE + 512 * slot for slot in slots], geometry, 408)
    even = even_positions(recorded, geometry, 408)
    assert [position % 4096 for position in recorded] == [slot % 8 * 512 for slot in slots]
    assert len(set(recorded)) == len(set(even)) == len(slots)
    counts = geometry.histogram(even)[::8]
    assert sum(counts) == len(slots) and max(counts) - min(counts) <= 1
    assert even_positions(even, geometry, 408) == even


def test_a_record_from_another_cache_is_replayed_with_a_warning(cli, tmp_path):
    record = make_record((10, 9, 3, 3, 3, 3, 3, 3))
    record["l1d"][0]["ways"] = 3
    done = cli(
        "replay", write_records(tmp_path, [record]) / "r00000.json", "--syscall", 257, "--json"
    )
    assert (done.json["source"], done.json["syscall"], done.json["entries"]) == (
        "replayed",
        257,
        37,
    )
    assert done.json["recorded_ns"] > 0 and done.json["even_ns"] > 0
    assert "differs from the record's (64 sets x 3 ways" in done.stderr
