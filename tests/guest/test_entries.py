"""The list as BPF reads it, against QEMU's monitor and auditctl."""

import re

import pytest

from auditlens.analysis.schema import MAX_ENTRIES
from support import FIXTURES, shared
from support.guests import KERNELS, on

KEY_POINTER = 312  # audit_entry.rule.filterkey, from the kernel's source and not from our BTF code
RECORD = "record -o - --duration 0.05"


def peek(guest, address, count=1):
    """Guest memory, read by QEMU. Kernel pages are unmapped while the CPU runs user code."""
    for _ in range(100):
        words = re.findall(r"0x([0-9a-f]{16})", guest.monitor(f"x /{count}gx {address:#x}"))
        if len(words) == count:
            return [int(word, 16) for word in words]
    raise AssertionError(f"cannot read {address:#x}")


def key_at(guest, entry):
    if not (pointer := peek(guest, entry + KEY_POINTER)[0]):
        return None
    text = b""
    while b"\0" not in text:
        text += peek(guest, pointer + len(text))[0].to_bytes(8, "little")
    return text.partition(b"\0")[0].decode().replace("\x01", ",")


def walk_by_monitor(guest):
    head = int(guest.check("grep ' audit_filter_list$' /proc/kallsyms").split()[0], 16) + 4 * 16
    nodes = [head]
    while (node := peek(guest, nodes[-1])[0]) != head:
        nodes.append(node)
    return nodes[1:]


def exit_list_by_auditctl(guest):
    listing = guest.check("auditctl -l").splitlines()
    watched = " ".join(line.split()[1] for line in listing if line.startswith("-w"))
    folders = guest.check(f"for p in {watched}; do [ -d $p ] && echo $p; done; true").split()
    return [
        line
        for line in listing
        if (line.split()[1] in folders if line.startswith("-w") else ",exit " in line)
        and not re.search(r"-F (path|inode)=", line)
    ]


@on(*KERNELS)
@pytest.mark.parametrize("rules", ["mixed.rules", "neo23x0-audit.rules"])
def test_entries_equal_independent_readings(guest, rules):
    path = FIXTURES / rules if rules == "mixed.rules" else shared(f"rules/{rules}")
    guest.rules(path.read_text())
    record = guest.json(RECORD)
    entries, walk = record["entries"], walk_by_monitor(guest)

    assert [int(entry["address"], 16) for entry in entries] == walk
    assert [entry["key"] for entry in entries] == [key_at(guest, node) for node in walk]
    assert [entry["rule"] for entry in entries] == exit_list_by_auditctl(guest)
    assert 8 <= len(entries) < len(record["rules"]["loaded"]) - 4  # file watches are off the list
    assert record["layout"]["entry_size"] == 408
    assert record["layout"]["offsets"]["mask"] == 48
    # A context is freed with its process, so only its alignment can still be checked.
    assert int(record["context"], 16) % 1024 == 0 and int(record["context"], 16) >> 48 == 0xFFFF


# auditctl takes minutes over this many rules, so send the kernel the bytes directly.
ADD_RULES = b"""
import socket, struct, sys
link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 9)
for uid in range(int(sys.argv[1]), int(sys.argv[2])):
    words = [4, 2, 1, *[0] * 5, 1 << 9, *[0] * 58, 1, *[0] * 63, uid, *[0] * 63, 1 << 30, *[0] * 64]
    link.send(struct.pack("IHHII260I", 1056, 1011, 1, 0, 0, *words))
"""


@on(slow=["6.12"])
def test_a_list_at_the_limit_is_read_whole_and_one_past_it_is_refused(guest):
    guest.spoiled = True
    guest.rules("")
    guest.check("auditctl -e 0")
    guest.check(f"python3 - 10000 {10000 + MAX_ENTRIES}; auditctl -e 1", ADD_RULES, timeout=1500)
    addresses = {entry["address"] for entry in guest.json(RECORD)["entries"]}
    assert len(addresses) == MAX_ENTRIES
    guest.check("python3 - 9000 9001", ADD_RULES)
    refused = guest.run(f"auditlens {RECORD}")
    assert (refused.status, refused.stdout) == (2, "")
    assert "16,385 entries, over the limit of 16,384" in refused.stderr


CHANGE_DURING_EACH_WALK = b"""
import itertools, os
from auditlens.analysis import AuditlensError
from auditlens.probes.entries import ListReader

uids = itertools.count(9000)

class Raced(ListReader):
    def run(self, program):
        super().run(program)
        if program == "read_entries":
            os.system(f"auditctl -a always,exit -F arch=b64 -S reboot -F auid={next(uids)}")

try:
    Raced().snapshot()
except AuditlensError as error:
    print(error)
"""


@on("6.1")
def test_a_list_that_changes_mid_read_is_reported(guest):
    assert "changed while it was being read" in guest.check("python3", CHANGE_DURING_EACH_WALK)
