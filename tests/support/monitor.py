"""The exit list as QEMU's monitor and auditctl see it, without any code of ours."""

import re

KEY_POINTER = 312  # audit_entry.rule.filterkey, from the kernel's source and not from our BTF code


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


def walk_by_monitor(guest, first=None):
    """Debian's 6.1 for arm64 names no data, so there the head is the node before `first`."""
    symbol = guest.run("grep ' audit_filter_list$' /proc/kallsyms").stdout.split()
    head = int(symbol[0], 16) + 4 * 16 if symbol else peek(guest, first + 8)[0]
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


def assert_entries_are_the_kernels(guest, entries):
    walk = walk_by_monitor(guest, int(entries[0]["address"], 16))
    assert [int(entry["address"], 16) for entry in entries] == walk
    assert [entry["key"] for entry in entries] == [key_at(guest, node) for node in walk]
    assert [entry["rule"] for entry in entries] == exit_list_by_auditctl(guest)
