"""Kernels that lack something. Each lack is staged for real, and the addresses must not change."""

import json
import shlex

from support import FIXTURES
from support.guests import LOOP, on
from support.monitor import assert_entries_are_the_kernels

RECORD = "auditlens record -o - --duration 0.05"
NO_BTF = "mount -t tmpfs none /sys/kernel/btf"
NO_KPROBES = "mount -t tmpfs none /sys/bus/event_source/devices; umount /sys/kernel/tracing"
NO_KPROBES += "; umount -l /sys/kernel/debug"
OWN_BTF = f"cp /sys/kernel/btf/vmlinux btf; {NO_BTF}"
# A seccomp filter answers bpf(BPF_PROG_TEST_RUN) with ENOTSUPP, as kernels before 5.10 do.
WITHOUT_TEST_RUN = """
import ctypes, os, struct, sys
steps = [(32, 0, 0, 0), (21, 0, 3, 321), (32, 0, 0, 16), (21, 0, 1, 10), (6, 0, 0, 0x5020C),
         (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
assert not ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 6, ctypes.addressof(code)))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def without_symbols(pattern):
    return f"grep -vE '{pattern}' /proc/kallsyms >symbols; mount --bind symbols /proc/kallsyms"


NO_DATA_SYMBOLS = without_symbols(" [^tT] |audit_(filter_list|rules_list|inode_hash)")


def staged(guest, setup, command):
    return json.loads(guest.check(f"unshare -m sh -c {shlex.quote(f'{setup}; {command}')}"))


def same_addresses(guest, setup, options="", wrapper=""):
    """The record, and what `doctor` warns of."""
    record = staged(guest, setup, f"{wrapper} {RECORD} {options}")
    assert_entries_are_the_kernels(guest, record["entries"])
    checks = staged(guest, setup, f"{wrapper} auditlens doctor --json {options}")["checks"]
    return record, {c["name"]: c["detail"] for c in checks if c["status"] == "warn"}


@on("5.10", slow=["6.1", "6.12", "7.x"])
def test_without_data_symbols_the_head_comes_from_a_probe(guest):
    guest.rules((FIXTURES / "mixed.rules").read_text())
    record, warnings = same_addresses(guest, NO_DATA_SYMBOLS)
    source = "rule pointer" if guest.machine.kernel in ("5.10", "6.1") else "probe argument"
    assert record["collector"]["head"] == source and source in warnings["head"]
    assert record["latency"]["samples"] > 0


@on("6.12")
def test_top_knows_its_rules_without_data_symbols_or_built_in_btf(guest):
    top = f"auditlens top --json --btf btf --continuous -- {LOOP} getpid 3000"
    profile = staged(guest, f"{NO_DATA_SYMBOLS}; {OWN_BTF}", top)
    assert [3000 <= rule["evaluations"] < 3200 for rule in profile["rules"]].count(True) == 5


@on("6.12")
def test_without_kprobes_fentry_serves(guest):
    record, warnings = same_addresses(guest, f"{NO_DATA_SYMBOLS}; {NO_KPROBES}")
    assert record["latency"]["probe"] == "fentry" and warnings["kprobes"].startswith("no kprobe")


@on("6.1")
def test_a_btf_file_serves_and_kprobes_stand_in_for_fentry(guest):
    record, warnings = same_addresses(guest, OWN_BTF, "--btf btf")
    assert (record["collector"]["types"], record["latency"]["probe"]) == ("BTF file", "kprobe")
    assert warnings["fentry"].startswith("no fentry")


@on("5.10")
def test_with_no_probe_at_all_the_record_has_addresses_and_says_why_no_latency(guest):
    record, warnings = same_addresses(guest, NO_KPROBES)
    assert record["latency"] is None and "no probe attaches" in record["not_measured"]["latency"]
    assert {"fentry", "kprobes", "probes"} <= warnings.keys()


@on("5.10")
def test_without_test_run_a_tracepoint_fires_the_readers(guest):
    wrapper = f"python3 -Sc {shlex.quote(WITHOUT_TEST_RUN)}"
    record, warnings = same_addresses(guest, "true", wrapper=wrapper)
    assert record["collector"]["trigger"] == "tracepoint"
    assert "no BPF_PROG_TEST_RUN" in warnings["readers"]


@on("6.1")
def test_an_inlined_walk_is_timed_as_the_exit_hook_and_labelled(guest):
    setup = without_symbols("audit_filter_syscall|__audit_filter_op")
    record, warnings = same_addresses(guest, setup)
    assert record["latency"]["timed"] == "exit hook" and "exit hook" in warnings["probes"]
    for probe in ("fentry", "kprobe"):
        timed = staged(
            guest, setup, f"auditlens latency --json --probe {probe} -- {LOOP} getpid 999"
        )
        assert timed["functions"] == ["__audit_syscall_exit"]
        assert (timed["syscalls"][0]["name"], timed["syscalls"][0]["samples"]) == ("getpid", 999)


# Another kernel's BTF, in effect: audit_entry's rule lies 8 bytes further on.
SHIFT_THE_RULE = b"""
import re, struct
data = bytearray(open("/sys/kernel/btf/vmlinux", "rb").read())
header, _, _, strings = struct.unpack_from("4I", data, 4)
name = data.index(b"\\0audit_entry\\0", header + strings) + 1 - header - strings
struct.pack_into("I", data, data.index(struct.pack("II", name, 4 << 24 | 3)) + 44, 40 * 8)
open("btf", "wb").write(data)
"""


@on("6.1")
def test_wrong_offsets_are_refused(guest):
    guest.check("python3", SHIFT_THE_RULE)
    done = guest.run(f"{RECORD} --btf btf")
    assert (done.status, done.stdout) == (2, "") and "struct offsets are wrong" in done.stderr


@on("6.1-tracers", slow=["5.10-tracers", "6.12-trixie-tracers"])
def test_bcc_is_picked_without_btf_and_writes_the_same_record(guest):
    guest.rules((FIXTURES / "mixed.rules").read_text())
    usual, record = json.loads(guest.check(RECORD)), staged(guest, NO_BTF, RECORD)
    assert (usual["collector"]["backend"], record["collector"]["backend"]) == ("libbpf", "bcc")
    assert record["entries"] == usual["entries"] and record.keys() == usual.keys()
    assert record["layout"] == {**usual["layout"], "context_size": None}
    assert record["latency"]["syscalls"][0]["name"] == "getpid"
    assert guest.attached_probes() == ""


@on(slow=["6.1-tracers"])
def test_bcc_counts_a_commands_calls_and_finds_the_head_alone(guest):
    command = f"auditlens latency --json --backend bcc -- {LOOP} getpid 3000"
    assert staged(guest, NO_DATA_SYMBOLS, command)["syscalls"][0]["samples"] == 3000
    doctor = staged(guest, f"{NO_BTF}; {NO_DATA_SYMBOLS}", "auditlens doctor --json")
    details = {check["name"]: check["detail"] for check in doctor["checks"]}
    assert "BCC" in details["btf"] and "rule pointer" in details["head"]


TIME_TWICE = """
import os
from auditlens.probes.backends import Backend
from auditlens.probes.entries import ListReader
from auditlens.probes.latency import open_probe
for _ in range(2):
    with open_probe("auto", [], ListReader(Backend("bcc"))) as probe:
        latency = probe.measure(lambda: os.system("%s getcpu 900 >/dev/null"))
    print(latency["syscalls"][0]["samples"])
"""


@on(slow=["6.1-tracers"])
def test_bcc_starts_each_measurement_from_zero(guest):
    assert guest.check("python3", (TIME_TWICE % LOOP).encode()).split() == ["900", "900"]
