"""Whatever a program could rely on in the release must still be there."""

import hashlib
import json

import pytest

from auditlens.analysis import load_records
from support import FIXTURES, interface

STORED_RECORDS = {
    "record-format-1.json": "612017a642a80ff7",
    "record-format-1-profile.json": "1d0ec5dd7eae1527",
    "record-format-1-incident.json": "550ed75a7d56c9fd",
}


def test_commands_and_flags():
    interface.assert_keeps("command line", interface.command_line())


@pytest.mark.parametrize("command", interface.OFFLINE_COMMANDS)
def test_exit_codes_and_json_keys(cli, tmp_path, monkeypatch, command):
    interface.write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    interface.assert_keeps(command, interface.run_here(cli, command))


def test_metrics_of_a_record(cli):
    text = cli("export", FIXTURES / "record-format-1-profile.json").stdout
    interface.assert_keeps("metrics", interface.metrics(text))


def test_the_python_api():
    interface.assert_keeps("python", interface.python_api())


@pytest.mark.parametrize("name", STORED_RECORDS)
def test_a_stored_record_is_untouched_and_opens_whole(name):
    data = (FIXTURES / name).read_bytes()
    assert hashlib.sha256(data).hexdigest()[:16] == STORED_RECORDS[name]
    assert list(load_records(FIXTURES / name).values()) == [json.loads(data)]


def test_a_record_with_words_of_a_later_release_still_opens(tmp_path):
    record = json.loads((FIXTURES / "record-format-1-profile.json").read_bytes())
    record["machine"]["clock"] = record["profile"]["verdict"] = "something new"
    (tmp_path / "later.json").write_text(json.dumps(record))
    assert list(load_records(tmp_path).values()) == [record]


def test_the_comparison_notices_a_lost_flag():
    lines = [line for line in interface.command_line() if "--fail-over" not in line]
    with pytest.raises(AssertionError):
        interface.assert_keeps("command line", lines)
