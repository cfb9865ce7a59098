"""The .deb, the .rpm and the single file, on a host with no Python and noexec where users write."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow
import pyte
import pytest

from auditlens.lab.audit import DEFAULT_RULES
from auditlens.lab.cache import run_tool
from bundle.runtime import fetch_runtime
from support import FIXTURES, ROOT
from support.listing import SETTINGS
from support.logs import Log
from support.systemd import DiskMachine, ShellGuest, make_disk, reboot

pytestmark = pytest.mark.xdist_group("packages")

SINGLE = "/usr/local/bin/auditlens-single"
RECORDS, INCIDENTS = "/var/lib/auditlens", "/var/lib/auditlens/incidents"
WRITABLE = ("/tmp", "/var/tmp", "/home", "/root", "/dev/shm")
AS_USER = "setpriv --reuid 1000 --regid 1000 --clear-groups env HOME=/home/user"
UNITS = "auditlens-record.timer auditlens-record auditlens-watch auditlens-export"
SCRAPE = r"bash -c 'exec 3<>/dev/tcp/127.0.0.1/9877; echo -e GET / HTTP/1.0\\n >&3; cat <&3'"
OPEN_PAM = "".join(f"{use} required pam_permit.so\n" for use in ("auth", "account", "session"))
MOST_RSS_KB = 30_000_000 // 1024
# On Debian, rpm's own database is empty. This declares what any host with glibc 2.28 has.
BASE_SPEC = """Name: base\nVersion: 1\nRelease: 1\nSummary: base\nLicense: none
Provides: /bin/sh, libc.so.6(GLIBC_2.28)(64bit)\n%description\n%files\n"""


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


def build(folder, *options):
    subprocess.run(
        [sys.executable, ROOT / "scripts/build_packages.py", folder, *options], check=True
    )
    return folder


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    return build(tmp_path_factory.mktemp("dist"), "--no-report", "--release", "1", "2")


@pytest.fixture(scope="module")
def single_file(dist):
    return next(dist.glob("auditlens-*-x86_64"))


@pytest.fixture(scope="module")
def unpacked(dist, tmp_path_factory):
    run_tool(
        ["dpkg-deb", "-x", next(dist.glob("*-1_*.deb")), root := tmp_path_factory.mktemp("deb")]
    )
    return root


@pytest.fixture(params=["package", "single file"])
def program(request, unpacked, single_file):
    """To run on this machine, so only for commands that read files."""
    return unpacked / "usr/bin/auditlens" if request.param == "package" else single_file


def run(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, **options)


def machine(folder, dist, kernel="6.1", size="1G", packages=(), **more):
    (spec := folder / "base.spec").write_text(BASE_SPEC)
    run_tool(["rpmbuild", "-bb", f"-D_topdir {folder}/rpm", f"-D_dbpath {folder}/rpm", spec])
    files = {
        "dist": dist,
        "base.rpm": next(folder.glob("rpm/RPMS/*/*.rpm")),
        SINGLE[1:]: next(dist.glob("auditlens-*-x86_64")),
        "etc/audit/rules.d/audit.rules": f"{DEFAULT_RULES.read_text()}\n-b 8192\n",
        "etc/fstab": "".join(f"tmpfs {place} tmpfs noexec,nosuid,nodev\n" for place in WRITABLE),
        "etc/hosts": "",
        "var/lib/dpkg/status": "Package: libc6\nStatus: install ok installed\nVersion: 2.28-1\n"
        "Architecture: amd64\nMaintainer: none\nProvides: libstdc++6, zlib1g\n"
        "Description: the oldest that is supported, and what apt brings with it\n",
        "var/lib/dpkg/info/libc6.list": "",
        **more,
    }
    disk = make_disk(folder, files, python=False, size=size, packages=packages)
    return DiskMachine(kernel, disk=disk)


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


def test_no_file_needs_a_newer_glibc_or_a_foreign_folder(unpacked, single_file, tmp_path):
    """By binutils' reading, since the build checks with another library."""
    run_tool([sys.executable, "-m", "zipfile", "-e", single_file, tmp_path])
    files = [single_file, *filter(Path.is_file, [*unpacked.rglob("*"), *tmp_path.rglob("*")])]
    native = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    text = run_tool(["readelf", "--wide", "--dynamic", "--version-info", *native]).decode()
    assert len(native) > 100
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", text))) <= 28
    folders = ":".join(re.findall(r"Library r(?:un)?path: \[(.*)\]", text)).split(":")
    assert all(folder.startswith("$ORIGIN") for folder in folders)


def test_what_the_packages_hold(dist, unpacked):
    assert os.readlink(unpacked / "usr/bin/auditlens") == "../lib/auditlens/bin/auditlens"
    rpm = run_tool(["rpm", "-qlp", next(dist.glob("*-1.*.rpm"))]).decode().split()
    for name in (
        "lib/systemd/system/auditlens-record.timer",
        "lib/systemd/system/auditlens-watch.service",
        "lib/systemd/system/auditlens-export.service",
        "share/man/man1/auditlens.1.gz",
        "share/bash-completion/completions/auditlens",
        "share/doc/auditlens/licenses/libbpf.txt",
    ):
        assert (unpacked / "usr" / name).stat().st_size and f"/usr/{name}" in rpm
    assert (unpacked / "usr/share/zsh/vendor-completions/_auditlens").exists()
    assert "/usr/share/zsh/site-functions/_auditlens" in rpm
    listing = run_tool(["dpkg-deb", "-c", next(dist.glob("*-1_*.deb"))]).decode().splitlines()
    assert all(re.match(r"(l.{9}|....r-.r-.) root/root ", line) for line in listing)


def test_python_takes_nothing_from_its_surroundings(program, tmp_path):
    for name in ("argparse", "sitecustomize", "msvcrt", "auditlens"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('foreign code ran')")
    foreign = dict.fromkeys(("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME"), str(tmp_path))
    before = sorted(tmp_path.iterdir())
    words = ("skew", FIXTURES / "record-format-1.json")
    done = run(program, *words, cwd=tmp_path, env={**foreign, "PYTHONVERBOSE": "1"})
    assert (done.returncode, done.stderr) == (0, "") and "37 entries" in done.stdout
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "words",
    [
        ("export", "--dashboard"),
        ("oneliners",),
        ("rules", "optimize", FIXTURES / "mixed.rules"),
        ("log", "audit.log", "--json"),
    ],
    ids=lambda words: " ".join(Path(word).name for word in words),
)
def test_it_answers_as_a_clone_does(program, words, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = Log().call(times=500)
    Path("audit.log").write_text("".join(line for event in log.events for line in event))
    done, expected = run(program, *words), cli(*words)
    assert (done.returncode, done.stdout) == (expected.status, expected.stdout) and done.stdout


def test_a_command_that_needs_more_says_where_to_run_it(program):
    done = run(program, "report", FIXTURES / "record-format-1.json")
    assert done.returncode == 2 and "auditlens-report" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_single_file_that_was_cut_short_says_so(single_file, tmp_path):
    (part := tmp_path / "auditlens").write_bytes(single_file.read_bytes()[: 1 << 20])
    part.chmod(0o755)
    done = run(part, "--version")
    assert done.returncode == 2 and "cut short" in done.stderr


def test_units_name_the_copy_that_wrote_them(program):
    assert f"ExecStart=-{program.resolve()} record" in run(program, "service").stdout


def test_without_micromamba_the_build_names_it(tmp_path):
    done = run(
        sys.executable, ROOT / "scripts/build_packages.py", tmp_path, env={"PATH": "/absent"}
    )
    assert done.returncode == 2 and "install micromamba" in done.stderr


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


@pytest.mark.slow
def test_the_report_package_runs_the_analysis(tmp_path):
    for deb in build(tmp_path / "dist").glob("*.deb"):
        run_tool(["dpkg-deb", "-x", deb, tmp_path])
    program, record = tmp_path / "usr/bin/auditlens", FIXTURES / "record-format-1.json"
    text = "".join(line for event in Log().call(times=500).events for line in event)
    (log := tmp_path / "audit.log.zst").write_bytes(pyarrow.compress(text.encode(), "zstd"))
    for words in (
        ("log", log, "--html", tmp_path / "log.html"),
        ("report", record, "--html", tmp_path / "page.html"),
        ("export", record, "--parquet", tmp_path / "boots.parquet"),
    ):
        done = run(program, *words, env={"HOME": str(tmp_path)})
        assert done.returncode == 0, done.stderr
    assert "data:image/" in (tmp_path / "page.html").read_text()
    assert (tmp_path / "boots.parquet").read_bytes().startswith(b"PAR1")


def follow_the_readme(dist, folder):
    """Each line that starts with sudo is typed as it stands, at a terminal, by an administrator."""
    lines = re.findall(r"^(?:\$ )?(sudo .*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    installs = [line for line in lines if "dist/" in line]
    apt, rpm, single, add_on = installs
    extras = {
        **dict.fromkeys(("etc/pam.d/sudo", "etc/pam.d/other"), OPEN_PAM),
        "etc/hosts": "127.0.0.1 localhost host1\n",
        "etc/audit/rules.d/00-base.rules": "-D\n",
        "new.rules": "-w /etc/shadow -p wa -k shadow\n",
    }
    with ShellGuest(
        machine(folder, dist, size="3G", packages=("apt", "sudo"), **extras), 900
    ) as guest:

        def typed(line, keys="true"):
            command = shlex.quote(f"stty rows 24 cols 80; export TERM=xterm; {line}")
            done = guest.run(
                f"cd /; rm -f /tmp/screen; ({keys}) | script -qefc {command} /tmp/screen"
            )
            print(f"$ {line}\n{done.stdout[-1500:]}")
            assert done.status == 0 or (done.status == 1 and "rules lint" in line), done.stdout
            return done.stdout

        guest.check("systemctl is-system-running --wait; rpm -i /base.rpm")
        for line, undo in ((rpm, "rpm -e auditlens"), (single, "rm /usr/local/bin/auditlens")):
            typed(line)
            assert "audit is on" in typed("sudo auditlens doctor")
            guest.check(undo)
        typed(apt)
        typed(add_on)
        for line in (line for line in lines if line not in installs):
            is_endless = line.partition("#")[0].split() == ["sudo", "auditlens", "top"]
            quitting = "until grep -aqs 'q quit' /tmp/screen; do sleep 1; done; printf q; sleep 9"
            typed(line, quitting if is_endless else "true")
        # The last line placed the rules, while the unit was watching from inside its sandbox.
        guest.check("until journalctl -u auditlens-watch | grep -q wrote; do sleep 2; done")
        assert "note:" not in guest.check("journalctl -u auditlens-watch")
        record = json.loads(guest.check(f"cat $(ls {INCIDENTS}/*-rules.json | tail -1)"))
        assert record["profile"]["way"]["name"] == "bpf" and record["incident"]["changed_by"]


@pytest.mark.slow
def test_the_commands_of_the_readme(own_guests, tmp_path):
    follow_the_readme(build(tmp_path / "dist"), tmp_path)
