"""`report` and the other readers, on the record of a real incident."""

import json
import sys
import typing

import pytest

from auditlens.analysis import incident_schema
from auditlens.analysis.frames import load_boots
from support import FIXTURES, ROOT
from support.records import make_record, write_records

HOSTILE = "<script>alert(1)</script>\x1b[2J$\\frac$"


def incident_record(day=1, host="lab", **changes):
    record = json.loads((FIXTURES / "record-format-1-incident.json").read_text())
    started_at = f"2027-01-{day:02}T03:00:00Z"
    record["incident"].update(
        {"id": f"202701{day:02}T030000Z", "started_at": started_at, **changes}
    )
    return {**record, "host": host, "recorded_at": started_at}


@pytest.fixture
def folder(tmp_path):
    write_records(tmp_path / "all/incidents", [incident_record(day) for day in (3, 1, 2)])
    return write_records(tmp_path / "all", [make_record(boot=n) for n in range(2)])


def test_one_incident_is_shown_in_full(cli):
    text = " ".join(cli("report", FIXTURES / "record-format-1-incident.json").stdout.split())
    for fact in (
        "Rule: -a always,exit -F arch=b64 -S unlink -F dir=/srv/cache -F key=cache",
        "Program: /usr/local/bin/churner",
        "Path: /srv/cache/thumbnails",
        "Runs in: pod shop/web-7d9f8c6b54-x2k4q, container app",
        "instruction clock",
    ):
        assert fact in text


def test_incidents_are_listed_in_order_and_count_as_no_boot(cli, folder):
    result = cli("report", folder, "--json").json
    assert [found["id"][:8] for found in result["incidents"]] == [
        "20270101",
        "20270102",
        "20270103",
    ]
    assert len(result["boots"]) == len(load_boots(folder)) == 2
    assert len(cli("export", folder, "--json").json["rows"]) == 2
    assert cli("report", folder, "--fail-on", "overflow").status == 0
    text = cli("report", folder, "--limit", 2).stdout
    assert "3 incidents on lab" in text and "2027-01-01" not in text
    assert text.index("2027-01-02") < text.index("2027-01-03")


def test_incidents_alone_give_the_same_keys_and_pass_no_gate(cli, folder):
    alone = folder / "incidents"
    assert cli("report", alone, "--json").json.keys() == cli("report", folder, "--json").json.keys()
    assert cli("report", alone, "--fail-on", "overflow").status == 2
    assert "all records of incidents" in cli("correlate", alone).stderr


@pytest.mark.parametrize(
    ("wanted", "day"), [("last", "03"), ("20270102T030000Z", "02"), ("20270102t030000z", "02")]
)
def test_an_alert_leads_to_its_incident_and_its_exclusions(cli, folder, tmp_path, wanted, day):
    done = cli("report", folder, "--incident", wanted, "--exclusions", tmp_path / "00.rules")
    assert done.stdout.startswith(f"Incident 202701{day}T030000Z on lab")
    assert "-F exe=/usr/local/bin/churner" in (tmp_path / "00.rules").read_text()


def test_without_pandas_the_incidents_still_show_and_no_gate_passes(cli, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "auditlens.analysis.summary", None)
    done = cli("report", folder)
    assert "3 incidents" in done.stdout and "left out 2 boot records" in done.stderr
    assert cli("report", folder, "--fail-on", "overflow").status == 2


def test_an_incident_that_is_not_there_is_an_error(cli, folder):
    done = cli("report", folder, "--incident", "20200101T000000Z")
    assert done.status == 2 and "no record of the incident" in done.stderr


@pytest.mark.parametrize("with_boots", [False, True])
def test_names_stay_text_in_the_terminal_and_the_page(cli, tmp_path, with_boots):
    records = [incident_record(day, HOSTILE, summary=HOSTILE, next_step=HOSTILE) for day in (1, 2)]
    for incident in (record["incident"] for record in records):
        incident["cause"].update(dict.fromkeys(("rule", "program", "path", "comm"), HOSTILE))
        incident["sources"][0]["program"] = incident["triggers"][0]["kind"] = HOSTILE
    write_records(tmp_path / "r", records + [make_record()] * with_boots)
    listed = cli("report", tmp_path / "r", "--html", tmp_path / "page.html")
    in_full, page = (
        cli("report", tmp_path / "r", "--incident", "last"),
        (tmp_path / "page.html").read_text(),
    )
    assert "alert(1)" in listed.stdout and "\x1b" not in listed.stdout + in_full.stdout + page
    assert "&lt;script&gt;" in page and "<script" not in page and "2 incidents" in page


@pytest.mark.parametrize(
    "damage",
    [
        {"started_at": "noon"},
        {"started_at": "2027-01- 3T19:23:24Z"},
        {"started_at": "2027-1-1T3:0:0Z"},
        {"triggers": []},
        {"duration_s": 1e19},
    ],
)
def test_a_damaged_incident_is_refused(cli, tmp_path, damage):
    done = cli("report", write_records(tmp_path, [incident_record(**damage)]))
    assert done.status == 2 and "damaged" in done.stderr


def test_every_key_of_an_incident_is_in_the_manual():
    page = (ROOT / "docs/watch.md").read_text()
    own = (value for value in vars(incident_schema).values() if typing.is_typeddict(value))
    keys = {k for s in own if s.__module__ == incident_schema.__name__ for k in s.__annotations__}
    assert "cause" in keys and {key for key in keys if f"`{key}`" not in page} == set()
