"""This process's resource limits. The user's command gets back the ones that it would have had."""

from __future__ import annotations

import resource

from auditlens.analysis.errors import AuditlensError

SPARE_DESCRIPTORS = 64  # for programs, maps, links and files
MORE_DESCRIPTORS = "raise it with `ulimit -n`, or with LimitNOFILE in a unit"

_AT_START = {
    limit: resource.getrlimit(limit) for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_MEMLOCK)
}


def allow_descriptors(for_sampling: int = 0) -> None:
    """Raise the soft limit as far as is needed, which the usual 1,024 is not for 512 CPUs."""
    needed = for_sampling + SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise AuditlensError(
            f"this needs {needed:,} file descriptors, and the limit is {hard:,}", MORE_DESCRIPTORS
        )
    if soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def restore() -> None:
    for limit, values in _AT_START.items():
        resource.setrlimit(limit, values)
