"""Damaged and oversized input, through the commands that read it."""

import json
import random
import re
import resource
import subprocess
import sys

import pytest

from support import FIXTURES
from support.records import addresses_for

SAMPLES = {
    "record": (FIXTURES / "record-format-1.json").read_text(),
    "profile": (FIXTURES / "record-format-1-profile.json").read_text(),
    "incident": (FIXTURES / "record-format-1-incident.json").read_text(),
    "rules": (FIXTURES / "mixed.rules").read_text()
    + "-a always,exit -S open -F a1&3 -C uid!=euid\n",
    "addresses": "\n".join(map(hex, addresses_for((9, 4, 4)))),
    "csv": "label,cycles,spread,l1d_misses\n"
    + "".join(f"a,{800 + n * n}.5,1.{n},{n % 4}\n" for n in range(9)),
    "perf": " Performance counter stats for 'loop':\n\n"
    "  8,364,100,000  cycles  # 3.8 GHz  (80.01%)\n"
    "  19,990,000,000  instructions:k\n  <not counted>  L1-dcache-load-misses\n\n"
    "  2.170 +- 0.001 seconds time elapsed\n",
    "perf-x": "1.0,CPU0,836,,cycles,1000,100.00,,\n2.0,CPU1,1999,,instructions,1000,100.00,,\n",
    "perf-j": '{"counter-value" : "836.0", "unit" : "", "event" : "cycles", '
    '"pcnt-running" : 100.0}\n',
}
RULES = ("--paths", "guess", "--keep-going")
READERS = {
    "record": [("skew",), ("report",), ("report", "--json"), ("export",), ("export", "--csv", "-")],
    "profile": [("report",), ("export",), ("rules", "cost", FIXTURES / "mixed.rules", "--record")],
    "incident": [("report",), ("report", "--json"), ("report", "--incident", "last")],
    "rules": [("rules", action, *RULES) for action in ("lint", "cost", "optimize")],
    "addresses": [("skew",), ("skew", "--json")],
    "csv": [("correlate",), ("correlate", "--json")],
    **dict.fromkeys(
        ("perf", "perf-x", "perf-j"), (("perf-stat", "--json"), ("perf-stat", "--calls", 7))
    ),
}
TOKENS = (
    *(
        "",
        "0",
        "-1",
        "1e999",
        "nan",
        "inf",
        "9" * 5000,
        "0x",
        "\xb2",
        "\u0663",
        '"',
        "'",
        "\\",
        ",",
    ),
    *(";", ".", "=", "\n", "\r", "\t", "\x1b[2J", "\ufeff", "[" * 2000, "null", "-F", "all", "%s"),
)
VALUES = (None, 0, -1, 1, 2**63, 1e19, 1e-300, 0.5, "", "x", "0x0", "\x1b[2J", [], {}, True)


def damage_text(text, rng):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(pieces))
        pieces[at] = rng.choice([rng.choice(TOKENS), rng.choice(pieces), pieces[at] * 2])
    return "".join(pieces[: rng.randrange(len(pieces))] if rng.random() < 0.1 else pieces)


def damage_value(text, rng):
    """Still JSON, so that it gets past the parser."""
    node = record = json.loads(text)
    node = record.get("incident") or record.get("profile") or node
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], (dict, list))) or rng.random() < 0.2:
            alike = [value for value in VALUES if type(value) is type(node[key])]
            node[key] = rng.choice(alike if alike and rng.random() < 0.7 else VALUES)
            return json.dumps(record)
        node = node[key]


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize("rounds", [40, pytest.param(1500, marks=pytest.mark.slow)])
def test_damaged_input_gives_a_result_or_a_message(cli, tmp_path, kind, rounds):
    is_record = kind in ("record", "profile", "incident")
    path, statuses = tmp_path / ("input.json" if is_record else "input"), set()
    for seed in range(rounds):
        damage = damage_value if is_record and seed % 4 else damage_text
        path.write_text(damage(SAMPLES[kind], rng := random.Random(seed)))
        words = rng.choice(READERS[kind])
        done = cli(*words[:1], path, *words[1:]) if words[0] != "rules" else cli(*words, path)
        assert done.status in (0, 1) or "auditlens: " in done.stderr
        assert "\x1b" not in done.stderr + ("" if "optimize" in words else done.stdout)
        statuses.add(done.status)
    assert statuses - {2}


@pytest.mark.parametrize(
    "words", [["skew"], ["report"], ["rules", "lint"], ["correlate"], ["perf-stat"]]
)
def test_endless_input_is_refused_under_a_memory_cap(words):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    with subprocess.Popen(["yes", "0xffff888010000200,1"], stdout=subprocess.PIPE) as endless:
        done = subprocess.run(
            [sys.executable, "-m", "auditlens", *words, "-"],
            stdin=endless.stdout,
            capture_output=True,
            text=True,
            preexec_fn=cap,
            env={"OPENBLAS_NUM_THREADS": "1"},
        )
    assert done.returncode == 2 and "larger than the limit of" in done.stderr
