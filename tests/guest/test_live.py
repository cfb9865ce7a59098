"""The live view of a real `top`, as a terminal emulator shows it."""

import re

from auditlens.lab.audit import DEFAULT_RULES
from support.guests import AS_ADMIN, on
from support.pods import CONTAINER_ID, FLOOD_RULE, PHRASE, flooding_pod
from support.terminals import guest_seat

READ, IOCTL, CLOCK_NANOSLEEP, PSELECT6 = "0", "16", "230", "270"


def assert_is_the_overview(seat, pid):
    """The verdict, then rules, processes and syscalls, each with a row, and the keys last."""
    lines = seat.until(lambda: PHRASE in seat.text and seat.lines[-1].startswith("q quit"))
    assert lines[0].startswith("flood: ")
    first_words = [line.split()[0] if line else "" for line in lines]
    rules, processes, syscalls = map(first_words.index, ("rule", "process", "syscall"))
    assert rules < processes < syscalls
    assert f"*{FLOOD_RULE}" in lines[rules + 1]
    assert f"*checkout ({pid}) in pod shop/" in lines[processes + 1]
    assert len(lines[rules]) == len(lines[syscalls + 1]) >= 80


@on("6.1", slow=["5.10", "7.x"])
def test_a_flood_from_a_pod_at_80x24_and_at_200x60(guest, record_property):
    with (
        flooding_pod(guest, other_rules=DEFAULT_RULES.read_text()) as pid,
        guest_seat(guest) as seat,
    ):
        settings = seat.settings()
        seat.type("auditlens top\n")
        seat.until(f"*checkout ({pid})")
        seat.until("openat")
        assert_is_the_overview(seat, pid)
        record_property("80x24", "\n".join(seat.lines))

        seat.type("3\r")
        seat.until(f"container ID {CONTAINER_ID}")
        seat.type("4s")
        seat.until("[walk ns]")
        seat.type("1")
        seat.resize(200, 60)
        seat.until(f"come from: {FLOOD_RULE}")  # there is room for the evidence now
        assert_is_the_overview(seat, pid)
        assert len(seat.lines[0]) > 150
        record_property("200x60", "\n".join(seat.lines))

        seat.resize(80, 24)
        assert_is_the_overview(seat, pid)
        seat.until(lambda: re.search(r"\| ([2-9]|\d\d+) s\b", seat.text))  # a later reading
        before = len(seat.received)
        seat.type("q")
        seat.until_prompt()
        assert seat.is_restored and seat.settings() == settings
    report = seat.received[before:].rpartition(b"\x1b[?1049l")[2].decode().splitlines()
    record_property("report", "\n".join(report))
    assert report[0].startswith("flood: ") and PHRASE in " ".join(report)
    assert all(len(line) <= 80 or line.lstrip().startswith(("-a ", "`")) for line in report)


@on("6.1")
def test_a_command_keeps_its_input_and_a_pipe_keeps_to_the_terminals_width(guest):
    with guest_seat(guest, 60, 80) as seat:
        seat.type("auditlens top --no-bpf -- sh -c 'echo as$$k; read a; echo got $a' | cat\n")
        seat.until(lambda: any(line.startswith("as") and line[2].isdigit() for line in seat.lines))
        seat.type("q1s\n")
        seat.until("got q1s")
        seat.until("Backlog:")
        seat.until_prompt()
    report = seat.received.partition(b"got q1s")[2].decode().splitlines()
    assert 50 < max(map(len, report)) <= 60 and b"\x1b" not in seat.received


@on(slow=["6.1"])
def test_waiting_for_keys_takes_one_call_for_each_sleep(guest, record_property):
    """audit logs every call. `top` wakes once a second for a reading, and once for a frame."""
    guest.rules("-a always,exit -F arch=b64 -S all -F auid=1000 -k all")
    with guest_seat(guest) as seat:
        guest.clear_log()
        seat.type(f"{AS_ADMIN} auditlens top --duration 10\n")
        seat.until("q quit")
        seat.until(lambda: seat.is_restored)
        seat.until_prompt()
    logged = guest.log()
    calls = re.findall(r" syscall=(\d+) .* a0=(\w+) a1=(\w+)", "\n".join(logged))
    waits = [place for place, call in enumerate(calls) if call[0] == PSELECT6]
    record_property("records_and_waits", (len(logged), len(waits)))
    assert 9 <= len(waits) <= 21
    for number, fd, request in calls[waits[0] : waits[-1]]:
        assert number != CLOCK_NANOSLEEP and (number, fd) != (READ, "0")
        assert number != IOCTL or fd not in ("0", "1", "2"), request


@on(slow=["6.1"])
def test_a_stall_on_a_hardened_host_shows_what_was_not_measured(guest, record_property):
    guest.spoiled = True
    guest.rules(FLOOD_RULE.replace("/work/orders", "/work"))
    daemon = guest.status()["pid"]
    guest.check(f"auditctl -f 2; kill -STOP {daemon}")
    with guest_seat(guest) as seat:
        seat.type("auditlens top\n")
        lines = seat.until(lambda: f"`kill -CONT {daemon}`" in seat.text and "q quit" in seat.text)
        record_property("80x24", "\n".join(lines))
        assert lines[0].startswith("backlog: ") and "Not measured" in seat.text
        seat.type("\x03")
        seat.until_prompt()
        assert seat.is_restored
