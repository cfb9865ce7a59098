"""`rules impact` on made-up samples. tests/guest/test_impact.py has real ones, and a real judge."""

import json

import pytest

from auditlens.analysis.impact.rates import call_rates
from auditlens.analysis.impact.sample import stored
from auditlens.analysis.syscalls import numbers
from auditlens.impact.mounts import Mounts
from support.rulesets import rules_of

SEMOP = "-a always,exit -F arch=b64 -S semop -k ipc"
FIELDS = {"uid": 26, "auid": 4294967295, "loginuid_set": 0, "success": 1, "exit": 0, "a2": 1}


def call(files=(), **fields):
    return {
        "fields": {**FIELDS, **fields},
        "comm": "db",
        "programs": ["/usr/bin/db"],
        "files": None if files is None else list(files),
        "names": list(files or ()),
        "creates": False,
        "command_bytes": 20,
        "argument_bytes": 0,
    }


def sample(rates, loaded="", status=(), seconds=10, **changes):
    """`rates` has each syscall's calls a second, and those that were kept."""
    sorts = [
        {
            "number": numbers("x86_64")[name],
            "compat": False,
            "variant": "any",
            "one_in": 1,
            "calls": kept,
        }
        for name, (_, kept) in rates.items()
    ]
    counts = {str(place): round(per_s * seconds) for place, (per_s, _) in enumerate(rates.values())}
    return {
        **dict.fromkeys(("recorded_at", "host", "why_that_way"), "some"),
        "sample_format": 1,
        "kernel": "6.12.0",
        "machine": "x86_64",
        "auditctl": "3.0.9",
        "clock": "instructions",
        "way": "bpf",
        "cpus": 8,
        "busy_cores": 1.0,
        "ns_per_instruction": 1.0,
        "overhead_percent": 1.0,
        "probe_share": 0.0,
        "status": {
            "enabled": 1,
            "failure": 1,
            "rate_limit": 0,
            "backlog_limit": 8192,
            **dict(status),
        },
        "auditd": "running",
        "log": {"enriched": False, "node_bytes": 0, "label_bytes": 0, "has_labels": False},
        "loaded": [stored(rule) for rule in rules_of(loaded).rules],
        "links": {"/sbin": "/usr/sbin"},
        "calls_without_context": 0,
        "sorts": sorts,
        "stretches": [{"seconds": seconds, "counts": counts}],
        **changes,
    }


def semops(per_s, **more):
    return sample({"semop": (per_s, [call()] * 24), "read": (1000, [call()] * 24)}, **more)


@pytest.fixture
def impact(cli, tmp_path):
    def run(rules, taken, *options):
        (tmp_path / "new.rules").write_text(f"{rules}\n")
        (tmp_path / "sample.json").write_text(json.dumps(taken))
        words = "rules", "impact", tmp_path / "new.rules", "--sample", tmp_path / "sample.json"
        assert cli(*words).status in (0, 2)
        return cli(*words, "--json", *options)

    return run


def test_the_rule_that_floods_is_named_with_its_line(impact):
    found = impact(f"-w /etc/ -p wa -k etc\n{SEMOP}", semops(900)).json
    first, second = found["rules"]
    assert (found["verdict"], found["culprit"], first["line"]) == ("flood", SEMOP, 2)
    assert (first["events_per_s"], first["program"], second["events_per_s"]) == (
        900,
        "/usr/bin/db",
        0,
    )
    assert 400 < first["bytes_per_day"] / 900 / 86400 < 520
    assert 8 < found["added"]["throughput_lost_percent"] < 14


def test_on_a_full_cpu_the_workload_slows_and_so_logs_less(impact):
    added = impact(SEMOP, semops(900, cpus=1)).json["added"]
    assert added["events_per_s"] == pytest.approx(
        900 * (1 - added["throughput_lost_percent"] / 100), rel=0.01
    )


def test_a_file_adds_to_the_loaded_rules_unless_it_clears_them(impact):
    taken = semops(900, loaded=SEMOP)
    again = impact(SEMOP, taken).json
    assert (again["rules"], again["added"]["events_per_s"], again["total"]["events_per_s"]) == (
        [],
        0,
        900,
    )
    other = "-a always,exit -F arch=b64 -S semop -F uid=26 -k shadowed"
    assert impact(other, taken).json["rules"][0]["events_per_s"] == 0
    replaced = impact(f"-D\n{other}", taken).json
    assert (replaced["rules"][0]["events_per_s"], replaced["removed_rules"]) == (900, 1)
    assert impact("-A never,exit -F arch=b64 -S semop", taken).json["added"]["events_per_s"] == -900


@pytest.mark.parametrize(
    ("rules", "events"),
    [
        ("-w /usr/sbin/ -p w", 50),
        ("-w /usr/sbin -p w", 50),
        ("-w /usr/sb -p w", 0),
        ("-w /usr/sbin/ -p r", 0),
        ("-w /sbin/tool -p w", 50),
        ("-a always,exit -F dir=/sbin/ -F perm=w", 50),
        ("-a always,exit -F arch=b32 -S all", 0),
        ("-a always,exit -S openat -F exe!=/usr/bin/db", 0),
        ("-a never,exit -F subj_type=crond_t\n-a always,exit -S openat", 50),
        ("-a never,task -F uid=26\n-a always,exit -S openat", 0),
        ("-a always,task -F uid=26", 50),
        ("-a always,exit -S openat -F obj_uid=0", None),
    ],
)
def test_what_matches(impact, rules, events):
    taken = sample({"openat": (50, [call(["/usr/sbin/tool"])] * 500)})
    assert impact(rules, taken).json["added"]["events_per_s"] == events


def test_excluded_records_take_no_bytes(impact):
    whole, less = (
        impact(text, semops(900)).json["added"]
        for text in (SEMOP, f"-a always,exclude -F msgtype=PROCTITLE\n{SEMOP}")
    )
    assert 0.7 < less["bytes_per_day"] / whole["bytes_per_day"] < 0.85


def _opens(per_s, files):
    return sample({"openat": (per_s, [call(files)] * 400)})


def _with_a_gap():
    taken = semops(1)
    taken["stretches"].append({"seconds": 20, "counts": None})
    return taken


@pytest.mark.parametrize(
    ("rules", "taken", "verdict"),
    [
        (SEMOP, semops(1), "fits"),
        ("-w /etc/ -p w", _opens(100, ["/tmp/x"]), "fits"),
        ("-w /etc/ -p w", _opens(10_000, ["/tmp/x"]), "unknown"),  # one in 400 would flood
        ("-w /etc/ -p w", _opens(100, None), "unknown"),
        (f"{SEMOP}\n-a nonsense\n-w /etc/ -p w", semops(1), "unknown"),
        (SEMOP, semops(1, busy_cores=0.01), "unknown"),
        (SEMOP, semops(1, seconds=1), "unknown"),
        (SEMOP, semops(1, ns_per_instruction=None), "unknown"),
        (SEMOP, _with_a_gap(), "unknown"),
        (f"-r 2\n{SEMOP}", semops(1), "backlog"),
        (SEMOP, semops(1, auditd="absent"), "backlog"),
        ("-w /etc/ -p w", sample({"read": (500_000, [call()] * 24)}), "slower"),
    ],
    ids=range(12),
)
def test_fits_needs_evidence(impact, rules, taken, verdict):
    assert impact(rules, taken).json["verdict"] == verdict


@pytest.mark.parametrize(
    ("settings", "per_s", "outlook"),
    [
        ("", 900, "keeps-up"),
        ("", 50_000, "sleeps"),
        ("-b 64", 900, "sleeps"),
        ("--backlog_wait_time 0", 50_000, "loses"),
        ("-r 1000", 900, "loses"),
        ("-r 1000\n-f 2", 900, "panics"),
    ],
)
def test_the_backlog_is_judged_under_the_proposals_own_settings(impact, settings, per_s, outlook):
    assert impact(f"{settings}\n{SEMOP}", semops(per_s)).json["backlog"]["outlook"] == outlook


@pytest.mark.parametrize(
    ("limit", "status"),
    [("50", 0), ("5%", 1), ("100GB", 0), ("2 gb/day", 1), ("2000/s", 0), ("800/s", 1)],
)
def test_the_gate(impact, limit, status):
    assert impact(SEMOP, semops(900), "--fail-over", limit).status == status


def test_the_gate_does_not_pass_on_doubt(impact):
    assert impact("-w /etc/ -p w", _opens(100, None), "--fail-over", "1GB").status == 1
    assert impact(SEMOP, semops(1, ns_per_instruction=None), "--fail-over", "50%").status == 1
    assert impact(f"{SEMOP}\n-a nonsense", semops(1), "--fail-over", "50%").status == 1
    assert impact(SEMOP, semops(0, seconds=0.05), "--fail-over", "1GB").status == 1
    with pytest.raises(SystemExit):  # as a percentage, it could never fail
        impact(SEMOP, semops(900), "--fail-over", "100")


def test_a_gap_is_filled_from_its_edges():
    taken = semops(0)
    quiet, busy = ({"seconds": 1, "counts": {"0": count}} for count in (0, 1_000_000))
    taken["stretches"] = [busy, {"seconds": 2, "counts": None}, quiet]
    assert call_rates(taken)[0] == pytest.approx((250_000, 500_000, 750_000), rel=0.01)


@pytest.mark.parametrize(
    "damage",
    [
        {"sample_format": 2},
        {"stretches": []},
        {"stretches": [{"seconds": 0, "counts": {}}]},
        {"stretches": [{"seconds": 1, "counts": {"9": 1}}]},
        {"machine": "vax"},
        {"cpus": 0},
        {"sorts": "none"},
        {"loaded": [{"list": "exit", "action": "always", "mask": "z", "fields": []}]},
        {
            "loaded": [
                {"list": "exit", "action": "always", "mask": "0x1", "fields": [["uid", "<", "a"]]}
            ]
        },
    ],
)
def test_a_damaged_sample_is_refused(impact, damage):
    done = impact(SEMOP, {**semops(1), **damage})
    assert done.status == 2 and "sample.json" in done.stderr


def test_a_file_is_found_wherever_its_file_system_is_mounted():
    mounts = Mounts(
        b"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
        b"2 1 8:1 /data/volume /mnt/a\\040b rw - ext4 /dev/sda1 rw\n"
        b"3 1 0:50 / /run/containerd/x/rootfs rw - overlay overlay rw\n"
    )
    assert mounts.places_of(8 << 20 | 1, "/data/volume/f") == ["/mnt/a b/f", "/data/volume/f"]
    assert mounts.places_of(50, "/etc/passwd") == ["/run/containerd/x/rootfs/etc/passwd"]
    assert mounts.places_of(51, "/etc/passwd") == []


@pytest.mark.parametrize(
    ("loaded", "new", "taken"),
    [
        ("-w /etc/passwd -p wa", "-w /var/ -p wa", _opens(2000, None)),
        ("-w /etc/shadow -p w", "-w /etc/hosts -p w", _opens(50_000, ["/tmp/x"])),
        (
            "-a always,exit -S openat -F obj_uid=0",
            "-a always,exit -S openat -F obj_uid=26",
            _opens(2000, ["/tmp/x"]),
        ),
    ],
    ids=range(3),
)
def test_doubt_about_a_loaded_rule_does_not_cancel_doubt_about_a_new_one(
    impact, loaded, new, taken
):
    alone = impact(new, taken).json["added"]["events_per_s_ci95"]
    taken = {**taken, "loaded": [stored(rule) for rule in rules_of(loaded).rules]}
    done = impact(new, taken, "--fail-over", "1GB")
    assert (done.status, done.json["verdict"]) == (1, "unknown")
    assert done.json["added"]["events_per_s_ci95"] == alone
    assert impact(f"-D\n{loaded}", taken).json["added"]["events_per_s_ci95"] == [0, 0]


@pytest.mark.parametrize("new", ["-D -k quiet", "-d never,exit -F arch=b64 -S semop -k quiet"])
def test_deleting_a_loaded_never_rule_floods(impact, new):
    found = impact(
        new, semops(900, loaded=f"-a never,exit -F arch=b64 -S semop -k quiet\n{SEMOP}")
    ).json
    assert (found["verdict"], found["added"]["events_per_s"], found["failures"]) == (
        "flood",
        900,
        [],
    )


@pytest.mark.parametrize(
    ("loaded", "new"),
    [
        ("", "-a always,exit -F arch=b64 -S exit_group"),
        ("", "-a always,user -F uid=0"),
        ("-a always,exclude -F msgtype=NETFILTER_CFG", f"-D\n{SEMOP}"),
    ],
)
def test_what_no_sample_shows_is_unknown(impact, loaded, new):
    done = impact(new, semops(1, loaded=loaded), "--fail-over", "100GB")
    assert (done.status, done.json["verdict"]) == (1, "unknown")
    assert loaded or done.json["rules"][0]["events_per_s"] is None


@pytest.mark.parametrize(
    ("loaded", "new", "remark"),
    [
        (SEMOP, SEMOP, "loaded already"),
        ("-a never,task", SEMOP, "hides 100%"),
        ("", "-c\n-a always,exit -S semopp\n-w /etc/", "left out"),
    ],
)
def test_a_rule_that_would_do_nothing_is_pointed_out(impact, loaded, new, remark):
    assert remark in " ".join(impact(new, semops(900, loaded=loaded)).json["evidence"])
