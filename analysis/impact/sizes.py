"""The records that auditd would write for a sampled call, and the length of each."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from auditlens.analysis.impact import shapes
from auditlens.analysis.impact.sample import LogStyle, SampledCall
from auditlens.analysis.rules.calls import LAUNCHES
from auditlens.analysis.rules.event import values_of
from auditlens.analysis.rules.model import ARGUMENTS, KEY_SEPARATOR, Rule

LONGEST_TITLE = 128  # the kernel cuts the command there
USUAL_NAME = "/usual/length/of/a/path"  # for one that the sample lacks
_STAMP = len("type= msg=audit(1700000000.123:1234567): \n")
_IDS = ("ppid", "pid", "auid", "uid", "gid", "euid", "suid", "fsuid", "egid", "sgid", "fsgid")
_CALL_WORDS = len(
    "arch=c000003e syscall=257 success=yes exit= items=1 tty=(none) ses= comm= exe= key="
)
_PATH_WORDS = len(
    "item=0 name= inode=1234567 dev=fd:00 mode=0100644 ouid=0 ogid=0 rdev=00:00 nametype=NORMAL"
    " cap_fp=0 cap_fi=0 cap_fe=0 cap_fver=0 cap_frootid=0"
)
_OTHER_WORDS = {"SOCKADDR": 38, "IPC": 24, "OBJ_PID": 60, "FD_PAIR": 11, "CAPSET": 100}
_ENRICHED_WORDS = {"SYSCALL": 138, "PATH": 24, "SOCKADDR": 58, "IPC": 24, "OBJ_PID": 26}
_NEEDS_HEX = re.compile(r"[^!#-~]")


class Record(NamedTuple):
    type: str
    bytes: int  # 0 for EOE, which passes through the backlog and is not written


def encoded_length(text: str) -> int:
    """The kernel quotes a plain string, and writes any other in hexadecimal."""
    return 2 * len(text.encode(errors="replace")) if _NEEDS_HEX.search(text) else len(text) + 2


def _call_bytes(call: SampledCall, rule: Rule) -> int:
    fields = values_of(call["fields"])
    arguments = (f" {name}={fields.get(name, 0xFFFFFFFF):x}" for name in ARGUMENTS)
    # An argument that fills 32 bits is nearly always an address, of which rules see only those.
    words = [word + "7fff" if len(word) > len(" a0=ffffff") else word for word in arguments]
    words += (f" {name}={fields.get(name, 1000)}" for name in _IDS)
    words += str(fields.get("sessionid", 1)), str(fields.get("exit", 0))[:4]
    texts = (
        call["comm"],
        (call["programs"] or [USUAL_NAME])[0],
        KEY_SEPARATOR.join(rule.keys) or "null",
    )
    return _CALL_WORDS + sum(map(len, words)) + sum(map(encoded_length, texts))


def _logged_names(name: str, call: SampledCall) -> list[str]:
    """One for each PATH record."""
    if not shapes.file_arguments(name):
        return []
    names = call["names"] or [USUAL_NAME] * len(shapes.file_arguments(name))
    if name in LAUNCHES and call["fields"].get("success") != 0:
        return [names[0], names[0], "/lib64/ld-linux-x86-64.so.2"]
    if not (shapes.works_in_a_folder(name) or call["creates"]):
        return names
    folders = [posixpath.dirname(given) or USUAL_NAME for given in names]
    if call["fields"].get("success") == 0:
        return folders
    if name.startswith("link"):
        return [*names, folders[-1]]
    return [*folders, *names, *(names if name.startswith("symlink") else ())]


def _bodies(name: str, call: SampledCall, rule: Rule, label: int) -> Iterator[tuple[str, int]]:
    yield "SYSCALL", _call_bytes(call, rule) + label
    if call["argument_bytes"]:
        yield "EXECVE", call["argument_bytes"]
    if other := shapes.other_record(name):
        yield other, _OTHER_WORDS[other]
    if names := _logged_names(name, call):
        yield "CWD", len("cwd=") + encoded_length(posixpath.dirname(USUAL_NAME))
    for logged in names:
        yield "PATH", _PATH_WORDS + encoded_length(logged)
    yield "PROCTITLE", len("proctitle=") + 2 * min(call["command_bytes"], LONGEST_TITLE)


def records_of(name: str, call: SampledCall, rule: Rule, style: LogStyle) -> list[Record]:
    """`name` is the syscall's, and `rule` the one that logs it."""
    records = []
    for kind, size in _bodies(name, call, rule, style["label_bytes"]):
        size += style["node_bytes"] + _STAMP + len(kind)
        if style["enriched"]:
            size += _ENRICHED_WORDS.get(kind, 0)
        if style["has_labels"] and kind in ("PATH", "IPC", "OBJ_PID"):
            size += len(" obj=system_u:object_r:usual_t:s0")
        records.append(Record(kind, size))
    return [*records, Record("EOE", 0)]
