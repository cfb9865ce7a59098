"""Names for a pod's cgroup on real kernels: on the node, from a pod, and under cgroup v1."""

import json
from contextlib import contextmanager

import pytest

from support.guests import on
from support.pods import BURSTABLE, CGROUP, FLOOD_RULE, OWNER, PHRASE, flooding_pod

OWN_CGROUP = f"{BURSTABLE}/kubepods-burstable-pod{'0' * 32}.slice/crio-{'1' * 64}.scope"
V1 = "/tmp/v1"
# As a runtime starts a privileged container with hostPID. It has its own cgroup, its own cgroup,
# mount and network namespaces, and a root without the node's logs, save audit's.
AS_POD = b"""
set -e
hierarchy=$1 cgroup=$2; shift 2
mkdir -p $hierarchy$cgroup /tmp/image
echo $$ >$hierarchy$cgroup/cgroup.procs
exec unshare --cgroup --mount --net sh -ec '
    mount -t tmpfs image /tmp/image; cd /tmp/image
    for folder in usr opt etc dev proc sys var/log/audit; do
        mkdir -p $folder; mount --bind /$folder $folder
    done
    mkdir tmp; cp -P /bin /sbin /lib /lib64 .
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    exec chroot . "$@"' - "$@"
"""


def in_a_pod(guest, command, hierarchy="/sys/fs/cgroup"):
    guest.put("as-pod", AS_POD)
    return guest.check(f"sh as-pod {hierarchy} {OWN_CGROUP} {command}")


def assert_names_the_pod(profile, pid, way):
    assert (profile["verdict"], profile["way"]["name"]) == ("flood", way)
    assert profile["culprit"] == {
        "rule": FLOOD_RULE,
        "comm": "checkout",
        "pid": pid,
        "cgroup": CGROUP,
        "owner": OWNER,
    }
    assert PHRASE in profile["summary"]
    assert [row["owner"] for row in profile["cgroups"] if row["cgroup"] == CGROUP] == [OWNER]


@contextmanager
def cgroup_v1(guest):
    """The pod is then in the root of version 2, which is all that BPF sees of it."""
    guest.check(f"mkdir -p {V1}; mount -t cgroup -o pids cgroup {V1}")
    yield V1
    # The kernel keeps a hierarchy that is unmounted while its cgroups are still being freed.
    guest.check(
        f"until grep -q '^pids.[0-9]*.1.1' /proc/cgroups; do sleep 0.2; done; umount {V1};"
        " while grep -q pids /proc/self/cgroup; do sleep 0.2; done"
    )


def top(way):
    return f"auditlens top --json --duration 2 {'--no-bpf' if way == 'no-bpf' else ''}"


@on("6.1", slow=["5.10", "7.x"])
@pytest.mark.parametrize("way", ["bpf", pytest.param("no-bpf", marks=pytest.mark.slow)])
def test_from_a_privileged_pod(guest, way):
    with flooding_pod(guest) as pid:
        seen = in_a_pod(guest, f"sh -c 'cat /proc/{pid}/cgroup; ls /var/log'").split()
        assert seen[-2].startswith("0::/../../kubepods-burstable-pod") and seen[-1] == "audit"
        assert_names_the_pod(json.loads(in_a_pod(guest, top(way))), pid, way)


@on(slow=["6.1"])
@pytest.mark.parametrize("way", ["bpf", "no-bpf"])
def test_from_a_pod_that_enters_the_nodes_mounts(guest, way):
    """As the manifests in docs/kubernetes.md do. A cgroup is then named as on the node."""
    with flooding_pod(guest) as pid:
        for prefix in ("nsenter --target 1 --mount --", ""):
            found = in_a_pod(guest, f"{prefix} {top(way)} --cgroup /sys/fs/cgroup{CGROUP}")
            assert_names_the_pod(json.loads(found), pid, way)


@on("6.1", slow=["5.10"])
def test_under_cgroup_v1(guest):
    with cgroup_v1(guest) as hierarchy, flooding_pod(guest, hierarchy) as pid:
        assert "0::/\n" in guest.check(f"cat /proc/{pid}/cgroup")
        assert_names_the_pod(json.loads(guest.check(top("bpf"))), pid, "bpf")
        assert_names_the_pod(json.loads(in_a_pod(guest, top("no-bpf"), hierarchy)), pid, "no-bpf")


@on(slow=["6.1"])
def test_the_nodes_files_are_opened_only_for_a_container(guest):
    watches = "-w /var/log/pods -p r -k names\n-w /var/log/containers -p r -k names"

    def opened():
        guest.clear_log()
        guest.check(top("no-bpf"))
        return sum('key="names"' in line and "type=SYSCALL" in line for line in guest.log())

    with flooding_pod(guest, other_rules=watches) as pid:
        assert opened() == 2
        guest.check(f"echo {pid} >/sys/fs/cgroup/cgroup.procs")
        assert opened() == 0
