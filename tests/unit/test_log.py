"""Reading logs: their forms, damage, and bounds on memory."""

import bz2
import gzip
import lzma
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.log.scanner import Scanner
from support import shared
from support.logs import FORMS, START, TABLES, Log, assert_adds_up, folder, mixed, path


def counts(result, table):
    return {row[TABLES[table]]: row["events"] for row in result[table]}


def all_counts(result):
    return result["events"], [counts(result, table) for table in TABLES if table != "paths"]


def tally_of(*pieces):
    with closing(Scanner()) as scanner:
        for piece in pieces:
            scanner.feed(piece)
        scanner.close_events()
        return scanner.tally()


def test_each_breakdown(read_log):
    result = read_log(mixed().text)
    assert (result["events"], result["records"]) == (11, 39)
    assert counts(result, "keys") == {"data": 6, "a": 3, "b": 3, None: 2}
    programs = {"/usr/bin/app": 6, "/opt/my tool": 3, "/usr/bin/job": 1, "/usr/bin/sudo": 1}
    assert counts(result, "programs") == programs
    assert counts(result, "syscalls") == {"openat": 6, "getpid": 3, "connect": 1, None: 1}
    assert [row["user"] for row in result["users"]] == ["uid 0, no login", "uid 33, no login"]
    assert result["bytes_per_day"] == pytest.approx(result["bytes"] / 0.1 * 86400)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_counts_and_times(read_log, form):
    clean, found = read_log(mixed().text), read_log(FORMS[form](mixed().text))
    assert all_counts(found) == all_counts(clean)
    assert counts(found, "paths") == counts(clean, "paths")
    assert (found["first"], found["duration_s"]) == (clean["first"], clean["duration_s"])
    assert not found["unreadable"]["lines"]


def test_the_output_of_ausearch_has_its_records_in_reverse(read_log):
    events = ("----\ntime->Tue Nov 14\n" + "".join(event[::-1]) for event in mixed().events)
    found = read_log("".join(events))
    assert (
        all_counts(found) == all_counts(read_log(mixed().text))
        and found["other_lines"]["lines"] == 22
    )


def test_a_journal_without_years_says_so(read_log):
    text = re.sub(r"(?m)^\S+", "Jan 01 00:00:07", FORMS["journal"](mixed().text))
    found = read_log(text)
    assert found["events"] == 11 and any("no year" in note for note in found["notes"])
    assert found["losses"]["missing_serials"] is None


def test_hosts_with_the_same_stamps_stay_apart(read_log):
    lines = mixed().text.splitlines(keepends=True)
    found = read_log("".join(f"node={host} {line}" for line in lines for host in "ab"))
    assert [(row["host"], row["events"]) for row in found["hosts"]] == [("a", 11), ("b", 11)]


@given(st.randoms(use_true_random=False))
def test_interleaving_and_the_size_of_reads_change_nothing(rng):
    waiting, lines = [list(event) for event in mixed().events], []
    while waiting:
        lines.append(rng.choice(waiting[:4]).pop(0))
        waiting = [event for event in waiting if event]
    text = "".join(lines).encode()
    cuts = sorted(rng.randrange(len(text)) for _ in range(8))
    found = tally_of(*(text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)])))
    assert sorted(found.kinds, key=repr) == sorted(tally_of(mixed().text.encode()).kinds, key=repr)


def test_rotated_and_compressed_files_are_read_in_order_and_once(cli, tmp_path):
    log = Log().call(times=3000, paths=[path("/etc/x")])
    lines = log.text.encode().splitlines(keepends=True)
    packers = {
        ".10.gz": gzip.compress,
        ".9.bz2": bz2.compress,
        ".3.xz": lzma.compress,
        ".2.zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
        ".1": bytes,
        "": bytes,
    }
    for n, (suffix, pack) in enumerate(packers.items()):  # each rotation cuts an event in two
        (tmp_path / f"audit.log{suffix}").write_bytes(pack(b"".join(lines[n * 2001 :][:2001])))
    found = cli("log", tmp_path, tmp_path / "audit.log", "--json").json
    assert_adds_up(found, len(log.text))
    assert (found["events"], found["losses"]["missing_serials"]) == (3000, 0)


def test_standard_input():
    command = [sys.executable, "-m", "auditlens", "log", "-"]
    done = subprocess.run(command, input=mixed().text, capture_output=True, text=True, check=True)
    assert "11 events in 39 records" in done.stdout


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (mixed().text.encode("utf-16"), "UTF-16"),
        (gzip.compress(mixed().text.encode()), "compressed"),
        (mixed().text.replace("\n", "\r").encode(), "carriage returns"),
        (b"type=SYSCALL msg=audit(11/14/2023 22:13:20.010:100) : arch=x86_64\n", "ausearch -i"),
        (b'{"MESSAGE": "SYSCALL arch=c000003e"}\n', "JSON"),
        (b"Dez 14 22:13:20 web1 audit[42]: SYSCALL arch=c000003e auid=0\n", "times"),
    ],
)
def test_another_kind_of_file_is_refused_with_its_cause(cli, tmp_path, data, cause):
    (tmp_path / "file").write_bytes(data)
    done = cli("log", tmp_path / "file")
    assert done.status == 2 and cause in done.stderr


def _damaged(lines, rng):
    lines = list(lines)
    hurt = rng.sample(range(rng.randrange(2), len(lines), 2), 5)  # nothing shows two halves spliced
    for at in hurt:
        line, cut = lines[at], rng.randrange(1, len(lines[at]) - 1)
        lines[at] = rng.choice(
            [
                b"",
                line[:cut] + b"\n",
                line[:cut],  # the next line follows at once, as after a full disk
                line[cut:],
                line[:cut] + b"\n" + line[cut:],
                b"\0" * rng.choice([30, 4096, 100_000]) + line,
                rng.randbytes(80) + b"\n" + line,
            ]
        )
    return b"".join(lines)


@pytest.mark.parametrize("form", ["enriched", "syslog", "dmesg", "node"])
def test_seeded_damage_invents_nothing_and_loses_only_what_it_hit(form):
    log = mixed().write("/srv/a b/c", key="data").call("exec", "/bin/sh", 59, times=8)
    lines = FORMS[form](log.text).encode().splitlines(keepends=True)
    clean = tally_of(*lines)
    true_calls = {(kind.key, kind.exe, kind.syscall, kind.uid) for kind in clean.kinds}
    # A key in hexadecimal ends its line, so one that was cut short looks whole.
    true_calls |= {(key, "/opt/my tool", 39, 33) for key in ("a", "a\\x01")}
    for seed in range(300):
        found = tally_of(text := _damaged(lines, random.Random(seed)))
        assert found.bytes == len(text)
        calls = [kind for kind in found.kinds if kind.syscall is not None]
        assert {(k.key, k.exe, k.syscall, k.uid) for k in calls} <= true_calls, seed
        assert sum(kind.events for kind in calls) >= clean.events - 1 - 2 * 5


@given(st.binary(max_size=200), st.integers(0, 2000))
def test_no_bytes_upset_the_scanner(junk, at):
    text = mixed().text.encode()
    assert tally_of(text[:at], junk, text[at:]).bytes == len(text) + len(junk)


def test_a_message_that_quotes_a_record_is_not_that_record(read_log):
    forged = Log().call("forged").events[0][0].strip()
    found = read_log(Log().message(text=forged).text)
    assert counts(found, "keys") == {None: 1} and counts(found, "syscalls") == {None: 1}


@pytest.mark.parametrize(
    ("name", "events", "missing"),
    [
        ("normal", 5, 0),
        ("out_of_order", 5, 0),
        ("lost_messages", 5, 9),
        ("rollover", 5, 0),
        ("test2", 7, 0),
    ],
)
def test_public_samples(read_log, name, events, missing):
    found = read_log(shared(f"logs/{name}.log").read_bytes())
    assert (found["events"], found["losses"]["missing_serials"]) == (events, missing)
    assert not found["unreadable"]["lines"] + found["other_lines"]["lines"]


@pytest.mark.parametrize(
    ("call", "place"),
    [
        ({"paths": [path("a/../b/./c")]}, "/work/b/c"),
        ({"paths": [path("/a b/\tc")]}, "/a b/\\x09c"),
        ({"paths": [path("c")], "a0": "3"}, "(unknown folder)"),
        ({"paths": [path("/proc/self/fd/3")]}, "(unknown folder)"),
        # The kernel logs the working folder as the parent, though the inode is another's.
        ({"paths": [folder("/work", inode=7), path("c", "DELETE")], "a0": "3"}, "/srv/known/c"),
        ({"paths": [folder("/work", inode=8), path("c", "DELETE")], "a0": "3"}, "(unknown folder)"),
        (
            {
                "paths": [
                    folder("/a/b/"),
                    folder("/a/c/"),
                    path("/a/b/x", "DELETE"),
                    path("/a/c/x", "CREATE"),
                ],
                "a0": "7ffc1000",
            },
            "/a",
        ),
    ],
)
def test_where_an_event_is_placed(read_log, call, place):
    log = Log().call(paths=[folder("/srv/known", "NORMAL", 7)]).call(times=40, **call)
    assert read_log(log.text)["paths"][0]["prefix"] == place


def test_unique_paths_fold_into_their_folder_and_the_other_counts_stay_exact():
    template = Log().write("/run/pods/@/log", key="pods").text.encode().replace(b":100)", b":@)")
    rare = Log(start=START + 1).write("/etc/shadow", key="identity", exe="/bin/vi").text.encode()
    found = tally_of(rare, *(template.replace(b"@", b"%d" % n) for n in range(1000, 101_000)))
    assert len(found.kinds) <= 32768 and found.events == 100_001
    by_key = Counter()
    for kind in found.kinds:
        by_key[kind.key, kind.exe] += kind.events
        assert kind.key == "identity" or f"{kind.path}/".startswith("/run/pods/")
    assert by_key == {("pods", "/usr/bin/job"): 100_000, ("identity", "/bin/vi"): 1}


def test_a_late_flood_is_not_lost_among_unique_programs_keys_and_times(read_log):
    template = (
        Log().call("key@", "/tmp/@").text.replace(":100)", ":@)").replace(f"({START}", "(17000@")
    )
    rare = "".join(template.replace("@", str(n)) for n in range(10_000, 80_000))
    found = read_log(rare + Log(start=START + 90_000).call("late", times=500).text)
    assert counts(found, "keys")["late"] == counts(found, "programs")["/usr/bin/job"] == 500
    assert any("merged" in note for note in found["notes"])


def test_since_and_until(read_log):
    text = Log(gap=3600).call(times=5).text
    found = read_log(text, "--since", "2023-11-15T00:13:20Z", "--until", f"@{START + 4 * 3600}")
    assert (found["events"], found["outside_window"]["lines"]) == (2, 6)
    assert read_log(text, "--since", "2h")["verdict"] == "unknown"


def test_the_journals_of_two_hosts_stay_apart(read_log):
    lines = FORMS["journal"](mixed().text).splitlines(keepends=True)
    found = read_log(
        "".join(line.replace("web1", host) for line in lines for host in ("web1", "web2"))
    )
    assert [(row["events"], row["percent"]) for row in found["hosts"]] == [(11, 50), (11, 50)]
