"""Cutting a line into options, as auditctl does before it looks at any of them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from auditlens.analysis.rules.values import Rejected

_BARE, _WITH_VALUE = "icslDvt", "CefrbaAdSFmwWkpq"
_LONG_WITH_VALUE = ("--backlog_wait_time", "--signal")
_LONG_BARE = ("--loginuid-immutable", "--reset-lost", "--reset_backlog_wait_time_actual")
_ENDS_THE_LINE = ("-m", "-q", "-t", *_LONG_BARE)  # whatever follows is ignored
# Words may not follow these, but for those in the pattern.
_STANDS_ALONE = {"-i": "", "-c": "", "-v": "", "-s": "(-i)?", "-l": r"(-i|-k \S+)?", "-D": ""}


def _words(text: str) -> list[str]:
    found = re.findall(r"(?:\\[ \\]|[^ ])+", text)
    found = found[: len(text.encode(errors="replace")) // 3 + 1]  # auditctl has room for no more
    return [re.sub(r"\\([ \\])", r"\1", word) for word in found] if "\\" in text else found


def _long_option(word: str) -> tuple[str, str | None]:
    """Any start of a name will do, if no other name has it too."""
    start, equals, value = word.partition("=")
    names = [name for name in (*_LONG_WITH_VALUE, *_LONG_BARE) if name.startswith(start)]
    if len(names) != 1 or (equals and names[0] in _LONG_BARE):
        raise Rejected(f"there is no option {word[:60]}")
    return names[0], value if equals else None


def _short_option(word: str) -> tuple[str, str | None]:
    if word[1] not in _BARE + _WITH_VALUE:
        raise Rejected(f"there is no option {word[:2]}")
    return word[:2], word[2:] or None


def _belongs_to_nothing(word: str) -> Rejected:
    hint = " (a comment needs its own line)" if word.startswith("#") else ""
    return Rejected(f"{word[:60]!r} belongs to no option{hint}")


def options_in(text: str) -> Iterator[tuple[str, str]]:
    """Each option with its value, until a fault. Those before the fault have had their effect."""
    words, stray = _words(text), []
    count = len(words)
    while words:
        word = words.pop(0)
        if word == "--":
            stray += words
            break
        if word == "-" or not word.startswith("-"):
            stray.append(word)
            continue
        option, value = _long_option(word) if word.startswith("--") else _short_option(word)
        if option in _LONG_WITH_VALUE or option[1] in _WITH_VALUE:
            if value is None and not words:
                raise Rejected(f"{option} needs a value")
            value = words.pop(0) if value is None else value
        elif option == "-D" and count > 1:
            if count != 3 or words[:1] != ["-k"]:
                raise Rejected("-D stands alone, or with one -k")
            yield option, words.pop()
            return
        yield option, "" if option in _STANDS_ALONE else value or ""
        if option in _ENDS_THE_LINE:
            return
        if option in _STANDS_ALONE:
            if value or not re.fullmatch(_STANDS_ALONE[option], " ".join(words)):
                raise _belongs_to_nothing(value or words[0])
            break
    if stray:
        raise _belongs_to_nothing(stray[0])
