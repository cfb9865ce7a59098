"""Each set's room, and the quotas that `rules load` takes from it."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.quotas import MOST_IN_A_SET, plan_layout
from auditlens.analysis.records import parse_record
from auditlens.analysis.room import reserve, usual_room
from auditlens.analysis.skew import USUAL_STRUCT, analyse_layout, analyse_record
from support import FIXTURES
from support.records import BASE, addresses_for, make_record, write_records

ELSEWHERE = BASE + (1 << 30)
SETS = list(range(0, 64, 8))


def with_competitors(counts, shared=(), contexts=(0x400,), stack="fixed"):
    """The shared lines and the contexts are given as page offsets."""
    record = make_record(counts)
    record["competitors"] = {
        "shared": {f"v{n}": hex(ELSEWHERE + 4096 * n + at) for n, at in enumerate((0x80, *shared))},
        "stack": stack,
        "fields": [],
        "tasks": {
            "addresses": [[hex(ELSEWHERE + 0xC0), hex(2 * 4096 + at)] for at in contexts],
            "task_offsets": [0],
            "context_offsets": [0],
        },
    }
    return record


def test_real_addresses_decide_where_the_room_is():
    counts = (8, 6, 4, 4, 4, 4, 4, 3)
    assert analyse_record(make_record(counts)).verdict == "crowded"
    free = analyse_record(with_competitors(counts))
    assert (free.verdict, free.competitors_source) == ("fits", "addresses")
    taken = analyse_record(with_competitors(counts, shared=[0x200] * 3))
    assert (taken.verdict, taken.room[8], taken.overflow_lines) == ("crowded", 5, 0)
    assert [(found.set, len(found.members)) for found in taken.crowded_sets] == [(8, 6)]
    assert (taken.spread, taken.overflowing_sets) == (free.spread, [])


def test_a_narrow_fit_on_guessed_lines_is_a_close_call(cli, tmp_path):
    narrow, wide = (5, 5, 5, 5, 5, 4, 4, 4), (3, 5, 5, 5, 5, 5, 5, 4)
    assert not analyse_record(with_competitors(narrow)).close_call
    for counts, is_close in (narrow, True), (wide, False), ((9, *wide[1:]), False):
        (path := tmp_path / "addresses").write_text("\n".join(map(hex, addresses_for(counts))))
        words = ["skew", path, "--sets", 64, "--ways", 8]
        assert cli(*words, "--json").json["close_call"] is is_close
        assert ("a close call" in " ".join(cli(*words).stdout.split())) is is_close


@pytest.mark.parametrize(("unlucky", "verdict"), [(1, "fits"), (3, "crowded")])
def test_a_context_crowds_a_full_set_for_its_own_task_only(unlucky, verdict):
    contexts = [0x400] * unlucky + [0x800] * (4 - unlucky)
    skew = analyse_record(with_competitors((2, 2, 8, 2), contexts=contexts))
    assert skew.verdict == verdict
    assert skew.expected_misses_by_set[16] == pytest.approx(9 * unlucky / 4, abs=0.5)


@pytest.mark.parametrize(("stack", "share"), [("fixed", 0), ("random", 0.3), ("not random", 1)])
def test_the_stack_reaches_the_last_set_on_some_calls(stack, share):
    skew = analyse_record(with_competitors((0,) * 7 + (8,), stack=stack))
    assert skew.expected_misses == pytest.approx(9 * share, abs=0.6)


def test_a_layout_can_fit_low_syscalls_and_crowd_high_ones(cli, tmp_path):
    folder = write_records(tmp_path, [with_competitors((7, 4, 4), shared=[0x40] * 2)])
    result = cli("skew", folder / "r00000.json", "--json").json
    assert (result["verdict"], result["second_line"]["verdict"]) == ("fits", "crowded")
    assert "crowded for the rest" in " ".join(cli("skew", folder / "r00000.json").stdout.split())
    assert [cli("report", folder, "--fail-on", on).status for on in ("overflow", "crowded")] == [
        0,
        1,
    ]
    metrics = cli("export", folder).stdout
    misses = result["second_line"]["expected_misses"]
    assert f'auditlens_cache_expected_misses{{mask_line="second"}} {misses}' in metrics
    assert 'auditlens_cache_verdict{verdict="fits"} 1' in metrics


def test_the_lines_of_getpids_own_work_do_not_count_against_other_calls():
    record = with_competitors((2, 8, 2))
    record["competitors"]["shared"]["sys_call_table+312"] = hex(ELSEWHERE + 0x200)
    skew = analyse_record(record)
    assert (skew.verdict, skew.second_line.verdict) == ("crowded", "fits")


@settings(max_examples=60)
@given(st.lists(st.integers(0, 13), min_size=8, max_size=8), st.sampled_from([2, 8, 12]))
def test_fits_means_room_in_every_set_and_more_entries_never_help(counts, ways):
    skew = analyse_layout(addresses_for(counts), Geometry(ways=ways))
    if skew.verdict == "fits":
        assert not skew.crowded_sets and skew.entries <= skew.total_room
    longer = analyse_layout(addresses_for([counts[0] + 1, *counts[1:]]), Geometry(ways=ways))
    assert longer.expected_misses >= skew.expected_misses


def test_the_released_record_is_judged_with_the_reserve(cli):
    result = cli("skew", FIXTURES / "record-format-1.json", "--json").json
    assert (result["competitors_source"], result["room"][0]) == ("reserve", 5)


def test_the_kernels_release_shapes_the_reserve(cli, tmp_path):
    (path := tmp_path / "a").write_text(
        "\n".join(map(hex, addresses_for((5, 0, 0, 0, 0, 0, 0, 8))))
    )

    def misses(release):
        words = ["skew", path, "--sets", 64, "--ways", 8, "--kernel", release, "--json"]
        return cli(*words).json["expected_misses_by_set"]

    old, usual, new = map(misses, ("5.10.0-46-amd64", "6.12", "7.x"))
    assert old[56] < usual[56] == new[56] and old[0] == usual[0] < new[0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda found: found["shared"].update(v0="zz"),
        lambda found: found["tasks"].update(addresses=[]),
        lambda found: found["tasks"].update(addresses=[["0x10"]]),
        lambda found: found["tasks"].update(task_offsets=[0] * 10_000),
    ],
)
def test_damaged_competitors_are_refused(damage):
    record = with_competitors((4, 4))
    assert parse_record(json.dumps(record)) == record
    damage((record := copy.deepcopy(record))["competitors"])
    with pytest.raises(AuditlensError, match="damaged"):
        parse_record(json.dumps(record))


@pytest.mark.parametrize("ways", [8, 12])
@pytest.mark.parametrize("entries", [1, 20, 37, 45, 64, 77, 136, 256])
def test_quotas_fit_the_list_or_give_up_as_few_sets_as_will_do(entries, ways):
    geometry = Geometry(ways=ways)
    quotas = plan_layout(entries, SETS, reserve(geometry), USUAL_STRUCT).quotas
    assert sum(quotas.values()) >= entries and set(quotas) <= set(SETS)
    full = analyse_layout(addresses_for([quotas[index] for index in SETS]), geometry)
    if entries <= usual_room(geometry):
        assert full.verdict == "fits"
    else:
        given_up = [quota for quota in quotas.values() if quota > ways]
        assert max(given_up) <= MOST_IN_A_SET
        assert sum(given_up) - ways + 3 > (len(given_up) - 1) * MOST_IN_A_SET
        assert full.expected_misses < entries - 2 * ways


def test_a_rules_fields_must_avoid_only_the_sets_that_are_nearly_full():
    short, long = (plan_layout(n, SETS, reserve(Geometry()), USUAL_STRUCT) for n in (5, 46))
    assert {0, 8} <= long.tight_sets <= {*SETS, *(index + 1 for index in SETS)}
    assert short.tight_sets <= {0}


def test_lint_warns_of_a_list_that_fits_the_ways_but_not_the_room(cli, tmp_path):
    room = usual_room(Geometry())
    record = write_records(tmp_path, [make_record()]) / "r00000.json"
    for length, codes in ((room, []), (room + 1, ["crowded"]), (65, ["over-capacity"])):
        lines = (f"-a always,exit -F arch=b64 -S reboot -F auid={n}\n" for n in range(length))
        (tmp_path / "a.rules").write_text("".join(lines))
        found = cli("rules", "lint", tmp_path / "a.rules", "--record", record, "--json").json
        assert [finding["code"] for finding in found["findings"]] == codes
        shown = cli("rules", "cost", tmp_path / "a.rules", "--record", record).stdout
        assert ("within the" in shown) == (not codes)
