"""What an exclusion would keep out of the log, in words, and who could hide behind it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator

from auditlens.analysis import syscalls
from auditlens.analysis.logs import breakdown
from auditlens.analysis.logs.exclusions import Exclusion
from auditlens.analysis.logs.kinds import Relation, is_within, total_bytes
from auditlens.analysis.rules.calls import LAUNCHES
from auditlens.analysis.rules.model import UNSET, syscalls_in
from auditlens.analysis.rules.text import rule_abi

_RUNS_ANYTHING = re.compile(
    r"(ba|da|z|k|c|tc|a|fi)?sh|(platform-)?python.*|(perl|ruby|lua)[\d.]*|php.*|node(js)?|java|pwsh"
    r"|busybox|toybox|[gm]?awk|env|xargs|find|make|sudo|su|ld-.*\.so.*"
)
_GENERAL_TOOLS = frozenset(
    """cat chmod chown cp curl dd grep install ln mkdir mv nc rm rsync scp sed shred ssh tar tee
    touch truncate unzip wget coreutils""".split()  # noqa: SIM905
)
_OPEN_TO_ALL = ("/tmp", "/var/tmp", "/dev/shm", "/run/lock", "/dev/mqueue")
_GUARDED = re.compile(
    r"/(etc|root|boot|home|usr|s?bin|lib(32|64)?|var/log|var/spool)(/.*)?|/var|.*/\.ssh(/.*)?"
)
_TELLING_CALLS = re.compile(
    r"\w+_module|kexec_\w+|ptrace|bpf|u?mount2?|set\w*[ug]id\w*|memfd_create|connect"
)
_EMPTY_AT_BOOT = ("/run", "/var/run", "/dev/shm", "/tmp", "/sys/fs/cgroup")
# Why records whose types begin so matter.
_TYPES = {
    ("AVC", "USER_AVC", "SECCOMP", "APPARMOR", "ANOM_", "FANOTIFY"): (
        "These records report denials. It is better to mend the policy that causes them."
    ),
    ("TTY", "USER_TTY"): "These records are the keystrokes of audited sessions.",
    ("USER_", "CRED_", "LOGIN", "CRYPTO_"): (
        "These records are the trail of logins and sessions, which most policies require."
    ),
    ("",): "These records report changes to the system, which a policy may require.",
}


def _text_of(exclusion: Exclusion, *names: str) -> str | None:
    found = (exclusion.rule.field(name) for name in names)
    return next((str(field.value).rstrip("/") for field in found if field), None)


def _calls(exclusion: Exclusion) -> list[str]:
    abi = rule_abi(exclusion.rule, "x86_64")
    return [syscalls.name_of(number, abi) for number in syscalls_in(exclusion.rule.mask)]


def _launches(exclusion: Exclusion) -> bool:
    return any(call in LAUNCHES for call in _calls(exclusion))


def _either(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def description(exclusion: Exclusion) -> str:
    """All that the rule can ever hide, and not only what it would have hidden of this log."""
    rule, program = exclusion.rule, _text_of(exclusion, "exe")
    who = f" ({breakdown.user_of(exclusion.removed[0])})" if rule.field("uid") else ""
    if exclusion.msgtype:
        return (
            f"Every {exclusion.msgtype} record of {program or 'any program'}{who}, and the records"
            " of its syscall unless a rule logs that."
        )
    calls, result = _calls(exclusion), {"1": "successful ", "0": "failed "}
    sentence = f"Every {result.get(_text_of(exclusion, 'success') or '', '')}{_either(calls)}"
    if folder := _text_of(exclusion, "dir"):
        sentence += f" that touches anything under {folder}"
    elif file := _text_of(exclusion, "path"):
        sentence += f" of {file}"
    verb = "that starts" if _launches(exclusion) else "by"
    return (
        f"{sentence} {verb} {program or 'any program'}{who}, whichever rule would have logged it."
    )


def _open_folder(path: str, open_folders: Collection[str]) -> str | None:
    """One that anyone may write to, at or under this path."""
    found = (folder for folder in sorted({*_OPEN_TO_ALL, *open_folders}) if is_within(folder, path))
    return next(found, None)


def _of_the_program(exclusion: Exclusion, open_folders: Collection[str]) -> Iterator[str]:
    program, launches = _text_of(exclusion, "exe"), _launches(exclusion)
    if not program:
        whose = "that runs as this user" if exclusion.rule.field("uid") else "on the host"
        yield f"It names no program, so the same from anything {whose} is hidden too."
        return
    name = posixpath.basename(program)
    if _RUNS_ANYTHING.fullmatch(name):
        what = "whatever command it is given" if launches else "any script that this user runs"
        yield f"{name} is a shell or runs other code, so this also hides {what}."
    elif launches:
        yield f"It hides each start of {name} by this user, with any arguments, whoever starts it."
    elif name in _GENERAL_TOOLS:
        yield f"{name} is a general tool, which an intruder with this user's rights would use too."
    if any(is_within(program, folder) for folder in (*_OPEN_TO_ALL, *open_folders, "/home")):
        yield f"{program} lies where others may be able to replace it."


def _of_the_place(exclusion: Exclusion, open_folders: Collection[str]) -> Iterator[str]:
    if not (path := _text_of(exclusion, "dir", "path")):
        names_files = any(kind.relation is not Relation.NO_FILE for kind in exclusion.removed)
        if names_files and not _launches(exclusion):
            yield "It names no folder, so it hides these calls on every file, watched or not."
        return
    if folder := _open_folder(path, open_folders):
        yield f"{folder} is world-writable, and a usual place to stage an attack."
    elif around := next((folder for folder in _OPEN_TO_ALL if is_within(path, folder)), None):
        yield f"{path} is inside {around}, which is world-writable."
    if _GUARDED.fullmatch(path):
        yield f"{path} holds files that audit policies usually mean to watch."


def _of_the_calls(exclusion: Exclusion) -> Iterator[str]:
    if exclusion.msgtype:
        yield next(why for starts, why in _TYPES.items() if exclusion.msgtype.startswith(starts))
    if telling := list(filter(_TELLING_CALLS.fullmatch, _calls(exclusion))):
        yield f"Policies watch {_either(telling)} because intruders need it."
    if _text_of(exclusion, "success") == "0":
        yield "It hides every kind of failure, so also attempts that were denied."


def blind_spots(exclusion: Exclusion, open_folders: Collection[str] = ()) -> list[str]:
    found = [*_of_the_calls(exclusion), *_of_the_program(exclusion, open_folders)]
    if not exclusion.msgtype:
        found += _of_the_place(exclusion, open_folders)
    if (login := exclusion.rule.field("auid")) and login.value != UNSET:
        found.append(f"It covers what a person does, after logging in as user {login.value}.")
    _, *other_keys = breakdown.by_key(exclusion.removed + exclusion.unsure)
    if others := [key for key in other_keys if key]:
        found.append(f"In this log it also hides events of other keys: {', '.join(others[:8])}.")
    return found


def cautions(exclusion: Exclusion) -> list[str]:
    """Why it might save another amount than predicted."""
    found, folder = [], _text_of(exclusion, "dir")
    if folder and any(is_within(folder, parent) and folder != parent for parent in _EMPTY_AT_BOOT):
        found.append(f"If {folder} does not exist yet at boot, the line is skipped until a reload.")
    if file := _text_of(exclusion, "path"):
        found.append(
            f"If {file} is a symbolic link, name its target instead. Once it has been replaced, a"
            " watch on it may win again, until a reload."
        )
    if total_bytes(exclusion.unsure) > 0.01 * exclusion.bytes:
        found.append("The log does not place some files, so it may save a little more.")
    return found
