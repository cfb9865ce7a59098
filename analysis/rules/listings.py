"""What `auditctl -l` printed, as people paste it, turned back into rule lines."""

from __future__ import annotations

import re

from auditlens.analysis.rules.values import FILE_TYPES

# Such as "[admin@host ~]$ ", "root@host:~# ", "host:~ # ", "sh-4.4# " or "$ ".
_PROMPT = r"\s*(\([\w-]+\) )?(\[[^\]]{1,200}\] ?|[\w.@-]{1,100}(:\S{0,200})? ?|~ ?)?[$#%>]"
_SESSION_LINE = re.compile(rf"{_PROMPT}( .*)?|\[sudo\] .*|Password:.*")
_ASKS_FOR_RULES = re.compile(
    rf"(?!\s*#){_PROMPT} .{{0,200}}\b(auditctl +-l|cat .{{0,200}}rules)\b.*"
)
_LISTED = re.compile(r"-w /\S*[^/ ] -p [rwxa]+( -k \S+)*|-a (always|never),\w+( -[FSC] \S+)*")
_OLD_FORM = re.compile(r"LIST_RULES: (\w+,\w+)(.*)")


def _from_old_form(line: str) -> str:
    """Old releases print each field bare, most with its value again in brackets, and -S last."""
    if not (found := _OLD_FORM.fullmatch(line.strip())):
        return line
    arch, calls, others = [], [], []
    for word in re.sub(r" \(0x[0-9a-f]+\)", "", found[2]).split():
        name, _, value = word.partition("=")
        if name == "arch":
            arch.append(f"-F {word}")
        elif name == "syscall":
            calls += [] if value == "all" else [f"-S {value}"]
        else:
            others.append(f"-F path={value}" if name == "watch" else f"-F {word}")
    return " ".join([f"-a {found[1]}", *arch, *calls, *others])


def is_surely_a_listing(lines: list[str]) -> bool:
    asked = (line for line in lines if _ASKS_FOR_RULES.fullmatch(line))
    return any("auditctl" in line for line in asked) or any(map(_OLD_FORM.match, lines))


def with_named_file_types(text: str) -> str:
    """auditctl lists them as numbers, which it would not read back."""
    names = {f"filetype={number}": f"filetype={name}" for name, number in FILE_TYPES.items()}
    return re.sub(r"filetype=[0-9]+", lambda found: names.get(found[0], found[0]), text)


def tidied(lines: list[str]) -> list[str]:
    """Every line keeps its number: a prompt becomes a blank line."""
    if any(map(_ASKS_FOR_RULES.fullmatch, lines)):
        lines = [
            "" if _SESSION_LINE.fullmatch(line) and not line.startswith("#") else line.strip()
            for line in lines
        ]
    if [line for line in lines if line and not line.startswith("#")] == ["No rules"]:
        return []
    return list(map(_from_old_form, lines))


def looks_like_a_listing(lines: list[str]) -> bool:
    """Is every line as `auditctl -l` prints one? A file has comments, settings or a -k after -a."""
    rules = [line for line in lines if line and not re.fullmatch(r"# (sudo )?auditctl -l", line)]
    return bool(rules) and all(map(_LISTED.fullmatch, rules))
