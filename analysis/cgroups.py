"""What a cgroup's path says about its owner, and a phrase for that owner."""

from __future__ import annotations

import re

from auditlens.analysis.profile_schema import Owner

SHORT_ID = 12  # the digits of a container's ID that `docker ps` and `podman ps` show
UNIT_ENDINGS = (".service", ".scope", ".socket", ".mount", ".swap")
V1_CONTROLLERS: tuple[str, ...] = ("pids", "memory", "cpu")  # every runtime uses these

# The cgroupfs driver names a pod's folder podUID. The systemd driver names it
# kubepods-QOS-podUID.slice, with underscores in the UID. A static pod's UID has no dashes.
_POD = (
    r"(?:(?:.*-)?kubepods(?:-burstable|-besteffort)?-)?pod([0-9a-f_-]{32,36})(?:\.slice(?::.*)?)?"
)
# A container's folder is ID, RUNTIME-ID or RUNTIME-ID.scope. Where only kubelet uses the systemd
# driver, it is SLICE:RUNTIME:ID. A container's monitor, in RUNTIME-conmon-ID, is not part of it.
_RUNTIMES = "cri-containerd|crio|docker|libpod|libpod-payload|nerdctl"
_CONTAINER = rf"(?:.*\.slice:)?(?:({_RUNTIMES})[-:])?([0-9a-f]{{64}})(?:\.scope)?"


def _units(path: str) -> list[str]:
    """Outermost first. systemd puts an underscore before a name that could clash with a file's."""
    return [name.removeprefix("_") for name in path.split("/") if name.endswith(UNIT_ENDINGS)]


def owner_in(path: str) -> Owner:
    """All that the path alone tells: the unit, the pod's UID and the container's ID.

    A container can give any names to the cgroups inside its own, so those count for nothing.
    """
    pod_uid = container_id = None
    outside = []
    for name in path.split("/"):
        outside.append(name)
        if not pod_uid and (pod := re.fullmatch(_POD, name)):
            pod_uid = pod[1].replace("_", "-")
        if container := re.fullmatch(_CONTAINER, name):
            container_id = container[2]
            break
    units = _units("/".join(outside))
    return {
        "unit": units[0] if units else None,
        "container": None,
        "container_id": container_id,
        "pod": None,
        "namespace": None,
        "pod_uid": pod_uid,
    }


def runtime_in(path: str) -> str | None:
    """The word before the container's ID, such as `docker` or `libpod`, if there is one."""
    for name in path.split("/"):
        if container := re.fullmatch(_CONTAINER, name):
            return container[1]
    return None


def _v1_paths(listing: str) -> dict[str, str]:
    """By controller. Empty unless cgroup v1 is what confines this host's processes."""
    paths = {}
    for line in listing.splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        paths.update(dict.fromkeys(controllers.split(","), path))
    confining = {name: paths[name] for name in V1_CONTROLLERS if name in paths}
    if "name=systemd" in paths and (confining or "" not in paths):
        return {"name=systemd": paths["name=systemd"], **confining}
    return confining


def uses_v1(listing: str) -> bool:
    """From the text of any process's /proc/PID/cgroup."""
    return bool(_v1_paths(listing))


def unified_path(listing: str) -> tuple[str, str] | None:
    """As `telling_path`, but only of cgroup v2."""
    found = re.search(r"^0::(.*)", listing, re.MULTILINE)
    return ("", found[1]) if found else None


def telling_path(listing: str) -> tuple[str, str] | None:
    """The controller and the path, in /proc/PID/cgroup, that say most about the process's owner.

    The controller is empty for cgroup v2. Where both versions are mounted, a runtime may leave a
    container in the runtime's own v2 cgroup, so v1 comes first.
    """
    found = list(_v1_paths(listing).items())
    if unified := unified_path(listing):
        found.append(unified)
    if len(found) > 1:
        found.sort(key=lambda entry: (not owner_in(entry[1])["container_id"], entry[1] == "/"))
    return found[0] if found else None


def owner_phrase(owner: Owner | None, path: str | None = None) -> str | None:
    """None if nothing is known of the owner. An ID stands in for a name that was not found."""
    if not owner:
        return None
    words = []
    if owner["pod"]:
        words.append(f"pod {owner['namespace']}/{owner['pod']}")
    elif owner["pod_uid"]:
        words.append(f"pod with UID {owner['pod_uid']}")
    if container := owner["container"] or (owner["container_id"] or "")[:SHORT_ID]:
        words.append(f"container {container}")
    if not words and owner["unit"]:
        words.append(f"unit {owner['unit']}")
        if owner["unit"].startswith("user@"):  # a user's own systemd, which has units of its own
            words += (f"user unit {name}" for name in _units(path or "")[1:2])
    return ", ".join(words) or None


def describe(owner: Owner | None, path: str | None) -> str:
    """Such as "pod shop/web-7d9f8, container app", "unit nginx.service" or "cgroup /batch"."""
    return owner_phrase(owner, path) or (f"cgroup {path}" if path else "an unknown cgroup")
