"""The one exception that users see."""

from __future__ import annotations

from collections.abc import Sequence


class AuditlensError(Exception):
    """Something could not be done.

    The message names the cause and `fix` the remedy. `details` quotes another program's lines.
    """

    def __init__(self, cause: str, fix: str = "", details: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.fix = fix
        self.details = details
        self.__notes__ = list(details)  # shown under a traceback
