"""Five staged incidents, with the real auditd."""

from support.guests import KERNELS, LOOP, on

SOME = on("6.12", slow=["5.10", "6.1", "7.x"])
TOP = "top --json --duration 2.5"
FILE_JOB = f"{LOOP} -d /work/tree open-close 100 600"


def watch_tree(guest):
    guest.check("mkdir -p tree/src/0; touch tree/src/0/0.c")
    guest.rules("-w /etc/passwd -p w -k quiet\n-w /work/tree -p rwxa")


@SOME
def test_a_long_list_under_a_read_write_loop(guest):
    rules = [f"-a always,exit -F arch=b64 -S reboot -F auid={7000 + n}" for n in range(120)]
    guest.rules(
        "\n".join(
            [*rules, "-w /etc -p x -k hot", "-a always,exit -F arch=b32 -S exit -F auid=7000"]
        )
    )
    with guest.running("dd if=/dev/zero of=/dev/null bs=1") as pid:
        profile = guest.json(TOP)
    assert profile["verdict"] == "rule-walk"
    assert (profile["rules"][0]["key"], profile["processes"][0]["pid"]) == ("hot", pid)
    assert {row["name"] for row in profile["syscalls"][:2]} == {"read", "write"}
    found = {finding["code"]: finding["text"] for finding in profile["findings"]}
    assert found.keys() == {"over-capacity", "abi-collision", "directory-watches"}
    assert "Every write evaluates the 32-bit rules on exit" in found["abi-collision"]


@SOME
def test_a_directory_watch_under_a_file_heavy_job(guest):
    watch_tree(guest)
    with guest.running(FILE_JOB) as pid:
        profile = guest.json(TOP)
    assert profile["verdict"] == "flood"
    assert profile["rules"][0]["rule"] == "-w /work/tree -p rwxa"
    assert profile["evidence"][1].endswith(f"loop ({pid}).")


@SOME
def test_a_stopped_auditd_with_a_small_backlog(guest):
    watch_tree(guest)
    guest.check("auditctl -b 16; kill -STOP $(pidof auditd)")
    with guest.running(FILE_JOB) as pid:
        profile = guest.json(TOP)
    guest.check("kill -CONT $(pidof auditd)")
    assert profile["verdict"] == "backlog" and "auditd is stopped" in profile["summary"]
    assert f"loop ({pid})" in profile["backlog"]["asleep_now"]
    assert any(f"loop ({pid})" in sentence for sentence in profile["evidence"])


@SOME
def test_one_rule_only(guest):
    guest.rules("-a always,exit -F arch=b64 -S reboot")
    with guest.running(f"{LOOP} getpid 1000 600") as pid:
        profile = guest.json(TOP)
    assert (profile["verdict"], profile["processes"][0]["pid"]) == ("fixed-cost", pid)
    assert max(profile["parts"], key=lambda part: part["percent"])["name"] == "hooks"


@on(slow=KERNELS)
def test_never_task(guest):
    guest.check("auditctl -a never,task")
    with guest.running(f"{LOOP} getpid 1000 600"):
        profile = guest.json(TOP)
    assert profile["verdict"] == "none" and "-a never,task" in profile["evidence"][0]
    assert profile["audit_cpu_percent"] < 1 and profile["other_symbols"]
