"""The kernel's lists and settings, as the lines of a file change them."""

from __future__ import annotations

from collections.abc import Hashable

from auditlens.analysis.rules.command import Problem
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.model import KEY_SEPARATOR, LISTS

_LOCKED_BY_E2 = {"-e", "-b", "-f", "-r", "--backlog_wait_time"}


def _identity(line: Line) -> Hashable:
    """Two lines with the same one are the same rule, whatever the guesses turn out to be."""
    if line.rule.list == "io_uring":
        return tuple(line.text.split()[1:])
    return line.rule, line.command.kind_is_guessed


class Lists:
    def __init__(self) -> None:
        self.settings: dict[str, str] = {}
        self._ranks: dict[Line, int] = {}
        self._holders: dict[Hashable, list[Line]] = {}

    def listing(self) -> list[Line]:
        order = list(LISTS.values())
        return sorted(
            self._ranks, key=lambda line: (order.index(line.rule.list), self._ranks[line])
        )

    def _remove(self, line: Line) -> None:
        del self._ranks[line]
        self._holders[_identity(line)].remove(line)

    def _apply_settings(self, settings: dict[str, str]) -> None:
        for option, value in settings.items():
            # Each -q joins another pair of mounts. Any other option replaces its earlier value.
            earlier = self.settings.get(option, "") if option == "-q" else ""
            self.settings[option] = f"{earlier} {value}".strip()

    def _change_a_list(self, line: Line, rank: int) -> Problem | None:
        same, verb = self._holders.setdefault(_identity(line), []), line.command.verb
        if verb == "delete":
            if not same:
                return Problem("nothing-to-delete", "no such rule is loaded")
            self._remove(same[0])
        elif same and verb == "add":
            line.duplicate_of = same[0]
            return Problem("duplicate", f"the same rule is at {same[0].place}")
        else:
            same.append(line)
            self._ranks[line] = rank if verb == "add" else -rank
        return None

    def run(self, line: Line, rank: int, lacking: Problem | None) -> Problem | None:
        """Returns why the line fails, if it does. What came before its fault still takes effect."""
        command = line.command
        changes = (
            command.rule or command.clears is not None or command.settings.keys() & _LOCKED_BY_E2
        )
        if changes and self.settings.get("-e") == "2":
            locked = Problem("locked", "an earlier -e 2 has locked the configuration")
            return command.problem or lacking or locked
        self._apply_settings(command.settings)
        if command.clears is not None:
            for old in [
                o for o in self._ranks if command.clears in KEY_SEPARATOR.join(o.rule.keys)
            ]:
                self._remove(old)
        problem = command.problem or lacking
        return self._change_a_list(line, rank) if command.rule and not problem else problem
