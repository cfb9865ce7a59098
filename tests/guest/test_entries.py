"""The list as BPF reads it, against QEMU's monitor and auditctl."""

import pytest

from auditlens.analysis.schema import MAX_ENTRIES
from support import FIXTURES, shared
from support.guests import KERNELS, on
from support.monitor import assert_entries_are_the_kernels

RECORD = "record -o - --duration 0.05"


@on(*KERNELS)
@pytest.mark.parametrize(
    "rules", ["mixed.rules", pytest.param("neo23x0-audit.rules", marks=pytest.mark.slow)]
)
def test_entries_equal_independent_readings(guest, rules):
    path = FIXTURES / rules if rules == "mixed.rules" else shared(f"rules/{rules}")
    guest.rules(path.read_text())
    record = guest.json(RECORD)
    assert_entries_are_the_kernels(guest, entries := record["entries"])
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
    guest.spoiled, guest.timeout = True, 1800  # each of its own syscalls walks this list too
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
    def entries(self, *arguments):
        found = super().entries(*arguments)
        os.system(f"auditctl -a always,exit -F arch=b64 -S reboot -F auid={next(uids)}")
        return found

try:
    Raced().snapshot()
except AuditlensError as error:
    print(error)
"""


@on("6.1")
def test_a_list_that_changes_mid_read_is_reported(guest):
    assert "changed while it was being read" in guest.check("python3", CHANGE_DURING_EACH_WALK)
