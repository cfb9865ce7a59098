import random
import re
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.analysis.addresses import parse_addresses
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.skew import analyse_layout, analyse_record
from support import shared
from support.records import BASE, addresses_for, make_record, write_records

L1D = ["--sets", 64, "--ways", 8, "--line", 64]


@pytest.mark.parametrize(
    ("counts", "overflow", "verdict"),
    [
        ((3, 5, 5, 5, 5, 5, 5, 4), 0, "fits"),
        ((8, 8, 5, 4, 3, 3, 3, 3), 0, "crowded"),
        ((6, 5, 5, 5, 4, 4, 4, 4), 0, "crowded"),
        ((4, 4, 4, 6, 6, 5, 4, 4), 0, "fits"),
        ((10, 9, 3, 3, 3, 3, 3, 3), 3, "overflow"),
        ((12, 0, 0, 0, 0, 0, 0, 0), 4, "overflow"),
        ((8,) * 8, 0, "crowded"),
        ((9,) * 8, 8, "over-capacity"),
        ((0,) * 8, 0, "empty"),
    ],
)
def test_spread_and_overflow(counts, overflow, verdict):
    skew = analyse_layout(addresses_for(counts), Geometry())
    assert skew.histogram[::8] == list(counts)
    assert skew.spread == pytest.approx(statistics.pstdev(counts))
    assert (skew.overflow_lines, skew.verdict, skew.capacity) == (overflow, verdict, 64)
    assert (skew.second_line.from_syscall, skew.second_line.overflow_lines) == (128, 2 * overflow)


def test_the_references_agree_with_simulation():
    draw = random.Random(1)
    skews = [
        analyse_layout([BASE + 512 * draw.randrange(10**6) for _ in range(37)], Geometry())
        for _ in range(4000)
    ]
    assert skews[0].spread_best == pytest.approx(0.484, abs=0.001)
    assert skews[0].spread_random == pytest.approx(
        statistics.mean(s.spread for s in skews), abs=0.03
    )
    overflowing = statistics.mean(bool(s.overflow_lines) for s in skews)
    assert skews[0].overflow_chance == pytest.approx(overflowing, abs=0.02)


def test_unaligned_objects_reach_more_sets():
    skew = analyse_layout([BASE + 576 * n for n in range(20)], Geometry())
    assert (len(skew.reachable_sets), skew.capacity) == (64, 512)


def test_an_index_above_the_page_offset_is_uncertain():
    assert analyse_layout([BASE], Geometry(256, 4, 64)).uncertain
    assert not analyse_layout([BASE], Geometry(256, 4, 64, page_size=65536)).uncertain


def test_offsets_and_geometry_come_from_the_record():
    record = make_record((4, 9, 4, 4, 4, 4, 4, 4))
    record["layout"]["offsets"]["mask"] = 56
    record["l1d"] = [
        {"sets": 64, "ways": 8, "line": 64, "cpus": [7]},
        {"sets": 64, "ways": 12, "line": 64, "cpus": [record["bench"]["cpu"]]},
    ]
    skew = analyse_record(record)
    assert (skew.second_line.from_syscall, skew.verdict, skew.capacity) == (64, "fits", 96)


@pytest.mark.parametrize(("name", "mean"), [("debian-6.1.txt", 1.05), ("debian-6.12.txt", 0.65)])
def test_published_layouts(cli, name, mean):
    path = shared(f"layouts/{name}")
    spreads = [cli("skew", path, "--boot", n, *L1D, "--json").json["spread"] for n in range(1, 21)]
    assert statistics.mean(spreads) == pytest.approx(mean, abs=0.01)
    assert "--boot N" in cli("skew", path).stderr


def test_the_drawing_names_the_rules_in_a_crowded_set_as_text(cli, tmp_path):
    write_records(tmp_path, [make_record((4, 9, 4, 4, 4, 4, 4, 4), key="\x1b[2J")])
    shown = cli("skew", tmp_path / "r00000.json").stdout
    assert shown.startswith("This boot drew a bad layout")
    assert re.search(r"\n  8 +9 +[78] +9\.\d  █{21}[█▒]{3}\|▒▒▒\n", shown)
    assert "\x1b" not in shown and shown.count("-k \\x1b[2J") == 9


@given(
    st.lists(st.integers(0, 10**6), min_size=1, max_size=40, unique=True),
    st.sampled_from(["{:x}", "0x{:x}", "0X{:X}", "{:d}", '"0x{:x}"']),
    st.sampled_from(["\n", "\r\n", "\n\n", " ", ",", "; ", "\t"]),
    st.sampled_from(["", "Attaching 1 probe...\n", "# boot 12\n", "address\n", "2026 layout\n"]),
)
def test_addresses_read_the_same_however_they_are_written(slots, style, separator, title):
    addresses = [BASE + 512 * slot for slot in slots]
    assert parse_addresses(title + separator.join(map(style.format, addresses))) == addresses


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "holds no addresses"),
        ("ffff888010000000\n1.84466E+19\n", "line 2"),
        ("ffff888010000000 ffff88801000020g", "line 1"),
        ("ffff888010000000\nffff888010000000", "twice"),
        ("0x200\n" * 20000, "limit of 16,384"),
    ],
    ids=["empty", "rounded", "typo", "repeated", "too many"],
)
def test_bad_addresses_are_refused_by_name(text, words):
    with pytest.raises(AuditlensError, match=words):
        parse_addresses(text)


@pytest.mark.parametrize("sign", ["INCOMPLETE: the list has over 1024 entries", "Lost 7 events"])
def test_a_list_that_bpftrace_cut_short_is_refused(cli, tmp_path, sign):
    (tmp_path / "list").write_text(f"Attaching 1 probe...\n0xffff888010000200\n{sign}\n")
    assert "is not the whole list" in cli("skew", tmp_path / "list").stderr
