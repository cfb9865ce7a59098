"""Seeded jobs with phases and bursts. audit.log says which rule and process logged most."""

import json
import random
from collections import Counter

import pytest

from auditlens.lab.audit import AUDIT_LOG
from support.guests import LOOP, on

FOLDERS = ("a", "b", "c")
RULES = """
-w /work/a -p r -k a
-a always,exit -F arch=b64 -S openat -F dir=/work/b -k b
-w /work/c/src/0/0.c -p r -k c
-a always,exit -F arch=b64 -S getcpu -k cpu
"""
WORK = {**{name: f"-d /work/{name} open-close" for name in FOLDERS}, "cpu": "getcpu"}
PROGRAMS = ("backup", "indexer", "cache", "agent")
TRUTH = f"""
import collections, json, re
events = re.findall(r'type=SYSCALL .* comm="(\\w+)" .* key="(\\w+)"', open("{AUDIT_LOG}").read())
print(json.dumps([[*pair, n] for pair, n in collections.Counter(events).items()]))
""".encode()


def make_job(seed, scale):
    """A shell script, and how many getpid calls it makes that no rule logs."""
    rng, phases = random.Random(seed), []
    for program in rng.sample(PROGRAMS, rng.randint(2, 4)):
        events, work = round(scale * 10 ** rng.uniform(2.5, 3.9)), WORK[rng.choice(list(WORK))]
        bursts = rng.choice([1, 1, 4, 12])
        pause = round(rng.uniform(0.05, 4 / bursts), 2)
        burst = f"sleep {pause}; ./{program} {work} {events // bursts}"
        phases.append(f"for n in $(seq {bursts}); do {burst}; done")
    bursts, calls = rng.choice([1, 5]), rng.randrange(20_000, 60_000)
    phases.insert(
        rng.randrange(len(phases)),
        f"for n in $(seq {bursts}); do sleep 0.4; ./busy getpid {calls}; done",
    )
    lines = [f"{phase} {'&' if rng.random() < 0.4 else ''}" for phase in phases]
    return "\n".join(["exec >/dev/null", *lines, "wait"]), bursts * calls


def covers(interval, count, seconds):
    """The run's length is given to a millisecond."""
    return interval[0] <= count / (seconds - 0.001) and count / (seconds + 0.001) <= interval[1]


def doubled(interval):
    low, high = interval
    return low - (high - low) / 2, high + (high - low) / 2


def judge(guest, seed, options, scale):
    script, getpids = make_job(seed, scale)
    guest.put("job.sh", script.encode())
    guest.check(f": >{AUDIT_LOG}")
    profile = json.loads(guest.check(f"auditlens top --json {options} -- sh job.sh", timeout=900))
    guest.await_log()
    by_key, by_program = Counter(), Counter()
    for program, key, count in json.loads(guest.check("python3 -S", TRUTH)):
        by_key[key] += count
        by_program[program] += count

    tally, seconds, culprit = Counter(), profile["duration_s"], profile["culprit"]
    named_key = next((r["key"] for r in profile["rules"] if r["rule"] == culprit["rule"]), None)
    named = [(named_key, by_key), (culprit["comm"], by_program)]
    right = [truth[name] == max(truth.values()) for name, truth in named if name]
    tally.update(
        right=right == [True, True], wrong=False in right, calm=profile["verdict"] == "none"
    )

    rates = [(r, "matches", by_key[r["key"]]) for r in profile["rules"] if r["key"] in by_key]
    for name, count in by_program.items():
        if len(rows := [row for row in profile["processes"] if row["comm"] == name]) == 1:
            rates.append((rows[0], "events", count))
    for row, what, count in rates:
        kind = "exact" if row[f"{what}_coverage"] == 1 else "estimated"
        tally[kind] += 1
        interval = row[f"{what}_per_s_ci95"]
        tally[f"{kind} covered"] += covers(interval, count, seconds)
        tally[f"{kind} near"] += covers(doubled(interval), count, seconds)
    for row in (row for row in profile["syscalls"] if row["name"] == "getpid"):
        tally["syscall"] += 1
        # The shell makes one call of its own.
        tally["syscall covered"] += any(
            covers(row["per_s_ci95"], getpids + extra, seconds) for extra in (0, 1)
        )
    return tally


def run_jobs(guest, seeds, options="", scale=1.0):
    guest.check("; ".join(f"mkdir -p {f}/src/0; touch {f}/src/0/0.c" for f in FOLDERS))
    guest.check("; ".join(f"ln -s {LOOP} {name}" for name in (*PROGRAMS, "busy")))
    assert guest.rules(RULES) == []
    total = Counter()
    for seed in seeds:
        total.update(judge(guest, seed, options, scale))
    return total


def assert_truthful(tally, estimates="covered"):
    assert not tally["wrong"] and not tally["calm"]
    assert tally["exact covered"] == tally["exact"]
    assert tally[f"estimated {estimates}"] >= 0.9 * tally["estimated"]
    assert tally["syscall covered"] >= 0.9 * tally["syscall"]


@on("6.12-icount")
@pytest.mark.parametrize("options", ["", "--no-bpf"])
def test_a_job_with_phases(guest, options):
    tally = run_jobs(guest, [4], options)
    assert tally["right"] == 1 and tally["exact"] + tally["estimated"] >= 4
    # A 95% interval is sometimes wrong, so it takes the twenty jobs below to judge how often.
    assert_truthful(tally, estimates="near")


@on(slow=["6.1-icount", "6.12-icount"])
def test_twenty_jobs(guest, record_property):
    record_property("tally", dict(tally := run_jobs(guest, range(20))))
    assert tally["right"] >= 18
    assert_truthful(tally)


@on(slow=["6.1-icount", "6.12-icount"])
@pytest.mark.parametrize(("options", "fewest_named"), [("--budget 0.1", 0), ("--no-bpf", 13)])
def test_twenty_jobs_when_events_cannot_all_be_counted(
    guest, options, fewest_named, record_property
):
    """Then it may name nobody, but never the wrong one."""
    record_property("tally", dict(tally := run_jobs(guest, range(20), options)))
    assert tally["estimated"] >= 40 and tally["right"] >= fewest_named
    assert_truthful(tally)
