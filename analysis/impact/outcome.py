"""What a list of rules does with one call, where some of the rules may be in doubt."""

from __future__ import annotations

from typing import NamedTuple

from auditlens.analysis.rules.model import Rule


class Odds(NamedTuple):
    """Of something that may be so."""

    is_sure: bool
    is_likely: bool  # it is so if no rule that is in doubt matches


class Outcome(NamedTuple):
    doubtful: tuple[Rule, ...] = ()  # the sample lacks something that each of them tests
    winner: Rule | None = None  # the first that is certain to match, which comes after those

    def _rules(self, action: str) -> list[Rule]:
        return [rule for rule in (*self.doubtful, self.winner) if rule and rule.action == action]

    @property
    def loggers(self) -> list[Rule]:
        """The rules that may be the one to log the call."""
        return self._rules("always")

    def odds_of(self, rule: Rule) -> Odds:
        """That it is the one, given that it is among the `loggers`."""
        return Odds(rule is self.winner and not self.doubtful, rule is self.winner)

    @property
    def odds(self) -> Odds:
        """That any rule logs the call."""
        is_likely = bool(self.winner and self.winner.action == "always")
        return Odds(is_likely and not self._rules("never"), is_likely)

    def odds_beyond(self, other: Outcome) -> Odds | None:
        """That this logs the call and the other does not. None if that cannot be.

        A rule in doubt that both lists have goes the same way in both, so its doubt cancels. One
        that only one of them has is not made up for by the doubts of the other.
        """
        has_more_rules = not set(self.loggers) <= set(other.loggers)
        lacks_a_never = not set(other._rules("never")) <= set(self._rules("never"))
        if other.odds.is_sure or not self.loggers or not (has_more_rules or lacks_a_never):
            return None
        is_likely = self.odds.is_likely and not other.odds.is_likely
        return Odds(self.odds.is_sure and not other.loggers, is_likely)

    @property
    def is_hidden(self) -> bool:
        """Has the task no audit context, so that its calls cost nothing?"""
        return bool(self.winner and (self.winner.list, self.winner.action) == ("task", "never"))
