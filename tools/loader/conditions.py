"""What placing needs of the rules and the host. A load and its dry run ask the same."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.geometry import Geometry
from auditlens.analysis.loading import most_changes
from auditlens.analysis.rules.model import Rule
from auditlens.gate import Gate, work
from auditlens.host import checks, facts
from auditlens.probes.memory_lists import MemoryLists

MOST_ENTRIES = 256  # a longer list gains next to nothing from any layout


def placing_geometry(chosen: Mapping[str, int]) -> Geometry:
    """Where the types of core differ, a layout that suits the fewest ways suits them all."""
    caches = sorted(facts.l1d_caches(), key=lambda cache: cache["ways"])
    known = facts.l1d_geometry(caches[0]["cpus"][0]) if caches else None
    if known is None and not {"sets", "ways"} <= chosen.keys():
        raise AuditlensError("sysfs has no L1d geometry, and --sets and --ways were not given")
    geometry = replace(known or Geometry(), **chosen)
    if geometry.sets * geometry.line > geometry.page_size:
        raise AuditlensError("in this L1d an address's set depends on its physical page")
    return geometry


def require_placeable(gate: Gate, rules: Sequence[Rule], joins_mounts: bool) -> None:
    """Raises the reason why these exit rules must stay where they land."""
    if joins_mounts:
        raise AuditlensError("adding a directory watch again would undo the file's -q")
    if len(set(rules)) < len(rules):
        raise AuditlensError("-A has added a rule twice, and the kernel would not take it again")
    if not (entries := sum(rule.on_exit_list for rule in rules)):
        raise AuditlensError("no rule is on the exit list")
    if entries > MOST_ENTRIES:
        raise AuditlensError(f"no layout helps an exit list of over {MOST_ENTRIES} entries")
    checks.require((checks.check_architecture, *checks.TRACING))
    if refusal := gate.refusal_of_changes(most_changes(len(rules), entries)):
        raise AuditlensError(refusal)


def memory_reader(gate: Gate) -> MemoryLists | None:
    """Kernel memory is the quieter way, and the only one under `-f 2`. None leaves it to BPF."""
    try:
        return MemoryLists()
    except AuditlensError as error:
        if hazard := gate.bpf_hazard(work.bpf()):
            raise AuditlensError(f"{error}, and BPF is not safe: {hazard}") from error
    return None
