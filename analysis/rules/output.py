"""The text of an optimised rule file: the new rules, and comments on where each came from."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from auditlens.analysis.rules import auditctl
from auditlens.analysis.rules.command import read_command
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.rewrite import Slot, last_deletion
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.spelling import numbers_explained, spell


def _comment(text: str) -> str:
    """One line, whatever a file's name holds, and short enough for auditctl to read as one."""
    safe = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return "# " + safe.encode()[: auditctl.LONGEST_LINE - 2].decode(errors="ignore")


def comment_lines(text: str) -> list[str]:
    return [_comment(line) for line in textwrap.wrap(text, 98, break_on_hyphens=False)]


def explained(texts: Sequence[str], host: RuleHost) -> Iterator[str]:
    """The lines, each under a comment on its syscall numbers if it has any."""
    for text in texts:
        rule = read_command(text, host).rule
        if rule and (meanings := numbers_explained(rule, host.machine)):
            yield _comment(meanings)
        yield text


def _slot_lines(slot: Slot, rules: RuleSet) -> Iterator[str]:
    line = slot.line
    if slot.dropped:
        yield _comment(f"dropped {line.place}, as {slot.dropped}: {line.text}")
    elif slot.into:
        yield _comment(f"{line.place} is merged into the rule from {slot.into.line.place}")
    elif slot.rule and slot.fate == "rewritten":
        yield from (_comment(f"was {old.place}: {old.text}") for old in (line, *slot.absorbed))
        yield from explained(
            [spell(slot.rule, rules.host.machine, line.command.spelling)], rules.host
        )
    else:
        if slot.kept and line.problem:
            yield _comment(f"kept as it is, and nothing moves across it: {slot.kept}")
        yield line.text


def body_text(rules: RuleSet, slots: list[Slot], guard: Sequence[str]) -> str:
    """The guard goes before the first rule that no later line could delete it with."""
    lasting = slots[last_deletion(rules) :]
    first_rule = next((s for s in lasting if s.line.command.verb in ("add", "prepend")), None)
    lines = []
    for slot in slots:
        if guard and slot is first_rule:
            lines += ["", _comment("The guard: no rule below can match these busy calls.")]
            lines += explained(guard, rules.host)
        lines += [*slot.line.comments, *_slot_lines(slot, rules)]
    return "".join(f"{line}\n" for line in [*lines, *rules.last_comments])


def with_header(notes: Iterable[str], body: str) -> str:
    header = [line for note in notes for line in comment_lines(note)]
    return "\n".join([*header, "", body])
