import csv
import io
import re
import socket

import pandas as pd
from prometheus_client.parser import text_string_to_metric_families

from auditlens.analysis import load_boots
from support.records import make_record, write_records

HOSTILE = '=cmd|"x"\n\\ \x1b[2J'


def samples(text):
    families = text_string_to_metric_families(text)
    return {s.name: s for family in families for s in family.samples}


def test_metrics_are_of_the_newest_boot_and_unknown_is_absent(cli, tmp_path):
    old, first, newest = make_record(), *(make_record((10, 9, 3), boot=1) for _ in range(2))
    old["recorded_at"], first["recorded_at"] = "2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z"
    newest["label"] = HOSTILE
    folder = write_records(tmp_path / "r", [newest, old, first])
    path = tmp_path / "a.prom"
    assert cli("export", folder, "--textfile", path).status == 0
    found = samples(path.read_text())
    assert (found["auditlens_cache_overflow_lines"].value, path.stat().st_mode & 4) == (3, 4)
    timed = newest["latency"]["samples"] - newest["latency"]["preempted"]
    assert found["auditlens_walk_duration_seconds_count"].value == 2 * timed
    assert found["auditlens_info"].labels["label"] == '=cmd|"x"\\n\\ \\x1b[2J'
    assert "auditlens_cpu_ratio" not in found


def test_a_copied_record_counts_once(cli, tmp_path):
    records = [make_record((n, 2), n, ns=100.0 + n) for n in range(2, 7)]
    folder = write_records(tmp_path / "r", records)
    commands = [("export",), ("export", "--json"), ("correlate", "--json")]

    def results():
        texts = (cli(*command, folder).stdout for command in commands)
        return [re.sub(r".*exporter_cpu.*", "", text) for text in texts]

    before = results()
    copy = write_records(folder / "z-backup", records) / "r00000.json"
    assert results() == before and "left out 5 copied records" in cli("report", folder).stderr
    assert cli("export", folder, "--csv", copy).status == 2


def test_tables_keep_text_as_text_and_read_back(cli, tmp_path):
    records = [make_record((n, 9, 3), n, cycles=800.5 + n) | {"label": HOSTILE} for n in range(9)]
    folder = write_records(tmp_path / "r", records)
    assert cli("export", folder, "--parquet", tmp_path / "b.parquet").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "b.parquet"), load_boots(folder))
    cli("export", folder, "--csv", tmp_path / "b.csv")
    direct, through = (cli("correlate", p, "--json").json for p in (folder, tmp_path / "b.csv"))
    assert [p["pearson"] for p in through["pairs"]] == [p["pearson"] for p in direct["pairs"]]
    assert pd.read_csv(tmp_path / "b.csv")["label"][0].startswith("'=cmd")
    assert cli("export", folder, "--json").json["rows"][0]["label"] == HOSTILE
    text = cli("export", folder, "--csv", "-", "--table", "entries").stdout
    assert next(csv.DictReader(io.StringIO(text)))["rule"].startswith("'-a always")


def test_mistakes_are_refused_and_lose_nothing(cli, tmp_path):
    folder = write_records(tmp_path, [make_record(), make_record(boot=1) | {"host": "other"}])
    before = (record := folder / "r00000.json").read_bytes()
    assert "2 hosts" in cli("export", folder).stderr
    assert "needs a format" in cli("export", record, "--table", "entries").stderr
    assert "name one file" in cli("skew", folder).stderr
    for option in ("--csv", "--parquet", "--textfile"):
        assert cli("export", record, option, record).status == 2
    assert record.read_bytes() == before
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in cli("export", record, "--listen", taken.getsockname()[1]).stderr
