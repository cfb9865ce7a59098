"""The .deb, the .rpm and the single file, on a host with no Python and noexec where users write."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass

import pyte
import pytest

from auditlens.lab.audit import DEFAULT_RULES
from bundle.runtime import fetch_runtime
from support import FIXTURES
from support.listing import SETTINGS
from support.packages import INCIDENTS, RECORDS, SINGLE, WRITABLE, machine
from support.systemd import ShellGuest, reboot

pytestmark = pytest.mark.xdist_group("packages")

AS_USER = "setpriv --reuid 1000 --regid 1000 --clear-groups env HOME=/home/user"
UNITS = "auditlens-record.timer auditlens-record auditlens-watch auditlens-export"
SCRAPE = r"bash -c 'exec 3<>/dev/tcp/127.0.0.1/9877; echo -e GET / HTTP/1.0\\n >&3; cat <&3'"
MOST_RSS_KB = 30_000_000 // 1024


@dataclass(frozen=True)
class Format:
    install: str
    upgrade: str
    remove: str
    verify: str


FORMATS = {
    "deb": Format(
        "dpkg -i /dist/auditlens_*-1_*.deb",
        "dpkg -i /dist/auditlens_*-2_*.deb",
        "dpkg --purge auditlens",
        "dpkg --verify auditlens",
    ),
    "rpm": Format(
        "rpm -i /dist/auditlens-0*-1.*.rpm",
        "rpm -U /dist/auditlens-0*-2.*.rpm",
        "rpm -e auditlens",
        "rpm -V auditlens",
    ),
}


@pytest.fixture(scope="module")
def host(pool, dist, tmp_path_factory):
    pool.close()
    folder = tmp_path_factory.mktemp("host")
    old_libc = fetch_runtime(folder / "runtime").sysroot / "lib64"
    old_root = {"old/lib64": old_libc, "old/record.json": FIXTURES / "record-format-1.json"}
    with ShellGuest(machine(folder, dist, **old_root), 200) as guest:
        guest.check("systemctl is-system-running --wait; rpm -i /base.rpm")
        assert guest.check("find /usr -name 'python[0-9]*' -type f -o -name 'libpython*'") == ""
        for place in WRITABLE:
            guest.check(f"findmnt -no OPTIONS {place} | grep noexec")
        yield guest


def audit_state(host):
    status = host.status()
    return host.check("auditctl -l"), {name: status[name] for name in SETTINGS}


def resident_kb(host, pid):
    return int(re.search(r"VmRSS:\s*(\d+)", host.check(f"cat /proc/{pid}/status"))[1])


def main_pid(host, unit):
    return int(host.check(f"systemctl show -P MainPID {unit}"))


def await_ready(host, unit):
    pid = main_pid(host, unit)
    said = f"journalctl -o cat _PID={pid}"
    waiting = f"until {said} | grep -q ^watching; do kill -0 {pid} || exit; sleep 1; done"
    assert host.run(waiting).status == 0, host.check(said)
    return pid


@contextmanager
def panicking_on_a_loss(host):
    host.check("auditctl -f 2")
    try:
        yield
        assert host.status()["lost"] == 0
    finally:
        host.check("auditctl -f 1")


def check_top(host, command):
    profile = json.loads(host.check(f"{command} top --json --duration 1"))
    assert profile["way"]["name"] == "bpf", profile["way"]


def check_record(host, command):
    host.check(f"rm -rf {RECORDS}; {command} record")
    record = json.loads(host.check(f"cat {RECORDS}/*.json"))
    assert len(record["entries"]) == 37 and record["latency"]["samples"] and record["bench"]


def check_log(host, command):
    watch = "/etc/hosts -p w -k marked"
    host.check(f"auditctl -w {watch}; echo >>/etc/hosts; auditctl -W {watch}")
    host.await_log()
    assert "marked" in host.check(f"{command} log")


def check_watch(host, command):
    """Returns the memory that it holds while the host is quiet."""
    pid = host.check(f"{command} watch --after 1 >/tmp/watch 2>&1 & echo $!").strip()
    alive = f"kill -0 {pid} || {{ cat /tmp/watch; exit 1; }}; sleep 0.5"
    host.check(f"until grep -q ^watching /tmp/watch; do {alive}; done")
    memory = resident_kb(host, pid)
    host.check("auditctl -w /etc/hosts -p wa")
    host.check(f"until grep -qs /etc/hosts {INCIDENTS}/incident-*.json; do {alive}; done")
    host.check(f"kill {pid}; while kill -0 {pid}; do sleep 0.3; done; auditctl -W /etc/hosts -p wa")
    assert "Traceback" not in host.check("cat /tmp/watch")
    assert memory <= MOST_RSS_KB
    return memory


def check_live_view(host, command):
    """`script` gives it a pseudo-terminal. It has no --duration, so only the key can end it."""
    typing = (
        "until grep -aqsE 'q quit|Script done' /tmp/screen; do sleep 0.5; done; printf q; sleep 1"
    )
    top = f"stty rows 30 cols 100; TERM=xterm {command} top"
    drawn = host.check(f"rm -f /tmp/screen; ({typing}) | script -qefc '{top}' /tmp/screen")
    live, gave_back, _ = drawn.partition("\x1b[?1049l")
    assert "\x1b[?1049h" in live and gave_back
    pyte.Stream(screen := pyte.Screen(100, 30)).feed(live)
    assert "quit" in "\n".join(screen.display)


@pytest.mark.parametrize("name", ["deb", pytest.param("rpm", marks=pytest.mark.slow)])
def test_install_run_upgrade_and_remove(host, name, record_property):
    commands, before = FORMATS[name], audit_state(host)
    host.check(commands.install)
    assert audit_state(host) == before
    assert set(host.run(f"systemctl is-active {UNITS}").stdout.split()) == {"inactive"}
    assert host.check("find /etc/systemd -name 'auditlens*'") == ""

    check_top(host, "auditlens")
    check_log(host, "auditlens")
    check_record(host, "auditlens")
    record_property("watch_rss_kb", check_watch(host, "auditlens"))
    check_live_view(host, "auditlens")
    verified = host.run("systemd-analyze verify --man=no /lib/systemd/system/auditlens-*")
    assert (verified.status, verified.stderr) == (0, "")
    assert host.check(commands.verify) == ""

    with panicking_on_a_loss(host):
        host.check("systemctl enable --now auditlens-watch")
        old = await_ready(host, "auditlens-watch")
        host.check(commands.upgrade)
        assert await_ready(host, "auditlens-watch") != old
        assert main_pid(host, "auditlens-export") == 0

        host.check("auditlens service --install --load")
        assert "=-/usr/bin/auditlens " in host.check(
            "cat /etc/systemd/system/auditlens-load.service"
        )
        records = host.check(f"find {RECORDS} -name '*.json' -exec md5sum {{}} +").splitlines()
        host.check(commands.remove)

    assert main_pid(host, "auditlens-watch") == 0 and audit_state(host) == before
    assert host.check("find /usr -name '*auditlens*'").split() == [SINGLE]
    left = host.check("find /etc/systemd -name 'auditlens*' -printf '%f\\n' -delete")
    assert sorted(left.split()) == ["auditlens-record.service", "auditlens-record.timer"]
    kept = host.check(f"find {RECORDS} -name '*.json' -exec md5sum {{}} +").splitlines()
    assert records and set(records) <= set(kept)


def test_the_rpm_installs_and_runs(host):
    host.check(FORMATS["rpm"].install)
    check_top(host, "auditlens")
    host.check(FORMATS["rpm"].remove)
    assert host.check("find /usr -name '*auditlens*'").split() == [SINGLE]


def test_the_single_file_as_root(host, record_property):
    check_record(host, SINGLE)
    record_property("watch_rss_kb", check_watch(host, SINGLE))
    check_live_view(host, SINGLE)


def test_the_single_file_as_a_user_writes_nothing(host):
    host.check(
        "install -d -o 1000 /home/user; install -m 644 /var/log/audit/audit.log /tmp/copy.log"
    )
    host.check("echo '-a always,exit -S all' >/tmp/flood.rules")
    assert "events" in host.check(f"{AS_USER} {SINGLE} log /tmp/copy.log")
    linted = host.run(f"{AS_USER} {SINGLE} rules lint /tmp/flood.rules")
    assert linted.status == 1 and "flood.rules:1" in linted.stdout
    assert host.check(f"find {' '.join(WRITABLE)} /run /var -uid 1000").split() == ["/home/user"]


def test_on_glibc_2_28_itself(host):
    """In a root that has that C library, and no other library or program."""
    host.check(f"cd /old; mkdir -p proc sys dev run tmp; cp {SINGLE} auditlens")
    host.check("for place in proc sys dev; do mount --rbind /$place /old/$place; done")
    assert "version 2.28" in host.check("chroot /old /lib64/libc.so.6")
    check_top(host, "chroot /old /auditlens")
    host.check("gzip </var/log/audit/audit.log >/old/tmp/audit.log.gz")
    host.check("chroot /old /auditlens log /tmp/audit.log.gz --html /tmp/page.html")
    assert "<html" in host.check("cat /old/tmp/page.html")
    metrics = host.check("chroot /old /auditlens export /record.json")
    assert "auditlens_exit_list_entries 37" in metrics


@pytest.mark.slow
def test_the_single_file_in_units_and_where_memory_may_not_run(
    own_guests, dist, tmp_path, record_property
):
    with ShellGuest(machine(tmp_path, dist, "6.12"), 300) as guest:
        guest.check("systemctl is-system-running --wait")
        guest.check(f"{SINGLE} service --install --watch --exporter; systemctl daemon-reload")
        guest.check("systemctl start auditlens-record")
        guest.check("while systemctl is-active -q auditlens-record; do sleep 1; done")
        assert json.loads(guest.check(f"cat {RECORDS}/*.json"))["latency"]["samples"]
        guest.check("systemctl start auditlens-watch")
        memory = resident_kb(guest, await_ready(guest, "auditlens-watch"))
        record_property("listening_rss_kb", memory)
        assert memory <= MOST_RSS_KB
        assert "auditlens_" in guest.check(SCRAPE)
        guest.check("systemctl stop auditlens-watch")

        guest.check("echo 1 >/proc/sys/vm/memfd_noexec")  # a program must ask
        check_top(guest, SINGLE)
        guest.check("echo 2 >/proc/sys/vm/memfd_noexec")  # it is refused
        way = json.loads(guest.check(f"{SINGLE} top --json --duration 1"))["way"]
        assert way["name"] == "no-bpf"
        check_log(guest, SINGLE)
        refused = guest.run(f"{SINGLE} bench")
        assert refused.status == 2 and "install the .deb or the .rpm" in refused.stderr


@pytest.mark.slow
def test_the_units_at_boot_and_the_boot_after_removal(own_guests, dist, tmp_path):
    rules = f"-b 8192\n-f 2\n{DEFAULT_RULES.read_text()}\n-e 2\n"
    hardened = machine(tmp_path, dist, **{"etc/audit/rules.d/audit.rules": rules})
    with ShellGuest(hardened, 300) as guest:
        guest.check(f"systemctl is-system-running --wait; {FORMATS['deb'].install}")
        wanted = audit_state(guest)
        guest.check("auditlens service --install --load; rm /etc/systemd/system/auditlens-record.*")
        guest.check("systemctl enable auditlens-record.timer auditlens-watch auditlens-export")
        reboot(guest)
    with ShellGuest(hardened, 300) as guest:
        guest.check("systemctl is-system-running --wait")
        assert "they are locked" in " ".join(
            guest.check("journalctl -b -o cat -u auditlens-load").split()
        )
        await_ready(guest, "auditlens-watch")
        guest.check(f"until ls {RECORDS}/*.json; do sleep 1; done")
        record = json.loads(guest.check(f"cat {RECORDS}/*.json"))
        assert record["collector"]["backend"] == "kcore" and len(record["entries"]) == 37
        guest.check(f"until {SCRAPE} | grep -q ^auditlens_up; do sleep 1; done")
        assert (audit_state(guest), guest.status()["lost"]) == (wanted, 0)
        guest.check(FORMATS["deb"].remove)
        reboot(guest)
    with ShellGuest(hardened, 300) as guest:
        assert guest.check("systemctl is-system-running --wait").strip() == "running"
        assert audit_state(guest) == wanted and guest.check(f"ls {RECORDS}/*.json")
