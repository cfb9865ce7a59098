"""Names for cgroups, from paths and from a node's files."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.analysis.cgroups import describe, owner_in, telling_path, uses_v1
from auditlens.analysis.profile.parts import Samples
from auditlens.analysis.profile.processes import Process, ProcessLedger, Scales, Usage
from auditlens.analysis.profile.rates import Coverage
from auditlens.host import node, owners, tasks
from auditlens.host.owners import Owners
from auditlens.top.lineage import V1Cgroups
from support.pods import BURSTABLE, CGROUP, LINK, LOG, OWNER, PHRASE, POD_SLICE, UID
from support.pods import CONTAINER_ID as ID

SLICED = UID.replace("-", "_")
STATIC = "5ee6f69d8b8410788f9b10a99510e832"
OTHER_ID = "f" * 64


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Write a file on a node whose root is not ours, as a pod sees it."""
    monkeypatch.setattr(node, "root", lambda: str(tmp_path))

    def write(path, text=""):
        (file := tmp_path / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    return write


@pytest.mark.parametrize(
    "path",
    [
        CGROUP,
        f"/kubepods.slice/kubepods-pod{SLICED}.slice/docker-{ID}.scope",
        f"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{SLICED}.slice/crio-{ID}.scope/container",
        f"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{SLICED}.slice/cri-containerd-{ID}.scope",
        f"/system.slice/containerd.service/{POD_SLICE}:cri-containerd:{ID}",
        f"/kubepods/pod{UID}/{ID}",
        f"/kubepods/burstable/pod{UID}/{ID}",
        f"/kubepods/besteffort/pod{UID}/crio-{ID}",
        f"/../../pod{UID}/{ID}",
        f"{CGROUP}/kubepods/pod{STATIC}/{OTHER_ID}",  # which the container made itself
    ],
)
def test_each_driver_and_runtime(put, path):
    put(LOG)
    put(LINK)
    put(f"/var/log/pods/kube-system_etcd-node1_{STATIC}/etcd/0.log")
    put(f"/var/log/containers/etcd-node1_kube-system_etcd-{OTHER_ID}.log")
    owner = Owners().owner_of(path)
    assert {**owner, "unit": None} == {**OWNER, "unit": None}
    assert describe(owner, path) == PHRASE


@pytest.mark.parametrize(
    ("path", "phrase"),
    [
        ("/system.slice/nginx.service", "unit nginx.service"),
        ("/system.slice/system-getty.slice/getty@tty1.service/sub", "unit getty@tty1.service"),
        ("/system.slice/_cpu.service", "unit cpu.service"),
        ("/user.slice/user-7.slice/session-3.scope", "unit session-3.scope"),
        (
            "/user.slice/user-7.slice/user@7.service/app.slice/a.service",
            "unit user@7.service, user unit a.service",
        ),
        (f"/machine.slice/libpod-conmon-{ID}.scope", f"unit libpod-conmon-{ID}.scope"),
        ("/batch/podcasts", "cgroup /batch/podcasts"),
        ("/", "cgroup /"),
    ],
)
def test_outside_containers_nothing_is_read(path, phrase):
    asked = []
    assert describe(Owners(asked.append).owner_of(path), path) == phrase
    assert asked == []


def test_a_static_pod_a_sandbox_and_a_monitor(put):
    put(f"/var/log/pods/kube-system_etcd-node1_{STATIC}/etcd/0.log")
    pod = f"{BURSTABLE}/kubepods-burstable-pod{STATIC}.slice"
    sandbox, monitor = (Owners().owner_of(f"{pod}/{r}-{ID}.scope") for r in ("crio", "crio-conmon"))
    assert describe(sandbox, None) == f"pod kube-system/etcd-node1, container {ID[:12]}"
    assert describe(monitor, None) == "pod kube-system/etcd-node1"
    assert sandbox["container"] is monitor["container_id"] is None


def test_what_is_not_on_the_node_is_not_guessed(put):
    put(f"/var/log/pods/shop_old_{STATIC}/app/0.log")
    put(f"/var/log/containers/old_shop_app-{ID[:40]}{'0' * 24}.log")
    put(f"/var/log/containers/old_shop_app-{ID[:40]}.log")
    owner = Owners().owner_of(CGROUP)
    assert owner == {**OWNER, "pod": None, "namespace": None, "container": None}
    assert describe(owner, CGROUP) == f"pod with UID {UID}, container {ID[:12]}"


def test_a_link_whose_name_kubelet_cut_short(put):
    put(f"/var/log/containers/{f'{200 * chr(112)}_shop_my-app-{ID}'[:251]}.log")
    owner = Owners().owner_of(CGROUP)
    assert (owner["pod"], owner["container"]) == (200 * "p", "my-app")


def test_an_absolute_link_is_followed_on_the_node(put, tmp_path):
    put(LOG.replace("/var/log", "/data/logs"))
    (tmp_path / "var").mkdir()
    (tmp_path / "var/log").symlink_to("/data/logs")
    (tmp_path / "loop").symlink_to("/loop")
    assert Owners().owner_of(CGROUP)["pod"] == OWNER["pod"]
    assert node.path_of("/loop/x") == f"{tmp_path}/loop/x"


@pytest.mark.parametrize("path", [f"/system.slice/docker-{ID}.scope", f"/docker/{ID}"])
@pytest.mark.parametrize("data", ["/var/lib/docker", "/srv/docker"])
def test_docker(put, path, data):
    if data != owners.DOCKER_DATA:
        put("/etc/docker/daemon.json", json.dumps({"data-root": data}))
    put(f"{data}/containers/{ID}/config.v2.json", '{"Config": {"Name": "no"}, "Name": "/db"}')
    assert describe(Owners().owner_of(path), path) == "container db"


@pytest.mark.parametrize("listed_in", owners.PODMAN_LISTS)
@pytest.mark.parametrize(
    "path",
    [
        f"/machine.slice/libpod-{ID}.scope/container",
        f"/libpod_parent/libpod-{ID}",
        f"/system.slice/db.service/libpod-payload-{ID}",
    ],
)
def test_podman(put, path, listed_in):
    put(listed_in, json.dumps([{"id": OTHER_ID, "names": ["no"]}, {"id": ID, "names": ["db"]}]))
    assert describe(Owners().owner_of(path), path) == "container db"


@pytest.mark.parametrize(
    "text", ["", "{", "7", "[7]", '{"Name": 7}', f'[{{"id": "{ID}"}}]', "[" * 9999], ids=range(7)
)
def test_a_damaged_file_gives_no_name(put, text):
    put(owners.PODMAN_LISTS[0], text)
    put(f"/var/lib/docker/containers/{ID}/config.v2.json", text)
    for runtime in ("docker", "libpod"):
        assert Owners().owner_of(f"/{runtime}-{ID}.scope")["container"] is None


def test_a_refused_folder_stays_unread(put):
    put(LOG)
    assert Owners(lambda _: False).owner_of(CGROUP)["pod"] is None


def test_many_pods_take_one_listing_and_a_late_name_is_found(put, monkeypatch):
    now, asked = [100.0], []
    monkeypatch.setattr(owners.time, "monotonic", lambda: now[0])
    found = Owners(lambda path: not asked.append(path))
    for number in range(owners.OWNERS_KEPT + 10):
        found.owner_of(f"/kubepods/pod{number:032x}/{number:064x}")
    assert found.owner_of(CGROUP)["container"] is None
    assert asked == [owners.POD_LOGS, owners.CONTAINER_LOGS]
    assert len(found._answers) == owners.OWNERS_KEPT
    put(LINK)
    for _ in range(3):
        now[0] += 1000
        assert found.owner_of(CGROUP) == OWNER
    assert len(asked) == 4


@pytest.mark.parametrize(
    ("listing", "expected", "v1"),
    [
        ("0::/a:b", ("", "/a:b"), False),
        ("1:name=systemd:/inside.service\n0::/a", ("", "/a"), False),
        ("5:cpu,cpuacct:/\n4:pids:/u\n1:name=systemd:/u/a", ("name=systemd", "/u/a"), True),
        ("5:cpu,cpuacct:/batch\n1:name=systemd:/", ("cpu", "/batch"), True),
        (
            f"4:memory:/docker/{ID}\n1:name=systemd:/d.service\n0::/d.service",
            ("memory", f"/docker/{ID}"),
            True,
        ),
        ("4:pids:/\n0::/a", ("", "/a"), True),
        ("", None, False),
    ],
)
def test_the_hierarchy_that_says_most(listing, expected, v1):
    assert (telling_path(listing), uses_v1(listing)) == (expected, v1)


def test_under_v1_rows_are_summed_by_the_cgroups_in_proc(monkeypatch):
    ours, parent, ended = os.getpid(), os.getppid(), 1 << 22
    monkeypatch.setattr(tasks, "cgroup_of", {ours: "/a", parent: "/a"}.__getitem__)
    ledger, v1 = ProcessLedger(), V1Cgroups()
    for pid, records in ((ours, 5), (parent, 7), (ended, 1)):
        ledger.add(Process(pid, "job", 1), Usage(records=records))
    _, rows = ledger.rows(
        Scales(Samples(), 297, None, Coverage(1, 1)), tasks.alive, v1.path, v1.place
    )
    assert [(row["cgroup"], row["records"]) for row in rows] == [("/a", 12), (None, 1)]


@given(st.lists(st.sampled_from([*CGROUP.split("/"), "..", "a.service", ":"]) | st.text()))
def test_an_owner_holds_only_what_its_path_does(names):
    path = "/".join(names)
    owner = owner_in(path)
    assert all(
        value.replace("-", "_") in path.replace("-", "_") for value in owner.values() if value
    )
    assert describe(owner, path)


@pytest.mark.parametrize(
    ("controller", "seen", "path"),
    [
        ("", "/../../c/d", "/a/c/d"),
        ("", "/", "/a/b/own"),
        ("pids", "/../../..", "/"),
        ("pids", "/", None),  # a process that is ending must not be laid at our own pod's door
        ("memory", "/../x", "/../x"),
    ],
)
def test_paths_from_inside_a_cgroup_namespace(monkeypatch, controller, seen, path):
    monkeypatch.setattr(node, "_namespace_roots", lambda: {"": "/a/b/own", "pids": "/a/b/own"})
    assert node.cgroup_path(controller, seen) == path
