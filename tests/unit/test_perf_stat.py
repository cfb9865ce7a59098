import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.perfstat import parse_perf_stat
from support import shared

HEADER = " Performance counter stats for './loop':\n\n"
COLUMNS = {
    "cycles": "cycles",
    "instructions": "instructions",
    "L1-dcache-load-misses": "l1d_misses",
}


def test_other_peoples_files_give_their_value_or_name_the_ambiguity():
    index = shared("perf-stat/SOURCES.tsv")
    for row in csv.DictReader(index.read_text().splitlines(), delimiter="\t"):
        text = index.with_name(row["file"]).read_text()
        for column, name in COLUMNS.items():
            right = row[column]
            if right.isdecimal():
                assert parse_perf_stat(text).counters[name] == int(right), row["file"]
            elif "=" not in right:
                result = parse_perf_stat(text)
                assert result.counters[name] is None
                assert result.not_measured[name] == right.replace("-", "not in the output")
            else:
                for part, value in (pair.split("=") for pair in right.split(";")):
                    choice = {"block": int(part[5:])} if part.startswith("block") else {"pmu": part}
                    assert parse_perf_stat(text, **choice).counters[name] == int(value)


def test_the_patch_series_table(cli):
    off, on = (
        shared("perf-stat/01-getpid-audit0.txt"),
        shared("perf-stat/02-getpid-audit1-42rules.txt"),
    )
    result = cli("perf-stat", off, on, "--calls", 10**7, "--json").json
    names = ("cycles", "instructions", "branches", "l1d_loads", "l1d_misses")
    assert [int(result["counters"][name]) for name in names] == [283, 417, 89, 123, 0]
    assert [int(result["second"]["counters"][name]) for name in names] == [836, 1999, 430, 471, 6]
    assert round(result["difference"]["ipc"], 2) == 2.86


counts = st.integers(1, 10**13)


@given(
    counts,
    counts,
    st.sampled_from(["", ",", ".", "'", "\u202f", "\u00a0"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_text_in_any_locale(cycles, instructions, group, end):
    rows = (
        f"{n:>20,}".replace(",", group) + f"      {event}   # 1,23 per cycles\n"
        for n, event in ((cycles, "cycles"), (instructions, "instructions"))
    )
    text = (
        "99 cycles of program output\n" + HEADER + "".join(rows) + "\n 1,5 seconds time elapsed\n"
    )
    result = parse_perf_stat(text.replace("\n", end))
    assert (result.counters["cycles"], result.counters["instructions"]) == (cycles, instructions)
    assert result.elapsed_ns == 1.5e9


@given(
    st.lists(st.lists(counts, min_size=2, max_size=2), min_size=1, max_size=4),
    st.sampled_from([",", ";", "\t", "|", "::", "json"]),
)
def test_intervals_cpus_and_levels_add_up(intervals, separator):
    lines = []
    for second, cpus in enumerate(intervals, 1):
        for cpu, value in enumerate(cpus):
            for event in ("cycles:u", "cycles:k"):
                row = {
                    "interval": second + 0.001,
                    "cpu": str(cpu),
                    "counter-value": f"{value}.000000",
                    "event": event,
                }
                cells = [
                    f"{second}.001000000",
                    f"CPU{cpu}",
                    str(value),
                    "",
                    event,
                    "1000",
                    "100.00",
                ]
                lines.append(json.dumps(row) if separator == "json" else separator.join(cells))
    result = parse_perf_stat("\n".join(lines))
    assert result.counters["cycles"] == 2 * sum(map(sum, intervals))
    assert not result.warnings


@pytest.mark.parametrize(
    "value, reason",
    [("<not counted>", "not counted"), ("<not supported>", "not supported"), ("0", "zero")],
)
def test_unknown_is_not_zero(value, reason):
    footer = "0.5 seconds time elapsed\n\n0.000555000 seconds user\n0.000000000 seconds sys\n"
    result = parse_perf_stat(f"{value} cycles\n{footer}")
    assert result.counters["cycles"] is None and reason in result.not_measured["cycles"]


def test_user_space_alone_is_warned_of():
    assert "cannot show audit's cost" in parse_perf_stat(HEADER + "5,000 cycles:u\n").warnings[0]


def test_scaled_hybrid_counts_are_not_added():
    text = HEADER + "3,000 cpu_atom/cycles/ (0.70%)\n5,000 cpu_core/cycles/ (99.30%)\n"
    assert "ambiguous" in parse_perf_stat(text).not_measured["cycles"]
    assert parse_perf_stat(text, pmu="cpu_core").counters["cycles"] == 5000


@pytest.mark.parametrize(
    "text, words",
    [
        ((HEADER + "1,000 cycles\n") * 2, "holds 2 runs"),
        ("8.36412E+09,,cycles,1,100.00\n", "is not a count"),
        ("hello\n", "no `perf stat` counts"),
    ],
)
def test_doubtful_files_are_refused(text, words):
    with pytest.raises(AuditlensError, match=words):
        parse_perf_stat(text)
