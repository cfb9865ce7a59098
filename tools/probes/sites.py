"""Where this kernel walks the exit list, and the ways to probe it, best first."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from auditlens.analysis.terms import ProbeChoice, ProbeKind
from auditlens.host import symbols

SHARED_WALKER = "__audit_filter_op"  # Linux 6.2 and later; it also serves other lists
EXIT_WALKER = "audit_filter_syscall"
EXIT_HOOK = "__audit_syscall_exit"  # calls the walk, and also writes records and cleans up
_BEST_FIRST: tuple[ProbeKind, ...] = ("fentry", "kprobe")


@dataclass(frozen=True)
class ProbeSite:
    probe: ProbeKind
    functions: tuple[str, ...]

    @property
    def shared(self) -> bool:
        return self.functions == (SHARED_WALKER,)

    @property
    def whole_hook(self) -> bool:
        return self.functions == (EXIT_HOOK,)

    def __str__(self) -> str:
        return f"{self.probe} on {', '.join(self.functions)}"


def sites_for(groups: Iterable[tuple[str, ...]], probe: ProbeChoice = "auto") -> list[ProbeSite]:
    return [
        ProbeSite(kind, group)
        for group in groups
        for kind in _BEST_FIRST
        # Clones have no BTF, which fentry needs.
        if probe in ("auto", kind) and (kind == "kprobe" or "." not in "".join(group))
    ]


def walk_sites(probe: ProbeChoice = "auto") -> list[ProbeSite]:
    groups: list[tuple[str, ...]] = []
    # A clone of the shared walker may have lost the argument that tells the lists apart.
    if SHARED_WALKER in symbols.variants(SHARED_WALKER):
        groups.append((SHARED_WALKER,))
    if clones := symbols.variants(EXIT_WALKER):
        # Where the compiler split the function, the loop is in the part, and the rest calls it.
        groups.append(tuple(name for name in clones if ".part." in name) or tuple(clones))
    return sites_for(groups, probe)


def timing_sites(probe: ProbeChoice = "auto") -> list[ProbeSite]:
    """The walk, or where the compiler inlined all of it, the hook that holds it."""
    return walk_sites(probe) if walk_sites() else sites_for([(EXIT_HOOK,)], probe)
