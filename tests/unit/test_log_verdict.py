"""A log's verdict, its rise, and its losses."""

import gzip
import re

import pytest

from support.logs import FORMS, START, Log, rising


def test_a_copy_or_a_cut_archive_is_named_and_allows_no_reassurance(cli, tmp_path):
    text = Log(gap=60).call(times=3000).text.encode()
    (tmp_path / "audit.log").write_bytes(text)
    assert cli("log", tmp_path, "--json").json["verdict"] == "none"
    for data, problem in ((gzip.compress(text), "twice"), (gzip.compress(text)[:-9000], "its end")):
        (tmp_path / "audit.log.1.gz").write_bytes(data)
        done = cli("log", tmp_path, "--json")
        assert done.json["verdict"] == "unknown" and problem in done.stderr


def test_the_change_before_a_rise_is_the_one_that_brought_its_key(read_log):
    found = read_log(rising().text)
    rise = found["rise"]
    assert (found["verdict"], rise["key"], rise["end"]) == ("flood", "loud", None)
    assert (rise["change"]["new_keys"], rise["change"]["auid"]) == (["loud"], 1000)
    assert found["peaks"][0]["key"] == "loud"
    assert read_log(Log().call(times=3000).text)["rise"] is None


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
def test_only_a_whole_and_quiet_log_is_none(read_log, text, verdict):
    assert read_log(text)["verdict"] == verdict


def test_the_kernels_messages_about_losses(read_log):
    found = read_log(
        "Nov 14 22:13:20 web1 kernel: audit: audit_backlog=8193 > audit_backlog_limit=8192\n"
        "Nov 14 22:13:20 web1 kernel: audit: audit_lost=715 audit_rate_limit=0\n"
        "Nov 14 22:13:21 web1 kernel: audit: kauditd hold queue overflow\n"
        "Nov 14 22:13:22 web1 auditd[9]: queue to plugins is full - dropping event\n"
        "Nov 14 22:13:23 web1 sshd[9]: Accepted publickey\n"
    )
    assert (found["verdict"], found["losses"]["lost_since_boot"]) == ("backlog", 715)
    assert [message["count"] for message in found["losses"]["messages"]] == [1, 1, 1, 1]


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
def test_the_thresholds_are_for_one_host_and_one_minute(read_log, text, verdict):
    assert read_log(text)["verdict"] == verdict


def test_folders_stand_for_hosts_that_have_no_name(cli, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        Log(gap=0.04).call(times=4000, comm=name).saved(tmp_path / name)
    found = cli("log", tmp_path, "--json").json
    assert (found["verdict"], [row["events"] for row in found["hosts"]]) == ("none", [4000, 4000])


def test_a_reboot_does_not_hide_missing_events(read_log):
    second = Log(gap=30, start=START + 9000).call(times=400)
    del second.events[10:50]
    assert (
        read_log(Log(gap=30).call(times=90).text + second.text)["losses"]["missing_serials"] == 40
    )


def test_events_that_are_there_twice_are_pointed_out(read_log):
    text = Log().call(times=2000).text
    for twice in (text + FORMS["syslog"](text), re.sub(r"(.*\n)", r"\1\1", text)):
        found = read_log(twice)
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
def test_messages_count_by_their_sender_and_take_the_year_of_the_records(read_log, line, verdict):
    text = f"{FORMS['syslog'](_quiet().text)}Nov 15 00:00:00 web1 {line}\n"
    assert read_log(text, "--since", "2023-11-01", "--until", "2023-12-01")["verdict"] == verdict


def test_a_time_beyond_the_calendar_is_no_time(read_log):
    found = read_log("9999-12-31T23:59:59-1200 h kernel: audit: backlog limit exceeded\n")
    assert found["losses"]["messages"][0]["last"] is None
