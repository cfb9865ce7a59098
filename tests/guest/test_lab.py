import signal
import subprocess
import sys
import time

import pytest

from auditlens.analysis import load_boots, load_records
from auditlens.lab.kernels import kernel_image

pytestmark = pytest.mark.usefixtures("own_guests")


def hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it


@pytest.mark.slow
def test_an_interrupted_run_resumes(cli, tmp_path):
    words = ["lab", "run", "--boots", "2", "-o", str(tmp_path)]
    first = tmp_path / "boot-001.json"
    with subprocess.Popen(
        [sys.executable, "-m", "auditlens", *words], preexec_fn=hear_ctrl_c
    ) as run:
        while not first.exists() and run.poll() is None:
            time.sleep(0.1)
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    kept = first.read_bytes()

    assert cli(*words, "--json").json["resumed"] == 1
    assert first.read_bytes() == kept
    boots = load_boots(tmp_path)
    assert (boots["boot_id"].nunique(), list(boots["entries"])) == (2, [37, 37])
    assert "other settings (kernel)" in cli(*words, "--kernel", "6.1").stderr


def test_exec_relays_output_and_status_and_has_no_network(cli, tmp_path):
    (tmp_path / "a file").write_text("hello\n")
    script = 'cat "$1"; ls /sys/class/net; auditctl -l | wc -l; echo oops >&2; exit 7'
    options = ["--rules", "default", "--copy", tmp_path / "a file"]
    done = cli("lab", "exec", *options, "--", "sh", "-c", script, "-", "a file")
    assert (done.status, done.stdout) == (7, "hello\nlo\n37\n")
    assert done.stderr.endswith("oops\n")


@pytest.mark.slow
def test_a_hung_guest_is_killed_and_its_console_shown(cli):
    hang = "echo '<0>last words' >/dev/kmsg; sleep 9999"
    done = cli("lab", "exec", "--timeout", 35, "--", hang)
    assert done.status == 2
    assert "after 35 s and was killed" in done.stderr
    assert "] last words" in done.stderr or "still booting" in done.stderr


@pytest.mark.slow
def test_a_kernel_file_and_arguments_can_be_compared(cli, tmp_path):
    options = ["--kernel", kernel_image("6.1", "x86_64"), "--icount", "--boots", 1]
    cli("lab", "run", *options, "--append", "audit=0", "-o", tmp_path / "off")
    cli("lab", "run", *options, "--churn", 5, "-o", tmp_path / "on")
    cost = cli("compare", tmp_path / "off", tmp_path / "on", "--json").json["metrics"][0]
    assert cost["b"]["mean"] - cost["a"]["mean"] == pytest.approx(2000, rel=0.15)
    off, on = load_records(tmp_path).values()
    assert off["entries"] is None and "audit=0" in off["not_measured"]["entries"]
    assert on["lab"]["churn"]["seed"] == 5_000_001
    # The 37 entries sit on 8 pages without churn, and on 15 to 20 with it.
    assert len({entry["address"][:-3] for entry in on["entries"]}) > 11


@pytest.mark.slow
@pytest.mark.parametrize(("append", "limit"), [("", 8192), ("audit_backlog_limit=2000", 2000)])
def test_a_boot_has_room_in_its_backlog_for_bpf(cli, tmp_path, append, limit):
    cli("lab", "run", "--boots", 1, "--append", append, "-o", tmp_path)
    (record,) = load_records(tmp_path).values()
    assert record["audit"]["backlog_limit"] == limit
    assert record["latency"]["samples"]
