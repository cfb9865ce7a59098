"""Reading logs: their forms, damage, bounds on memory, and the verdict."""

import bz2
import gzip
import lzma
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.log.scanner import Scanner
from support import shared
from support.logs import FORMS, START, Log, folder, path

TABLES = {"keys": "key", "programs": "program", "paths": "prefix", "syscalls": "syscall"}


def mixed():
    log = Log()
    for n in range(6):
        log.write(f"/srv/app/data/file-{'abcdef'[n]}", key="data", exe="/usr/bin/app")
    log.call("a\x01b", "/opt/my tool", 39, times=3, uid=33).call(None, number=42).message()
    return log


def counts(result, table):
    return {row[TABLES[table]]: row["events"] for row in result[table]}


def all_counts(result):
    return result["events"], [counts(result, table) for table in TABLES if table != "paths"]


def assert_adds_up(result, size):
    apart = sum(result[part]["bytes"] for part in ("unreadable", "other_lines", "outside_window"))
    assert result["bytes"] == size == result["event_bytes"] + apart
    for table in (*TABLES, "users", "record_types", "hosts", "timeline"):
        assert sum(row["bytes"] for row in result[table]) == result["event_bytes"], table


@pytest.fixture
def read(cli, tmp_path):
    def run(text, *options):
        data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
        (file := tmp_path / "given.log").write_bytes(data)
        done = cli("log", file, "--json", *options)
        assert done.status == 0, done.stderr
        assert_adds_up(done.json, len(data))
        return done.json

    return run


def tally_of(*pieces):
    with closing(Scanner()) as scanner:
        for piece in pieces:
            scanner.feed(piece)
        scanner.close_events()
        return scanner.tally()


def test_each_breakdown(read):
    result = read(mixed().text)
    assert (result["events"], result["records"]) == (11, 39)
    assert counts(result, "keys") == {"data": 6, "a": 3, "b": 3, None: 2}
    programs = {"/usr/bin/app": 6, "/opt/my tool": 3, "/usr/bin/job": 1, "/usr/bin/sudo": 1}
    assert counts(result, "programs") == programs
    assert counts(result, "syscalls") == {"openat": 6, "getpid": 3, "connect": 1, None: 1}
    assert [row["user"] for row in result["users"]] == ["uid 0, no login", "uid 33, no login"]
    assert result["bytes_per_day"] == pytest.approx(result["bytes"] / 0.1 * 86400)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_counts_and_times(read, form):
    clean, found = read(mixed().text), read(FORMS[form](mixed().text))
    assert all_counts(found) == all_counts(clean)
    assert counts(found, "paths") == counts(clean, "paths")
    assert (found["first"], found["duration_s"]) == (clean["first"], clean["duration_s"])
    assert not found["unreadable"]["lines"]


def test_the_output_of_ausearch_has_its_records_in_reverse(read):
    events = ("----\ntime->Tue Nov 14\n" + "".join(event[::-1]) for event in mixed().events)
    found = read("".join(events))
    assert (
        all_counts(found) == all_counts(read(mixed().text)) and found["other_lines"]["lines"] == 22
    )


def test_a_journal_without_years_says_so(read):
    text = re.sub(r"(?m)^\S+", "Jan 01 00:00:07", FORMS["journal"](mixed().text))
    found = read(text)
    assert found["events"] == 11 and any("no year" in note for note in found["notes"])
    assert found["losses"]["missing_serials"] is None


def test_hosts_with_the_same_stamps_stay_apart(read):
    lines = mixed().text.splitlines(keepends=True)
    found = read("".join(f"node={host} {line}" for line in lines for host in "ab"))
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


def test_a_copy_or_a_cut_archive_is_named_and_allows_no_reassurance(cli, tmp_path):
    text = Log(gap=60).call(times=3000).text.encode()
    (tmp_path / "audit.log").write_bytes(text)
    assert cli("log", tmp_path, "--json").json["verdict"] == "none"
    for data, problem in ((gzip.compress(text), "twice"), (gzip.compress(text)[:-9000], "its end")):
        (tmp_path / "audit.log.1.gz").write_bytes(data)
        done = cli("log", tmp_path, "--json")
        assert done.json["verdict"] == "unknown" and problem in done.stderr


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


def test_a_message_that_quotes_a_record_is_not_that_record(read):
    forged = Log().call("forged").events[0][0].strip()
    found = read(Log().message(text=forged).text)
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
def test_public_samples(read, name, events, missing):
    found = read(shared(f"logs/{name}.log").read_bytes())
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
def test_where_an_event_is_placed(read, call, place):
    log = Log().call(paths=[folder("/srv/known", "NORMAL", 7)]).call(times=40, **call)
    assert read(log.text)["paths"][0]["prefix"] == place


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


def test_a_late_flood_is_not_lost_among_unique_programs_keys_and_times(read):
    template = (
        Log().call("key@", "/tmp/@").text.replace(":100)", ":@)").replace(f"({START}", "(17000@")
    )
    rare = "".join(template.replace("@", str(n)) for n in range(10_000, 80_000))
    found = read(rare + Log(start=START + 90_000).call("late", times=500).text)
    assert counts(found, "keys")["late"] == counts(found, "programs")["/usr/bin/job"] == 500
    assert any("merged" in note for note in found["notes"])


def test_since_and_until(read):
    text = Log(gap=3600).call(times=5).text
    found = read(text, "--since", "2023-11-15T00:13:20Z", "--until", f"@{START + 4 * 3600}")
    assert (found["events"], found["outside_window"]["lines"]) == (2, 6)
    assert read(text, "--since", "2h")["verdict"] == "unknown"


def rising():
    log = Log(gap=10).call("calm", times=60)
    log.gap = 0.001
    log.change("remove_rule", "calm").change("add_rule", "calm").change("add_rule", "loud")
    log.gap = 10
    log.call("calm", times=3).change("add_rule", "innocent")
    log.gap = 0.01
    return log.call("loud", "/usr/bin/agent", times=3000)


def test_the_change_before_a_rise_is_the_one_that_brought_its_key(read):
    found = read(rising().text)
    rise = found["rise"]
    assert (found["verdict"], rise["key"], rise["end"]) == ("flood", "loud", None)
    assert (rise["change"]["new_keys"], rise["change"]["auid"]) == (["loud"], 1000)
    assert found["peaks"][0]["key"] == "loud"
    assert read(Log().call(times=3000).text)["rise"] is None


def _quiet():
    return Log(gap=30).call(times=400)


def _with_a_burst():
    log = Log(gap=0.002).call(times=3000)
    log.gap = 3600
    return log.call(times=2000).text


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (_quiet().text, "none"),
        ("", "unknown"),
        ("-w /etc/passwd -p wa\n", "unknown"),
        (Log(gap=1).call(times=5).text, "unknown"),
        ("".join(line for event in _quiet().events[::3] for line in event), "unknown"),
        (_quiet().text + "type=SYSCALL msg=audit(17000\n" * 900, "unknown"),
        (_with_a_burst(), "bursts"),
        (
            Log(start=5).call().text + Log().call(times=900).text,
            "flood",
        ),  # its clock was not yet set
        (_quiet().text + "[ 9.1] audit: backlog limit exceeded\n", "backlog"),
    ],
    ids=range(9),
)
def test_only_a_whole_and_quiet_log_is_none(read, text, verdict):
    assert read(text)["verdict"] == verdict


def test_the_kernels_messages_about_losses(read):
    found = read(
        "Nov 14 22:13:20 web1 kernel: audit: audit_backlog=8193 > audit_backlog_limit=8192\n"
        "Nov 14 22:13:20 web1 kernel: audit: audit_lost=715 audit_rate_limit=0\n"
        "Nov 14 22:13:21 web1 kernel: audit: kauditd hold queue overflow\n"
        "Nov 14 22:13:22 web1 auditd[9]: queue to plugins is full - dropping event\n"
        "Nov 14 22:13:23 web1 sshd[9]: Accepted publickey\n"
    )
    assert (found["verdict"], found["losses"]["lost_since_boot"]) == ("backlog", 715)
    assert [message["count"] for message in found["losses"]["messages"]] == [1, 1, 1, 1]


def test_text_from_the_log_stays_text(cli, tmp_path):
    hostile = "<script>\x1b[2J\n\udcff"
    file = (
        rising()
        .call(hostile, f"/bin/{hostile}", paths=[path(f"/{hostile}")], times=4000)
        .saved(tmp_path)
    )
    done = cli("log", file, "--html", tmp_path / "p.html", "--parquet", tmp_path / "e.parquet")
    page = (tmp_path / "p.html").read_text()
    assert "\x1b" not in done.stdout + page and "<script" not in page and "&lt;script&gt;" in page
    assert pd.read_parquet(tmp_path / "e.parquet")["key"].iloc[-1] == "<script>\\x1b[2J\\x0a\\xff"


def test_parquet_has_a_row_for_each_event(cli, tmp_path):
    file = mixed().saved(tmp_path)
    assert cli("log", file, "--parquet", tmp_path / "e.parquet").status == 0
    frame = pd.read_parquet(tmp_path / "e.parquet")
    assert (len(frame), frame["bytes"].sum()) == (11, file.stat().st_size)
    first = frame.iloc[0]
    assert (first["syscall"], first["path"], first["success"]) == (
        "openat",
        "/srv/app/data/file-a",
        True,
    )
    assert first["time"].timestamp() == START + 0.01 and frame["key"].iloc[6] == "a,b"
    assert cli("log", file, "--parquet", file).status == 2 and file.read_text() == mixed().text


def on_host(name, log):
    return "".join(f"node={name} {line}" for event in log.events for line in event)


def _burst(start):
    return Log(gap=0.02, start=start).call(times=3000)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        # One host of many floods, for a small part of the whole log.
        (
            "".join(on_host(n, Log(gap=30).call(times=3000)) for n in "abc")
            + on_host("new", _burst(START + 89_000)),
            "flood",
        ),
        # Quiet hosts, one after the other, whose times overlap.
        ("".join(on_host(n, Log(gap=0.5).call(times=4000)) for n in "ab"), "none"),
        # A minute's flood that lies across two minutes of the clock.
        (_burst(START + 10).text + Log(gap=30, start=START + 99).call(times=3000).text, "bursts"),
        # A few events every other day.
        ("".join(Log(start=START + 200_000 * n).call(times=60).text for n in range(10)), "none"),
    ],
    ids=range(4),
)
def test_the_thresholds_are_for_one_host_and_one_minute(read, text, verdict):
    assert read(text)["verdict"] == verdict


def test_folders_stand_for_hosts_that_have_no_name(cli, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        Log(gap=0.04).call(times=4000, comm=name).saved(tmp_path / name)
    found = cli("log", tmp_path, "--json").json
    assert (found["verdict"], [row["events"] for row in found["hosts"]]) == ("none", [4000, 4000])


def test_the_journals_of_two_hosts_stay_apart(read):
    lines = FORMS["journal"](mixed().text).splitlines(keepends=True)
    found = read("".join(line.replace("web1", host) for line in lines for host in ("web1", "web2")))
    assert [(row["events"], row["percent"]) for row in found["hosts"]] == [(11, 50), (11, 50)]


def test_a_reboot_does_not_hide_missing_events(read):
    second = Log(gap=30, start=START + 9000).call(times=400)
    del second.events[10:50]
    assert read(Log(gap=30).call(times=90).text + second.text)["losses"]["missing_serials"] == 40


def test_events_that_are_there_twice_are_pointed_out(read):
    text = Log().call(times=2000).text
    for twice in (text + FORMS["syslog"](text), re.sub(r"(.*\n)", r"\1\1", text)):
        found = read(twice)
        assert found["losses"]["repeated_events"] > 1900 and "more than once" in str(
            found["evidence"]
        )


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("auditd[9]: Record was not written to disk (No space left on device)", "backlog"),
        ("auditd[9]: Error receiving audit netlink packet (No buffer space available)", "backlog"),
        ("kernel: [12.5] audit: backlog limit exceeded", "backlog"),
        ("rsyslogd: imjournal: 48211 messages lost due to rate-limiting", "unknown"),
        ("systemd-journald[3]: Suppressed 48211 messages from auditd.service", "unknown"),
        ("kernel: kauditd_printk_skb: 14 callbacks suppressed", "unknown"),
        ("sudo: COMMAND=/bin/grep audit: backlog limit exceeded", "none"),
    ],
)
def test_messages_count_by_their_sender_and_take_the_year_of_the_records(read, line, verdict):
    text = f"{FORMS['syslog'](_quiet().text)}Nov 15 00:00:00 web1 {line}\n"
    assert read(text, "--since", "2023-11-01", "--until", "2023-12-01")["verdict"] == verdict


def test_a_time_beyond_the_calendar_is_no_time(read):
    found = read("9999-12-31T23:59:59-1200 h kernel: audit: backlog limit exceeded\n")
    assert found["losses"]["messages"][0]["last"] is None
