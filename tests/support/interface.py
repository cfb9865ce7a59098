"""A description of what programs rely on: commands, flags, exit codes, JSON keys, metrics, the API.

`fixtures/released-interface.json` is what these functions return for the release, commit b98de47.
Later releases may add to it, and must keep all of it.
"""

import argparse
import inspect
import json
import shlex
import shutil
from pathlib import Path

import prometheus_client
from prometheus_client.parser import text_string_to_metric_families

import auditlens.analysis
from auditlens.cli import build_parser
from support import FIXTURES
from support.guests import LOOP
from support.records import addresses_for, make_record, write_records

# Each runs in a folder that `write_inputs` has filled.
OFFLINE_COMMANDS = (
    "skew record.json --json",
    "skew addresses.txt --sets 64 --ways 8 --json",
    "skew boots/r00011.json --json",
    "skew missing.json",
    "report boots profile.json --json",
    "report record.json --fail-on overflow",
    "report boots --fail-on overflow",
    "correlate boots --json",
    "compare boots slower --json",
    "compare boots slower --fail-over 50",
    "compare boots slower --fail-over 1",
    "perf-stat perf.txt perf.txt --calls 10 --json",
    "replay record.json --json",
    "export boots --json",
    "export boots --json --table entries",
    "export boots --json --table latency",
    "export boots --table latency",
    "rules lint old.rules --paths guess --json",
    "rules lint old.rules --paths guess --errors-only",
    "rules cost old.rules --record profile.json --json",
    "rules optimize old.rules --paths guess --json",
    "rules optimize old.rules --paths guess --fast -o new.rules --json",
    "rules verify old.rules old.rules --paths guess --json",
    "rules verify old.rules other.rules --paths guess --json",
    "oneliners --json",
    "service --exporter --root image --json",
    "service --install --root image --json",
)
# Each runs in a guest that has the lab's rules.
GUEST_COMMANDS = (
    "doctor --json",
    "record --duration 0.05 -o records --json",
    "record --duration 0.05 -o records --if-changed --json",
    f"latency --json -- {LOOP} getpid 1000",
    f"top --json --continuous -- {LOOP} getpid 1000 1",
    "top --pid 99999",
    "bench -w getpid --calls 1000 --repeats 2 --json",
    "bench --sweep --repeats 1 --json",
    "oneliners latency --json",
)
# Each boots a guest of its own.
LAB_COMMANDS = (
    "lab run --boots 1 -o recorded --json",
    "rules verify old.rules other.rules --paths guess --auditctl 3.0.9 --lab --json",
)
# The keys inside these objects are data, and depend on the host.
KEYED_BY_DATA = ("not_measured", "mitigations", "skipped")
KILL = "-a always,exit -F arch=b64 -S kill"


def write_inputs(folder):
    shutil.copy(FIXTURES / "record-format-1.json", folder / "record.json")
    shutil.copy(FIXTURES / "record-format-1-profile.json", folder / "profile.json")
    for name, cycles in (("boots", 800.0), ("slower", 880.0)):
        records = [make_record((n + 1, 4, 4), n, cycles=cycles + n) for n in range(12)]
        for number, record in enumerate(records):
            record["host"] = f"host{number}"
        write_records(folder / name, records)
    (folder / "addresses.txt").write_text("\n".join(map(hex, addresses_for((9, 4)))))
    (folder / "perf.txt").write_text("836,,cycles,1000,100.00,,\n99,,instructions,1000,100.00,,\n")
    (folder / "old.rules").write_text(f"-w /srv/ -p x -k run\n{KILL} -k a\n")
    (folder / "other.rules").write_text(f"-w /srv/ -p x -k run\n{KILL} -k b\n")
    (folder / "image").mkdir()


def _argument(action):
    facts = [f"takes {action.nargs}", *(f"choice {choice}" for choice in action.choices or ())]
    if not action.required:
        facts.append("optional")
    if action.nargs != 0:
        facts.append(f"default {action.default}")
    return facts


def command_line(parser=None):
    """Lines such as "auditlens top --limit: default 8"."""
    parser, lines, position = parser or build_parser(), [], 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                lines += command_line(child)
            continue
        if not action.option_strings:
            position += 1
        for name in action.option_strings or [f"argument {position}"]:
            lines += [f"{parser.prog} {name}: {fact}" for fact in _argument(action)]
    return lines


def key_paths(value, path=""):
    """Paths such as ".entries[].address"."""
    paths = set()
    if isinstance(value, list):
        for item in value:
            paths |= key_paths(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(KEYED_BY_DATA):
        for key, item in value.items():
            paths |= {f"{path}.{key}"} | key_paths(item, f"{path}.{key}")
    return paths


def result_of(done):
    """A command's exit status, and the keys of the JSON that it printed."""
    keys = key_paths(json.loads(done.stdout)) if done.stdout.startswith("{") else ()
    return [f"exit {done.status}", *sorted(keys)]


def run_here(cli, command):
    return result_of(cli(*shlex.split(command)))


def metrics(text):
    """Lines such as "gauge auditlens_verdict verdict"."""
    return sorted(
        {
            " ".join([family.type, sample.name, *sorted(sample.labels)])
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }
    )


def live_metrics(guest):
    package = Path(prometheus_client.__path__[0])
    for path in package.rglob("*.py"):
        place = f"/work/prometheus_client/{path.relative_to(package)}"
        guest.check(f"mkdir -p $(dirname {place}); cat >{place}", path.read_bytes())
    with guest.running(f"{LOOP} getpid 1000 600"):
        return metrics(guest.check("PYTHONPATH=/opt:/work auditlens export --live --duration 1"))


def python_api():
    """Each public name, each function's parameters, and each table's columns."""
    lines = list(auditlens.analysis.__all__)
    for name in ("load_records", "load_boots", "load_entries", "load_latency"):
        load = getattr(auditlens.analysis, name)
        lines.append(f"{name}({', '.join(inspect.signature(load).parameters)})")
        if name != "load_records":
            frame = load(FIXTURES / "record-format-1.json")
            lines += [f"{name}: column {column}" for column in frame.columns]
    return lines


def assert_keeps(part, now):
    released = json.loads((FIXTURES / "released-interface.json").read_bytes())[part]
    assert released and sorted(set(released) - set(now)) == []
