"""The guests that tests share. A worker keeps one booted, and tests are grouped to reuse it."""

import itertools
import json
from contextlib import contextmanager

import pytest

from auditlens.lab.audit import AUDIT_LOG, DEFAULT_RULES, load_rules, start_auditd
from auditlens.lab.guest import Guest
from auditlens.lab.machine import Machine

LOOP = "/opt/auditlens/bench/bin/$(uname -m)/loop"
AS_ADMIN = "sh -c 'echo 1000 >/proc/self/loginuid; exec \"$@\"' -"  # as after a login
LOG_MARK, _marks = "mark-of-the-test", itertools.count()
KERNELS = ("5.10", "6.1", "6.12", "7.x")
QUICK = "mitigations=off"  # page-table isolation is slow to emulate
TRACERS = ("bpftrace", "python3-bpfcc")  # bpftrace is 0.17 in bookworm, and 0.23 in trixie
MACHINES = {
    "5.10": Machine("5.10", cpus=2, append=QUICK),
    "6.1": Machine("6.1", cpus=2, append=QUICK),
    "6.12": Machine("6.12", cpus=2, append=f"{QUICK} preempt=full"),
    "7.x": Machine("7.x", "trixie", cpus=2, append=QUICK),
    "6.12-icount": Machine("6.12", icount=True, append=QUICK),
    "6.1-icount": Machine("6.1", icount=True, append=QUICK),
    "6.1-tracers": Machine("6.1", append=QUICK, packages=TRACERS, headers=True),
    "6.12-tracers": Machine("6.12", append=QUICK, packages=TRACERS, headers=True),
    "6.1-trixie-tracers": Machine("6.1", "trixie", append=QUICK, packages=TRACERS, headers=True),
    "6.12-trixie-tracers": Machine("6.12", "trixie", append=QUICK, packages=TRACERS, headers=True),
    "5.10-tracers": Machine("5.10", append=QUICK, packages=TRACERS, headers=True),
    "6.12-apparmor": Machine("6.12", append=QUICK, packages=("apparmor",)),
    "6.1-arm64": Machine("6.1", arch="aarch64", append=QUICK),
    "6.12-arm64": Machine("6.12", arch="aarch64", append=QUICK),
}

# It waits for a few seconds at most, and prints how many BPF programs are still loaded.
COUNT_PROGRAMS = b"""
import ctypes, time
from auditlens.probes.libbpf import library
for _ in range(50):
    found, count = ctypes.c_uint32(), 0
    while not library().bpf_prog_get_next_id(found, ctypes.byref(found)):
        count += 1
    if not count:
        break
    time.sleep(0.2)
print(count)
"""


def until_measuring(top):
    """A shell loop. While `top` loads BPF it has a second thread, and then it sleeps in one."""
    return (
        f"until ls -l /proc/{top}/fd | grep -q perf_event && [ $(ls /proc/{top}/task | wc -l) = 1 ]"
        f" && grep -q hrtimer /proc/{top}/stack; do sleep 0.2; done"
    )


def on(*names, slow=()):
    """Run a test in each of these guests, and under `make test-all` in the `slow` ones too."""
    cases = [*names, *(pytest.param(name, marks=pytest.mark.slow) for name in slow)]
    return pytest.mark.parametrize("guest", cases, indirect=True)


class TestGuest(Guest):
    __test__ = False
    spoiled = False  # set it after a change that only a reboot undoes

    def rules(self, text):
        """Replace the rules. Returns the lines that did not load."""
        self.check("auditctl -D")
        return load_rules(self, text)

    def json(self, arguments):
        return json.loads(self.check(f"auditlens {arguments}"))

    @contextmanager
    def running(self, command):
        """Run a command in the background, and give its process id."""
        pid = self.check(f"setsid {command} >/tmp/background 2>&1 & echo $!").strip()
        yield int(pid)
        self.check(f"kill -9 -{pid}; true")

    def attached_probes(self):
        """What the kernel lists once it has had a moment to let go."""
        listing = "cat /sys/kernel/tracing/enabled_functions /sys/kernel/debug/kprobes/list"
        return self.check(
            f'for n in $(seq 50); do [ "$({listing})" ] && sleep 0.2; done; {listing}'
        )

    def status(self):
        lines = self.check("auditctl -s").splitlines()
        return {name: int(value) for name, value, *_ in map(str.split, lines)}

    def loaded_programs(self):
        """Programs unload some time after their process has gone, so this waits for that."""
        return int(self.check("python3 -S", COUNT_PROGRAMS))

    def await_log(self):
        """Records keep their order, so once a new message is in the log, all earlier ones are."""
        mark = f"{LOG_MARK}-{next(_marks)}"
        self.check(f"auditctl -m {mark}; until grep -qw {mark} {AUDIT_LOG}; do sleep 0.1; done")

    def clear_log(self):
        self.await_log()
        self.check(f": >{AUDIT_LOG}")

    def log(self):
        """The lines of audit.log, with all that has happened so far."""
        self.await_log()
        lines = self.check(f"cat {AUDIT_LOG}").splitlines()
        return [line for line in lines if LOG_MARK not in line]

    def logged_by(self, command):
        """What the command printed, and the lines that audit.log gained meanwhile."""
        assert self.loaded_programs() == 0
        self.clear_log()
        done = self.run(command)
        assert self.loaded_programs() == 0
        return done, self.log()

    def reset(self):
        settings = "-f 1 -r 0 -e 1 -b 8192 --backlog_wait_time 15000"
        self.check(f"auditctl {settings}; auditctl -D; auditctl --reset-lost; rm -rf /work/*")
        self.run("auditctl --reset_backlog_wait_time_actual")
        self.rules(DEFAULT_RULES.read_text())


class Pool:
    def __init__(self):
        self.name = self.guest = None

    def close(self):
        if self.guest:
            self.guest.__exit__()
        self.name = self.guest = None

    def get(self, name):
        if name != self.name or self.guest.spoiled:
            self.close()
            self.guest, self.name = TestGuest(MACHINES[name], timeout=150).__enter__(), name
            start_auditd(self.guest)
        self.guest.reset()
        return self.guest
