"""A profile for the live view. As a program, this runs the view on it, and measures nothing."""

import sys

from auditlens.analysis.profile.verdict import judge
from auditlens.cli.top import watch_live
from auditlens.cli.window import Window
from auditlens.report.text import output_width
from support.pods import CGROUP, OWNER
from support.profiles import measured, process_row, rule_row, syscall_row

ACCESS = (
    "-a always,exit -F arch=b64 -S open,truncate,ftruncate,creat,openat,open_by_handle_at"
    " -F exit=-{} -F auid>=1000 -F auid!=-1 -F key=access"
)
RULES = [ACCESS.format("EACCES"), ACCESS.format("EPERM")]
RULES += (f"-w /etc/file{n} -p wa -k watch{n}" for n in range(40))


def flood(rules=RULES, comm="checkout", owner=OWNER, **others):
    """The first rule and the first process log most, and the later ones take more CPU time."""
    rule_rows = [
        {
            **rule_row(text, 100 - n if n else 9000, evaluations=10 * (n + 1)),
            "evaluations_per_s_ci95": (n + 1, n + 1),
            "evaluations_coverage": 1.0,
        }
        for n, text in enumerate(rules)
    ]
    processes = [{**process_row(comm, 9000, pid=4242), "cgroup": CGROUP, "owner": owner}]
    processes += (
        {**process_row(f"job{n}", 50 - n, pid=n + 1), "audit_cpu_percent": 2.0 + n}
        for n in range(30)
    )
    calls = [
        syscall_row(name, n, 99, 900 - n) for n, name in enumerate(["openat", "read", "futex"])
    ]
    figures = {
        "rules": rule_rows,
        "processes": processes,
        "cgroups": processes[:2],
        "syscalls": calls,
    }
    found = measured(parts={"formatting": 900}, volume={"events_per_s": 1000.0}, **figures | others)
    return judge(found, [], None, "x86_64")


class OneReading:
    """It stands for a session whose second reading never comes, so only an event can redraw."""

    def start(self):
        pass

    stop_telling = start

    def profile(self, rows):
        return flood()

    def run_with_frames(self, seconds, ended, draw, sleep):
        draw()
        while not ended():
            sleep(seconds)
            if "fail" in sys.argv:
                raise RuntimeError("it failed")


if __name__ == "__main__":
    output_width()
    with Window([]) as window:
        watch_live(OneReading(), OneReading(), 600, window)
    print(f"the report, {output_width()} wide")
