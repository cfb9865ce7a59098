"""The node's own files and cgroups, as seen from a privileged pod that shares its PID namespace."""

from __future__ import annotations

import ctypes
import os
from contextlib import ExitStack, suppress
from functools import cache

from auditlens.host.facts import read_text

INIT_ROOT = "/proc/1/root"
MOST_LINKS = 40  # as many as the kernel follows in one path
CLONE_NEWCGROUP = 0x02000000


@cache
def root() -> str:
    """What goes before a path of the node. Empty on the node itself, or if it is out of reach."""
    try:
        return "" if os.path.samefile("/", INIT_ROOT) else INIT_ROOT
    except OSError:
        return ""


def path_of(path: str) -> str:
    """Links are followed here, since the kernel would follow an absolute one within the pod."""
    if not root():
        return path
    done, left, links = "/", path.split("/"), 0
    while left and links < MOST_LINKS:
        step = os.path.normpath(os.path.join(done, left.pop(0)))
        try:
            target = os.readlink(root() + step)
        except OSError:
            done = step
        else:
            done = "/" if target.startswith("/") else done
            left, links = target.split("/") + left, links + 1
    return root() + os.path.join(done, *left)


def _own_cgroups() -> dict[str, str]:
    """Paths by controller, as the namespace that this thread is in shows them."""
    lines = (read_text("/proc/thread-self/cgroup") or "").splitlines()
    fields = (line.split(":", 2) for line in lines)
    return {name: path for _, names, path in fields for name in names.split(",")}


def _own_cgroups_on_the_node() -> dict[str, str]:
    """It enters the node's cgroup namespace for one read. That moves it to no other cgroup."""
    setns = ctypes.CDLL(None).setns
    with suppress(OSError), ExitStack() as stack:
        ours = stack.enter_context(open("/proc/thread-self/ns/cgroup", "rb", buffering=0))
        nodes = stack.enter_context(open("/proc/1/ns/cgroup", "rb", buffering=0))
        if setns(nodes.fileno(), CLONE_NEWCGROUP) == 0:
            stack.callback(setns, ours.fileno(), CLONE_NEWCGROUP)
            return _own_cgroups()
    return {}


@cache
def _namespace_roots() -> dict[str, str]:
    """For each controller, the node's path of the cgroup that this namespace calls `/`."""
    inside, roots = _own_cgroups(), {}
    for controller, path in _own_cgroups_on_the_node().items():
        below_root = inside.get(controller, "/..").rstrip("/")
        if path.endswith(below_root):
            roots[controller] = path.removesuffix(below_root)
    return roots


def cgroup_path(controller: str, seen: str) -> str | None:
    """From a path such as /../../other.slice. It stays as it is if the node's cannot be found."""
    if controller and seen == "/":
        return None  # cgroup v1 says this of any process that is ending, not only of the pod's own
    if (start := _namespace_roots().get(controller)) is None:
        return seen
    return os.path.normpath(start.rstrip("/") + seen)
