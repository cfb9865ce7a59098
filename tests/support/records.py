"""Synthetic records, made by editing a real one."""

import json

from support import FIXTURES

BASE = 0xFFFF_8880_1000_0000


def addresses_for(counts):
    """Entry addresses that put counts[n] entries in the n-th reachable set of 8."""
    slots = [slot for slot, count in enumerate(counts) for _ in range(count)]
    return [BASE + 4096 * page + 512 * slot for page, slot in enumerate(slots)]


def make_record(counts=(5, 5, 5, 5, 5, 4, 4, 4), boot=0, clock="wall", key="k", **per_call):
    record = json.loads((FIXTURES / "record-format-1.json").read_text())
    record["boot_id"] = f"{boot:08x}-0000-4000-8000-000000000000"
    record["machine"].update(clock=clock, emulated=clock != "wall")
    record["entries"] = [
        {
            "address": hex(a),
            "rule": f"-a always,exit -S all -k {key}{n}",
            "key": f"{key}{n}",
            "mask": "0x1",
        }
        for n, a in enumerate(addresses_for(counts))
    ]
    record["bench"]["per_call"].update(per_call)
    return record


def write_records(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    for number, record in enumerate(records):
        (folder / f"r{number:05}.json").write_text(json.dumps(record))
    return folder
