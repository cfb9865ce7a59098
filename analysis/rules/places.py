"""The file and line that each loaded rule came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable

from auditlens.analysis.rules.command import Verb
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import Rule


def _shape(rule: Rule) -> tuple[object, ...]:
    """All but the syscalls, which releases of auditctl fill in differently, and a watch's kind."""
    fields = (
        ("path", str(field.value).rstrip("/")) if field.name in ("path", "dir") else field
        for field in rule.fields
    )
    return rule.list, rule.action, frozenset(fields)


class Places:
    def __init__(self, lines: Iterable[Line], verbs: Container[Verb] = ("add", "prepend")) -> None:
        self._by_shape: dict[tuple[object, ...], list[Line]] = defaultdict(list)
        for line in lines:
            if line.command.rule and line.command.verb in verbs:
                self._by_shape[_shape(line.rule)].append(line)

    def line_of(self, rule: Rule) -> Line | None:
        """None if the files do not have it, as after a change by hand."""
        alike = self._by_shape.get(_shape(rule), [])
        same = [line for line in alike if line.rule.mask == rule.mask]
        widened = [line for line in alike if line.command.turns and line.rule.mask & rule.mask]
        return next(iter(same + widened), None)
