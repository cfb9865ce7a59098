"""Finding rules and processes in slices of a log that grows and rotates."""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.analysis.profile.log_slices import RuleFinder, events_in
from auditlens.analysis.profile.rates import LoggedEvents, Sightings
from auditlens.analysis.rules.model import ALL_SYSCALLS, Field, Rule
from auditlens.top.daemon_log import DaemonLog


def rule(*fields, mask=ALL_SYSCALLS):
    return Rule("exit", "always", mask, tuple(Field(name, "=", value) for name, value in fields))


RULES = {
    "passwd": rule(("path", "/etc/passwd"), ("perm", 4), ("key", "identity")),
    "group": rule(("path", "/etc/group"), ("perm", 4), ("key", "identity")),
    "keyless": rule(("dir", "/srv"), ("perm", 4)),
    "two keys": rule(("key", "a\x01b"), mask=1 << 39),
    "admin": rule(("auid", 1000), ("key", "run"), mask=1 << 59),
    "anyone": rule(("key", "run"), mask=1 << 59),
    "label 1": rule(("subj_type", "x"), ("key", "label"), mask=1 << 39),
    "label 2": rule(("subj_type", "y"), ("key", "label"), mask=1 << 39),
}


def event(key="(null)", call=257, name='"/x"', auid=5, comm='"job"', serial=1, node="", rich=""):
    head = f"{node}type=%s msg=audit(1700000000.100:{serial}):"
    return (
        f"{head % 'SYSCALL'} arch=c000003e syscall={call} success=yes exit=3 a0=0 a1=0 a2=0 a3=0"
        f" items=1 ppid=1 pid=42 auid={auid} uid=0 gid=0 euid=0 suid=0 fsuid=0 egid=0 sgid=0"
        f' fsgid=0 tty=(none) ses=1 comm={comm} exe="/bin/job" subj=unconfined key={key}{rich}\n'
        f'{head % "CWD"} cwd="/srv"\n{head % "PATH"} item=0 name={name} inode=1 nametype=NORMAL\n'
    ).encode()


def found(text):
    return list(events_in(text, 0, len(text), RuleFinder(list(RULES.values()), "x86_64")))


@pytest.mark.parametrize("form", [{}, {"node": "node=web1 ", "rich": "\x1dARCH=x86_64 key=no"}])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"key": '"identity"', "name": '"/etc/group"'}, "group"),
        ({"key": '"identity"', "name": '"/a/link"'}, None),
        ({"name": '"data/file"'}, "keyless"),
        ({"name": b"/srv/a b".hex().upper()}, "keyless"),
        ({"name": '"/home/denied"'}, None),
        ({"name": '"/srv/x"', "call": 321}, None),
        ({"key": "610162", "call": 39}, "two keys"),
        ({"key": '"run"', "call": 59, "auid": 1000}, "admin"),
        ({"key": '"run"', "call": 59}, "anyone"),
        ({"key": '"label"', "call": 39}, None),
        ({"key": '"gone"'}, None),
    ],
)
def test_the_rule_behind_an_event(fields, expected, form):
    assert found(event(**fields, **form)) == [(42, "job", RULES.get(expected))]


def test_a_message_that_quotes_a_record_is_not_an_event():
    forged = b"type=USER msg=audit(1.0:1): pid=9 msg='" + event().splitlines()[0] + b"'\n"
    assert [e.comm for e in found(forged + event(comm=b"a b".hex().upper()))] == ["a b"]


@given(st.integers(0, 400), st.integers(0, 400), st.binary(max_size=20))
def test_damage_never_raises(start, length, junk):
    text = event('"identity"')
    assert len(found(text[:start] + junk + text[start + length :])) <= 1


@given(st.lists(st.integers(0, 3000), max_size=6))
def test_wherever_the_slices_are_cut_each_event_is_in_one(cuts):
    text = b"".join(event(serial=n, node="node=web1 ") for n in range(7))
    edges, finder = sorted({0, len(text), *cuts}), RuleFinder([], "x86_64")
    assert sum(len(list(events_in(text, *span, finder))) for span in zip(edges, edges[1:])) == 7


def test_growth_is_followed_through_rotations_and_truncation(tmp_path):
    (path := tmp_path / "audit.log").write_bytes(b"old" * 100)
    (tmp_path / "audit.log.1").write_bytes(b"older")
    log = DaemonLog(str(path))

    def new_text():
        pieces = (piece for part in log.growth() for piece in log.slices(part, 8))
        return b"".join(piece.text[piece.start : piece.end] for piece in pieces)

    for text in (b"first", b"second"):
        with path.open("ab") as stream:
            stream.write(text)
        for number in (2, 1):
            if (older := tmp_path / f"audit.log.{number}").exists():
                older.rename(tmp_path / f"audit.log.{number + 1}")
        path.rename(tmp_path / "audit.log.1")
    path.write_bytes(b"third")
    assert (new_text(), new_text()) == (b"firstsecondthird", b"")
    path.write_bytes(b"cut")
    assert (new_text(), log.grown) == (b"cut", 19)
    path.write_bytes(b"cut" + bytes(1 << 20))
    (part,) = log.growth()
    assert sum(p.weight * (p.end - p.start) for p in log.slices(part, 8)) == 1 << 20
    log.close()


# Which of 6,000 events are the job's, and how far its interval may reach above its true count.
MIXES = {
    "alone": (lambda n, rng: True, 1.2),
    "one phase": (lambda n, rng: 1500 < n < 4000, 1.3),
    "scattered": (lambda n, rng: rng.random() < 0.3, 1.5),
    "in turns": (lambda n, rng: n // 40 % 2, 1.5),
    "in step with the stretches": (lambda n, rng: n % 125 < 40, 1.7),
}


@pytest.mark.parametrize("mix", MIXES)
def test_intervals_from_slices_hold_the_true_count_and_are_narrow(mix, tmp_path, monkeypatch):
    monkeypatch.setattr("auditlens.top.daemon_log.random", rng := random.Random(1))
    is_the_job, widest = MIXES[mix]
    names = ["job" if is_the_job(n, rng) else "other" for n in range(6000)]
    (path := tmp_path / "audit.log").touch()
    log, finder = DaemonLog(str(path)), RuleFinder([], "x86_64")
    path.write_bytes(b"".join(event(comm=f'"{name}"', serial=n) for n, name in enumerate(names)))
    (part,), truth, rates = log.growth(), names.count("job"), []
    for _ in range(100):
        pieces = list(log.slices(part, 48))
        counts = Counter(
            stretch
            for stretch, piece in enumerate(pieces)
            for logged in events_in(piece.text, piece.start, piece.end, finder)
            if logged.comm == "job"
        )
        rates.append(
            LoggedEvents(1, 0.02, 0, 0).rate(Sightings.in_slices(counts, pieces[0].weight))
        )
    log.close()
    assert sum(rate.low <= truth <= rate.high for rate in rates) >= 90
    assert sum(rate.high for rate in rates) / len(rates) <= widest * truth
