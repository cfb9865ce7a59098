"""Measurements as `top` would hand them to the verdict, for a run of ten seconds at 297 Hz."""

from auditlens.analysis.profile.parts import BITS, TITLES, Samples, interval

HZ = 297.0


def rule_row(text, seen, per_s=None, bounds=None, samples=0, coverage=1.0, evaluations=0):
    per_s = seen / 10 if per_s is None else per_s
    return {
        "rule": text,
        "key": None,
        "action": "always",
        "hashed": False,
        "evaluations": evaluations,
        "evaluations_per_s": evaluations / 10,
        "matches": seen,
        "matches_per_s": per_s,
        "matches_per_s_ci95": bounds or (per_s, per_s),
        "matches_coverage": coverage,
        "logging_samples": samples,
        "estimated_cpu_percent": 1.0,
    }


def process_row(comm, events=0, samples=0, logging=0, records=0, pid=100):
    """With `events` None, nothing counted events or records."""
    counted = events is not None
    return {
        "pid": pid,
        "comm": comm,
        "cgroup": "/",
        "audit_cpu_percent": 1.0,
        "samples": samples,
        "logging_samples": logging,
        "events": events,
        "events_per_s": events / 10 if counted else None,
        "events_per_s_ci95": (events / 10, events / 10) if counted else None,
        "events_coverage": float(counted),
        "records": records if counted else None,
        "records_per_s": records / 10 if counted else None,
        "records_per_s_ci95": (records / 10, records / 10) if counted else None,
        "records_coverage": float(counted),
        "asleep_s": None,
    }


def syscall_row(name, number, calls, per_s):
    row = {"name": name, "number": number, "compat": False, "calls": calls, "walk_ns": 100.0}
    return {**row, "per_s": per_s, "per_s_ci95": (per_s / 2, per_s * 2), "coverage": 0.01}


def measured(busy=2970, seconds=10.0, backlog=(), volume=(), overhead=(), parts=(), **others):
    """By default one busy core, and a calm audit. `parts` gives the samples in each part."""
    samples, per_core = Samples(), HZ * seconds
    for name, count in dict(parts).items():
        samples.add(BITS[name], count)
    samples.add(0, busy - samples.busy)
    found = {
        "duration_s": seconds,
        "clock": "wall",
        "scope": "this host",
        "way": {"name": "bpf", "reason": "it is safe", "own_records": 0},
        "samples": busy,
        "busy_cores": busy / per_core,
        "audit_cpu_percent": samples.percent(samples.audit),
        "audit_cpu_ci95": interval(samples.audit, busy) if busy else None,
        "audit_cores": samples.audit / per_core,
        "parts": samples.shares({name: samples.by_part[name] for name in TITLES}, per_core),
        "other_symbols": [],
        "exit_list_length": 37,
        "syscalls": [],
        "rules": [],
        "unattributed_events": 0,
        "processes": [],
        "cgroups": others.get("processes", []),
        "dropped": {"tallies": 0},
        "not_measured": {},
        **others,
    }
    found["backlog"] = {
        **dict.fromkeys(("length", "peak", "change", "lost", "lost_since_boot", "rate_limit"), 0),
        "limit": 8192,
        "wait_time": 15000,
        "asleep_s": 0.0,
        "asleep_now": [],
        "locked": False,
        "failure_mode": "printk",
        "auditd": "running",
        "auditd_pid": 7,
        "daemon_cores": 0.0,
        "stall": None,
        "consumer": None,
        "listeners": [],
        **dict(backlog),
    }
    found["volume"] = {
        "whole_host": True,
        "events_per_s": 0.0,
        "events_per_s_ci95": (0.0, 0.0),
        "events_source": "probes",
        "unattributed_per_s": 0.0,
        "host_events_per_s": 0.0,
        "host_bytes_per_day": 0,
        **dict(volume),
    }
    found["overhead"] = {
        **dict.fromkeys(("percent", "startup_cpu_s", "sibling_cores"), 0.0),
        "budget_percent": 1.0,
        "sample_hz": HZ,
        "walks_watched_s": 0.1,
        "events_watched_s": seconds,
        "records_watched_s": seconds,
        **dict(overhead),
    }
    return found
