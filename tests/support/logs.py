"""Audit logs, written as the kernel and auditd write them."""

import itertools
import re
import time

UNSET = 4294967295
START = 1_700_000_000
AT_CWD = "ffffff9c"
NUMBERS = {"SYSCALL": 1300, "PATH": 1302, "CWD": 1307, "PROCTITLE": 1327, "USER_CMD": 1123}


def encoded(text):
    if text is None:
        return "(null)"
    raw = text.encode(errors="surrogateescape")
    return raw.hex().upper() if re.search(rb"[^!#-~]", raw) else f'"{text}"'


def path(name, role="NORMAL", inode=50, mode="0100644"):
    found = f" inode={inode} dev=fd:00 mode={mode} ouid=0 ogid=0 rdev=00:00" if inode else ""
    return f"name={encoded(name)}{found} nametype={role} cap_fp=0"


def folder(name, role="PARENT", inode=40, mode="040755"):
    return path(name, role, inode, mode)


class Log:
    """Each event comes `gap` seconds after the one before."""

    def __init__(self, gap=0.01, start=START):
        self.events, self.gap, self.now, self._serials = [], gap, start, itertools.count(100)

    def add(self, *records):
        self.now += self.gap
        stamp = f"msg=audit({self.now:.3f}:{next(self._serials)}):"
        self.events.append([f"type={kind} {stamp} {fields}\n" for kind, fields in records])
        return self

    def call(self, key="k", exe="/usr/bin/job", number=257, paths=(), times=1, first=(), **more):
        values = {"a0": AT_CWD, "a1": "7ffc0000", "a2": "0", "success": "yes", "cwd": "/work"}
        values |= {"auid": UNSET, "uid": 0, "arch": "c000003e", "comm": "job", **more}
        fields = (
            "arch={arch} syscall={number} success={success} exit=3 a0={a0} a1={a1} a2={a2} a3=0"
            " items={items} ppid=1 pid=42 auid={auid} uid={uid} gid=0 euid={uid} suid=0 fsuid=0"
            ' egid=0 sgid=0 fsgid=0 tty=(none) ses=1 comm="{comm}" exe={exe} key={key}'
        ).format(number=number, items=len(paths), exe=encoded(exe), key=encoded(key), **values)
        records = [*first, ("SYSCALL", fields)]
        records += [("CWD", f"cwd={encoded(values['cwd'])}")] if paths else []
        records += [("PATH", f"item={n} {text}") for n, text in enumerate(paths)]
        for _ in range(times):
            self.add(*records, ("PROCTITLE", 'proctitle="job"'))
        return self

    def write(self, name, **more):
        """Create a file."""
        paths = [folder(name.rpartition("/")[0] + "/"), path(name, "CREATE")]
        return self.call(paths=paths, **more)

    def message(self, kind="USER_CMD", text="cmd=6C73", uid=0, times=1):
        fields = (
            f"pid=7 uid={uid} auid={UNSET} ses=1 msg='{text} exe=\"/usr/bin/sudo\" res=success'"
        )
        for _ in range(times):
            self.add((kind, fields))
        return self

    def change(self, operation, key):
        record = (
            "CONFIG_CHANGE",
            f"auid=1000 ses=1 op={operation} key={encoded(key)} list=4 res=1",
        )
        return self.call(None, "/usr/sbin/auditctl", 44, first=[record], auid=1000)

    @property
    def text(self):
        return "".join(line for event in self.events for line in event)

    def saved(self, folder, name="audit.log"):
        (folder / name).write_text(self.text, errors="surrogateescape")
        return folder / name


def _each_line(change):
    def rewrite(text):
        lines = re.findall(r"type=(\w+) msg=audit\((\d+)(\.\d+):(\d+)\): (.*)\n", text)
        return "".join(f"{change(*parts)}\n" for parts in lines)

    return rewrite


def _when(seconds, form):
    return time.strftime(form, time.gmtime(int(seconds)))


def _enriched(mark):
    return lambda text: re.sub(r"(type=SYSCALL .*)", rf'\1{mark}ARCH=x86_64 AUID="unset"', text)


# The same log, as other programs write it down.
FORMS = {
    "enriched": _enriched("\x1d"),
    "enriched, through rsyslog": _enriched("#035"),
    "enriched, pasted": _enriched(""),
    "node": lambda text: (
        text.replace("type=", "@").replace("name@", "nametype=").replace("@", "node=web1 type=")
    ),
    "syslog": _each_line(
        lambda kind, s, ms, n, rest: (
            f"{_when(s, '%b %e %T')} web1 audispd[9]: type={kind} msg=audit({s}{ms}:{n}): {rest}"
        )
    ),
    "dmesg": _each_line(
        lambda kind, s, ms, n, rest: (
            f"[  12.5] audit: type={NUMBERS[kind]} audit({s}{ms}:{n}): {rest}"
        )
    ),
    "journal": _each_line(
        lambda kind, s, ms, n, rest: (
            f"{_when(s, '%FT%T')}{ms}000+00:00 web1 audit[42]: {kind} {rest}"
        )
    ),
    "journal, unix": _each_line(
        lambda kind, s, ms, n, rest: f"{s}{ms}000 web1 audit: {kind} {rest}"
    ),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "a title, and blank lines": lambda text: "$ cat audit.log\n" + text.replace("\n", "\n\n"),
    "no last line end": lambda text: text.rstrip("\n"),
}


TABLES = {"keys": "key", "programs": "program", "paths": "prefix", "syscalls": "syscall"}


def mixed():
    log = Log()
    for n in range(6):
        log.write(f"/srv/app/data/file-{'abcdef'[n]}", key="data", exe="/usr/bin/app")
    log.call("a\x01b", "/opt/my tool", 39, times=3, uid=33).call(None, number=42).message()
    return log


def rising():
    log = Log(gap=10).call("calm", times=60)
    log.gap = 0.001
    log.change("remove_rule", "calm").change("add_rule", "calm").change("add_rule", "loud")
    log.gap = 10
    log.call("calm", times=3).change("add_rule", "innocent")
    log.gap = 0.01
    return log.call("loud", "/usr/bin/agent", times=3000)


def assert_adds_up(result, size):
    apart = sum(result[part]["bytes"] for part in ("unreadable", "other_lines", "outside_window"))
    assert result["bytes"] == size == result["event_bytes"] + apart
    for table in (*TABLES, "users", "record_types", "hosts", "timeline"):
        assert sum(row["bytes"] for row in result[table]) == result["event_bytes"], table
