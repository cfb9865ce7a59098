import statistics

import pytest

from support.records import make_record, write_records

BEFORE, AFTER = [214.0, 215.0, 216.0, 217.0, 221.0], [174.0, 175.0, 175.5, 176.0, 177.0]


def boots(times, first=0, **options):
    return [make_record(boot=n, ns=ns, **options) for n, ns in enumerate(times, first)]


def compared(cli, tmp_path, a, b, *options):
    return cli(
        "compare", write_records(tmp_path / "a", a), write_records(tmp_path / "b", b), *options
    )


def test_statistics_change_and_significance(cli, tmp_path):
    change = compared(cli, tmp_path, boots(BEFORE), boots(AFTER), "--json").json["metrics"][0]
    assert change["a"] == pytest.approx(
        {
            "n": 5,
            "min": 214,
            "mean": 216.6,
            "median": 216,
            "max": 221,
            "relative_deviation_percent": 100 * statistics.stdev(BEFORE) / 216.6,
        }
    )
    assert change["change_percent"] == pytest.approx(100 * (175.5 / 216.6 - 1))
    assert (change["p_value"], change["significant"]) == (pytest.approx(2 / 252), True)


def test_with_too_few_boots_significance_is_unknown(cli, tmp_path):
    result = compared(cli, tmp_path, boots(BEFORE[:2]), boots(AFTER[:2]), "--json").json
    assert result["metrics"][0]["significant"] is None


def test_different_clocks_are_refused(cli, tmp_path):
    done = compared(cli, tmp_path, boots(BEFORE), boots(AFTER, clock="instructions"))
    assert done.status == 2 and "different clocks" in done.stderr


def test_groups_by_label_in_one_folder(cli, tmp_path):
    records = [{**r, "label": "old"} for r in boots(BEFORE)] + [
        {**r, "label": "new"} for r in boots(AFTER, 9)
    ]
    done = cli("compare", "label=old", "label=new", "--from", write_records(tmp_path, records))
    assert "19.0%" in done.stdout.splitlines()[0]
