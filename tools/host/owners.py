"""Names of pods and containers, from the files that kubelet and the runtimes keep on the node."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from auditlens.analysis.cgroups import SHORT_ID, owner_in, runtime_in
from auditlens.analysis.profile_schema import Owner
from auditlens.host import node
from auditlens.host.facts import read_text

POD_LOGS = "/var/log/pods"  # a folder for each pod: NAMESPACE_POD_UID
CONTAINER_LOGS = "/var/log/containers"  # a link for each container: POD_NAMESPACE_CONTAINER-ID.log
LONGEST_FILE_NAME = 255  # kubelet cuts the end off the ID to keep to this
DOCKER_SETTINGS, DOCKER_DATA = "/etc/docker/daemon.json", "/var/lib/docker"
PODMAN_LISTS = (
    "/var/lib/containers/storage/overlay-containers/containers.json",
    "/var/lib/containers/storage/overlay-containers/volatile-containers.json",
    "/run/containers/storage/overlay-containers/volatile-containers.json",
)
OWNERS_KEPT = 4096
FRESH_SECONDS = 1.0  # what was read serves all the cgroups that are asked about in this time
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2.0, 300.0


class _Answer(NamedTuple):
    owner: Owner
    time: float
    retry_after: float  # seconds, if a name is missing


def _lacks_a_name(owner: Owner) -> bool:
    if owner["pod_uid"] and not owner["pod"]:
        return True
    return bool(owner["container_id"] and not owner["container"])


def _listing(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


def _document(path: str) -> Any:
    try:
        return json.loads(read_text(path) or "")
    except (ValueError, RecursionError):
        return None


def _text_at(document: Any, key: str) -> str | None:
    value = document.get(key) if isinstance(document, dict) else None
    return value if isinstance(value, str) else None


class Owners:
    """Keep one of these, and call its `owner_of`. It remembers a bounded number of answers.

    Nothing is read for a cgroup that belongs to no pod or container. `may_read` is asked before
    each file or folder of the node is opened, so that a gate can refuse it. A missing name is
    sought again, less and less often, since kubelet links a container's log after starting it.
    """

    def __init__(self, may_read: Callable[[str], bool] = lambda _: True) -> None:
        self._may_read = may_read
        self._answers: dict[str, _Answer] = {}
        self._read: dict[str, Any] = {}
        self._read_at = 0.0

    def owner_of(self, path: str) -> Owner:
        """`path` is as `tasks.cgroup_of` gives it. What is not known is None."""
        now, answer = time.monotonic(), self._answers.pop(path, None)
        if not answer:
            answer = _Answer(self._find(path, owner_in(path)), now, FIRST_RETRY_SECONDS)
        elif _lacks_a_name(answer.owner) and now - answer.time >= answer.retry_after:
            wait = min(2 * answer.retry_after, LONGEST_RETRY_SECONDS)
            answer = _Answer(self._find(path, answer.owner), now, wait)
        self._answers[path] = answer
        if len(self._answers) > OWNERS_KEPT:
            del self._answers[next(iter(self._answers))]
        return answer.owner.copy()

    def _find(self, path: str, known: Owner) -> Owner:
        if time.monotonic() - self._read_at > FRESH_SECONDS:
            self._read, self._read_at = {}, time.monotonic()
        owner, runtime = known.copy(), runtime_in(path) or "docker"
        if owner["pod_uid"]:
            self._name_the_pod(owner)
            self._name_the_pods_container(owner)
        elif owner["container_id"] and runtime == "docker":
            owner["container"] = self._dockers_name(owner["container_id"])
        elif owner["container_id"] and runtime.startswith("libpod"):
            owner["container"] = self._podmans_name(owner["container_id"])
        return owner

    def _contents(self, path: str, read: Callable[[str], Any]) -> Any:
        if path not in self._read:
            self._read[path] = read(node.path_of(path)) if self._may_read(path) else None
        return self._read[path]

    def _name_the_pod(self, owner: Owner) -> None:
        """No name in Kubernetes has an underscore."""
        folders = (name.split("_") for name in self._contents(POD_LOGS, _listing) or ())
        found = [parts for parts in folders if parts[2:] == [owner["pod_uid"]]]
        if len(found) == 1:
            owner["namespace"], owner["pod"], _ = found[0]

    def _name_the_pods_container(self, owner: Owner) -> None:
        """A pod's sandbox has no log, and so gets no name."""
        if not (container_id := owner["container_id"]):
            return
        for name in self._contents(CONTAINER_LOGS, _listing) or ():
            if container_id[:SHORT_ID] not in name:
                continue
            link = re.fullmatch(r"([^_]+)_([^_]+)_([^_]+)-([0-9a-f]{12,})\.log", name)
            if not link:
                continue
            pod, namespace, container, digits = link.groups()
            was_cut = len(name) == LONGEST_FILE_NAME
            if digits == container_id or (was_cut and container_id.startswith(digits)):
                owner["pod"], owner["namespace"], owner["container"] = pod, namespace, container
                return

    def _dockers_name(self, container_id: str) -> str | None:
        data = _text_at(self._contents(DOCKER_SETTINGS, _document), "data-root") or DOCKER_DATA
        settings = self._contents(f"{data}/containers/{container_id}/config.v2.json", _document)
        return (_text_at(settings, "Name") or "").lstrip("/") or None

    def _podmans_name(self, container_id: str) -> str | None:
        """Only root's containers are listed here. A user's files could say anything, or block."""
        for path in PODMAN_LISTS:
            entries = self._contents(path, _document)
            for entry in entries if isinstance(entries, list) else ():
                if _text_at(entry, "id") == container_id:
                    names = entry.get("names")
                    return str(names[0]) if isinstance(names, list) and names else None
        return None
