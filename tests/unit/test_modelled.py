"""How reports use the lab's modelled misses."""

import re

import pytest

from auditlens.analysis import load_boots
from auditlens.lab.cache_model import PROCESSES, summarise_windows
from support.records import make_record, write_records


def modelled(counts, boot, misses, placed):
    record = make_record(counts, boot, "instructions", ns=2000.0 + boot)
    record["label"] = "placed" if placed else "drawn"
    record["lab"] = {"kernel": "6.12", "userland": "x", "boot": boot, "rule_errors": [], "draw": 1}
    if placed:
        placing = {"placed": True, "reason": None, "config_change_records": 9, "seconds": 1.0}
        record["lab"]["placing"] = placing
    call = {
        "workload": "getpid",
        "syscall": 39,
        "loads": 500,
        "misses": misses,
        "misses_by_set": [],
    }
    record["cache_model"] = {"source": "modelled", "processes": 16, "workloads": [call]}
    return record


@pytest.fixture
def folder(tmp_path):
    drawn = [modelled((n, 4, 4, 4, 4, 4, 4, 13 - n), n, abs(n - 5.0) * 2, False) for n in range(12)]
    placed = [modelled((3, 5, 5, 5, 5, 5, 5, 4), n, 0.25, True) for n in range(12)]
    return write_records(tmp_path / "r", drawn + placed)


def test_they_are_never_taken_for_hardware_counts(cli, folder):
    boots = load_boots(folder)
    assert boots["l1d_misses"].isna().all() and boots["modelled_misses"].max() == 12
    pairs = cli("correlate", folder, "--json").json["pairs"]
    assert {p["source"] for p in pairs if p["y"] == "modelled_misses"} == {"modelled"}
    assert {p["verdict"] for p in pairs if p["y"] == "ns"} == {"undefined"}


def test_compare_and_report_show_the_cure(cli, folder):
    shown = cli("compare", "label=drawn", "label=placed", "--from", folder).stdout
    assert "misses 6.0 times in A and 0.2 in B" in " ".join(shown.split())
    cure = cli("report", folder, "--json").json["cure"]
    assert (cure["source"], cure["before"][0], set(cure["after"])) == ("modelled", 12, {0.25})


def test_the_page_opens_with_what_to_do_and_leaves_out_what_says_nothing(cli, folder, tmp_path):
    cli("report", folder, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert re.findall(r"<h2>(.*?)</h2>", page)[0] == "What to do"
    assert "<code>sudo auditlens rules load</code>" in page and "from 9 of 12 to 0" in page
    assert "undefined" not in page and ">cycles<" not in page


def test_no_line_is_fitted_through_emulated_times(cli, tmp_path):
    records = [make_record((n, 9), n, "emulated", ns=900.0 + n) for n in range(10)]
    cli("report", write_records(tmp_path / "r", records), "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "least-squares" not in page and "Correlation across boots" not in page


def test_one_disturbed_window_in_three_does_not_count():
    def window(misses):
        return {"calls": 10, "loads": 5000, "misses": [misses, 0], "lines": []}

    one_process = [window(n) for n in (90, 900, 90, 0, 0, 700)]
    getpid, getcpu = summarise_windows(one_process * PROCESSES, "x86_64")["workloads"]
    assert (getpid["misses"], getpid["loads"], getcpu["misses"]) == (9, 500, 0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--ways", 12], "add --cache-model"),
        (["--cache-model", "--cpus", 2], "one emulated CPU"),
        (["--cache-model", "--line", 7], "no L1d has"),
        (["--draws", 2, "--rules", "locking.rules"], "take out `-e 2`"),
    ],
)
def test_options_that_cannot_work_are_refused(cli, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "locking.rules").write_text("-w /etc/passwd\n-e 2\n")
    done = cli("lab", "run", "-o", "boots", *options)
    assert done.status == 2 and words in done.stderr
