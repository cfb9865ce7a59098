"""Choosing the path that an exclusion names.

The kernel drops a rule when its folder is deleted, and refuses one whose folder is missing. So the
narrowest path is of no use unless it lasts.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

from auditlens.analysis.logs.breakdown import is_made_up
from auditlens.analysis.logs.kinds import Kind, Relation, folders_in, prefixes_of, total_bytes
from auditlens.analysis.rules.model import Field

NEARLY_ALL = 0.85  # a deeper path is chosen if it keeps this much of what a wider one saves
SMALLEST_PART = 0.3  # of a group's bytes; below it the exclusion names no path
MOST_UNPLACED = 0.05  # of the bytes saved, so that the prediction holds
_NOTICEABLE_CHURN = 0.01
_PLAIN_PATH = re.compile(r"(/[\w.@:+,=~%-]+)+", re.ASCII)
Usable = Callable[[Field, Kind], bool]  # on the host itself, can a rule have this field?


def is_plain(path: str) -> bool:
    """A log's text goes into a rule file only if no reader of that file could take it otherwise."""
    return bool(_PLAIN_PATH.fullmatch(path))


class Folders:
    def __init__(self, kinds: Sequence[Kind], usable: Usable) -> None:
        self._usable = usable
        changed = (Relation.CHANGES, Relation.CHANGES_FOLDER)
        self._passing = {kind.path for kind in kinds if kind.relation in changed}
        self._known_folders = folders_in(kinds)
        self._churn = Counter[str]()  # bytes of events that make or remove some folder under this
        for kind in kinds:
            if kind.relation is Relation.CHANGES_FOLDER_UNDER and kind.path:
                self._churn[kind.path] += kind.bytes

    def _lasts(self, path: str, saved: int) -> bool:
        *above, _ = on_the_way = list(prefixes_of(path))
        churn = sum(self._churn[folder] for folder in above)
        if churn > _NOTICEABLE_CHURN * saved or self._passing.intersection(on_the_way):
            return False
        return is_plain(path) and not is_made_up(path)

    def _field(self, path: str) -> Field:
        """The slash makes the kernel follow a link, such as /var/run."""
        if path in self._known_folders:
            return Field("dir", "=", f"{path}/")
        return Field("path", "=", path)

    def narrowest(self, group: Sequence[Kind]) -> Field | None:
        under, somewhere_under = Counter[str](), Counter[str]()
        for kind in group:
            if kind.found_its_file:
                under.update(dict.fromkeys(prefixes_of(kind.path), kind.bytes))
                if not kind.is_exact:
                    somewhere_under[kind.path] += kind.bytes

        def is_predictable(path: str) -> bool:
            above = ["", *prefixes_of(path)][:-1]
            return sum(somewhere_under[folder] for folder in above) <= MOST_UNPLACED * under[path]

        least = SMALLEST_PART * total_bytes(group)
        paths = [
            path
            for path, saved in under.items()
            if saved >= least
            and is_predictable(path)
            and self._lasts(path, saved)
            and self._usable(self._field(path), group[0])
        ]
        if not paths:
            return None
        most = max(under[path] for path in paths)
        good = (path for path in paths if under[path] >= NEARLY_ALL * most)
        return self._field(max(good, key=lambda path: (path.count("/"), under[path], path)))
