import json
import subprocess
import sys

import pytest
from scipy import stats

from auditlens.analysis import load_boots, load_entries, load_latency
from auditlens.cli import COMMANDS
from auditlens.report.text import number
from support import FIXTURES
from support.records import make_record, write_records


def ladder(**options):
    """Ten boots with more and more entries in one set, and cycles that follow."""
    return [
        make_record(
            (n + 4, 4, 4, 4, 4, 4, 4, 13 - n), n, cycles=700.0 + n * n, l1d_misses=n, **options
        )
        for n in range(10)
    ]


def test_boots_come_worst_first_with_their_correlation(cli, tmp_path):
    result = cli("report", write_records(tmp_path, ladder()), "--json").json
    order = [boot["expected_misses"] for boot in result["boots"]]
    assert order == sorted(order, reverse=True) and result["boots"][0]["verdict"] == "overflow"
    for pair in result["pairs"]:
        columns = ([boot[name] for boot in result["boots"]] for name in (pair["x"], "cycles"))
        assert (pair["n"], pair["pearson"]) == (10, pytest.approx(stats.pearsonr(*columns)[0]))
    predictors = ["spread", "l1d_misses", "overflow_lines", "expected_misses"]
    assert [pair["x"] for pair in result["pairs"]] == predictors


def test_emulated_times_are_labelled_and_warned_of(cli, tmp_path):
    records = [make_record((n, 9), n, "emulated", ns=900.0 + n) for n in range(5)]
    shown = cli("report", write_records(tmp_path, records)).stdout
    assert "ns (emulated)" in shown and "Warning: Times are emulated" in shown


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:500],
        lambda text: "",
        lambda text: "[]",
        lambda text: text.replace('"sets": 64', '"sets": 0'),
        lambda text: text.replace('"address": "0x', '"address": "zz'),
        lambda text: text.replace('"entries"', '"other"'),
    ],
)
def test_a_damaged_record_is_named_and_skipped(cli, tmp_path, damage):
    write_records(tmp_path, [make_record()])
    (tmp_path / "bad.json").write_text(damage(json.dumps(make_record())))
    done = cli("report", tmp_path, "--json")
    assert (done.status, len(done.json["boots"])) == (0, 1)
    assert "bad.json is damaged" in done.stderr


@pytest.mark.parametrize("command", ["report", "skew"])
def test_a_newer_format_is_refused_by_name(cli, tmp_path, command):
    (tmp_path / "new.json").write_text('{"format": 2}')
    done = cli(command, tmp_path / "new.json")
    assert done.status == 2
    assert "new.json has format 2" in done.stderr and "upgrade" in done.stderr


def test_the_stored_format_1_record_opens_whole(cli):
    path = FIXTURES / "record-format-1.json"
    stored = json.loads(path.read_text())
    boot = load_boots(path).iloc[0]
    assert (boot["boot_id"], boot["entries"]) == (stored["boot_id"], 37)
    assert boot["ns"] == stored["bench"]["per_call"]["ns"]
    assert boot[["cycles", "l1d_misses"]].isna().all()
    assert list(load_entries(path)["rule"]) == [entry["rule"] for entry in stored["entries"]]
    assert load_latency(path)["samples"].sum() == stored["latency"]["samples"]
    shown = cli("report", path).stdout
    assert "Not measured (cycles" in shown
    assert not any(entry["address"][2:] in shown for entry in stored["entries"])


def test_the_collector_imports_no_library():
    code = "import sys, auditlens.cli.record, auditlens.cli.doctor; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pandas", "numpy", "scipy", "rich", "msgspec"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(cli, capfd, command):
    with pytest.raises(SystemExit):
        cli(command, "--help")
    assert f"auditlens {command}" in capfd.readouterr().out.partition("example:")[2]


def test_a_figure_that_rounds_to_zero_has_no_sign():
    assert [number(value, 1) for value in (-0.04, -0.06, None)] == ["0.0", "-0.1", "-"]
