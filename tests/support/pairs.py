"""Seeded pairs of rules.d folders: a policy, and the same after one edit that a person might make.

Some edits are meant to change nothing, and some to change a little. Only the kernel says which did.
"""

import random
import re
from typing import NamedTuple

EDITS_PER_POLICY = 10
DIRECTORIES = ("/srv/app", "/srv/app/sub", "/srv/data", "/srv/link", "/opt")
FILES = ("/srv/app/conf", "/srv/data/db", "/srv/link/db", "/opt/tool", "/opt/link")
CALLS = (
    "open", "openat", "lstat", "readlink", "lchown", "execve", "execveat", "chmod", "truncate",
    "link", "unlink", "rename", "mkdir", "kill", "getrlimit", "read", "write", "futex", "mount",
)  # fmt: skip
CONDITIONS = (
    "-F uid=chrony", "-F uid=123", "-F uid!=web", "-F uid<1000", "-F uid=root", "-F gid=web",
    "-F auid>=1000 -F auid!=unset", "-F auid=web", "-F success=0", "-F success=1",
    "-F exit=-EACCES", "-F euid=0", "-C uid!=euid",
)  # fmt: skip
IDS = {"chrony": 123, "web": 1001}
KEYS = ("", " -k a", " -k a", " -k b", " -k ab", " -k a -k b", " -k a,b")
PERMISSIONS = ("wa", "wa", "x", "r", "w", "rwxa")
SETTINGS = ("-b 8192", "-b 320", "-f 1", "-f 2", "-r 100", "-e 0", "--backlog_wait_time 6000")
MISSING = (
    "-w /srv/late/ -p wa -k late",
    "-a always,exit -F dir=/srv/late -F perm=wa -k late",
    "-w /gone/deep/file -p wa -k gone",
    "-a always,exit -F arch=b64 -S kill -F uid=ghost -k ghost",
)
OTHER_LISTS = ("-a always,exclude -F msgtype=CWD", "-a always,exclude -F msgtype=PROCTITLE")


class Pair(NamedTuple):
    old: dict  # texts, by file name
    new: dict
    awk: str
    edit: str

    @property
    def has_every_path_and_user(self):
        return not re.search("late|gone|ghost", "".join([*self.old.values(), *self.new.values()]))


def _place(rng):
    if rng.random() < 0.5:
        return "path", rng.choice(FILES)
    return "dir", rng.choice(DIRECTORIES) + rng.choice(["", "/"])


def _rule(rng):
    action = rng.choice(["always"] * 4 + ["never"])
    arch = rng.choice(["", " -F arch=b64", " -F arch=b64", " -F arch=b32"])
    key, perm, (kind, path) = rng.choice(KEYS), rng.choice(PERMISSIONS), _place(rng)
    condition = f" {rng.choice(CONDITIONS)}" * (rng.random() < 0.6)
    shape = rng.random()
    if shape < 0.3:
        return f"-w {path} -p {perm}{key}"
    if shape < 0.42:
        return f"-a {action},exit{arch} -F {kind}={path} -F perm={perm}{condition}{key}"
    names = ",".join(rng.sample(CALLS, rng.randint(1, 4)))
    place = f" -F {kind}={path}" * (rng.random() < 0.25)
    return f"-{'A' if shape > 0.98 else 'a'} {action},exit{arch} -S {names}{place}{condition}{key}"


def _policy(rng):
    rules = [_rule(rng) for _ in range(rng.randint(4, 8))]
    for chance, extras in ((0.2, MISSING), (0.15, OTHER_LISTS), (0.5, SETTINGS)):
        if rng.random() < chance:
            rules.insert(rng.randrange(len(rules) + 1), rng.choice(extras))
    return ["-D", *["-i"] * (rng.random() < 0.4), *rules]


def _substituting(pattern, replacement):
    """An edit of one line that has the pattern. It gives None if no line has."""

    def edit(lines, rng):
        if not (places := [n for n, line in enumerate(lines) if re.search(pattern, line)]):
            return None
        at = rng.choice(places)
        changed = re.sub(pattern, replacement, lines[at], count=1)
        return [*lines[:at], *filter(None, changed.split("\n")), *lines[at + 1 :]]

    return edit


def _adding(*choices):
    def edit(lines, rng):
        at = rng.randint(1, len(lines))
        return [*lines[:at], rng.choice(choices), *lines[at:]]

    return edit


def _swap(lines, rng):
    at = rng.randrange(1, len(lines) - 1)
    return [*lines[:at], lines[at + 1], lines[at], *lines[at + 2 :]]


def _guard(lines, rng):
    calls = rng.choice(["futex,getpid", "futex,getpid", "read,futex", "write,getpid"])
    return [f"-a never,exit -F arch=b64 -S {calls}", *lines]


def _watch_as_rule(arches):
    def spelled(found):
        path, perm, keys = found.groups()
        kind = "path" if path in FILES else "dir"
        return "\n".join(f"-a always,exit{a} -F {kind}={path} -F perm={perm}{keys}" for a in arches)

    return _substituting(r"^-w (\S+) -p (\w+)(.*)", spelled)


EDITS = {
    "other files": lambda lines, rng: lines,
    "list first": _substituting(r"(always|never),exit", r"exit,\1"),
    "key as a field": _substituting(r"^(-a .*) -k (\S+)$", r"\1 -F key=\2"),
    "two -S": _substituting(r"-S (\w+),", r"-S \1 -S "),
    "split by call": _substituting(r"^(.*-S )(\w+),(\S+)(.*)", r"\1\2\4\n\1\3\4"),
    "split by access": _substituting(r"^(-w .* -p )wa(.*)", r"\1w\2\n\1a\2"),
    "split by result": _substituting(
        r"^(-a .*-S \S+)(.*)", r"\1 -F success=0\2\n\1 -F success=1\2"
    ),
    "narrower copy": _substituting(r"^(-a .*-S \S+)(.*)", r"\1\2\n\1 -F uid=web\2"),
    "fields swapped": _substituting(r"(-F (?!arch)\S+) (-[FC] \S+)", r"\2 \1"),
    "number for name": _substituting(r"=(chrony|web)", lambda found: f"={IDS[found[1]]}"),
    "hexadecimal setting": _substituting(r"-b 8192", "-b 0x2000"),
    "watch as rule": _watch_as_rule([""]),
    "watch as twin rules": _watch_as_rule([" -F arch=b64", " -F arch=b32"]),
    "swap": _swap,
    "guard": _guard,
    "slash added": _substituting(r"(-w |dir=)(/srv/(app|data|link)|/opt) ", r"\1\2/ "),
    "slash removed": _substituting(r"/ ", " "),
    "call dropped": _substituting(r"-S \w+,", "-S "),
    "keys joined": _substituting(r"-k a -k b", "-k a,b"),
    "other key": _substituting(r"-k \S+$", "-k c"),
    "other user": _substituting(r"=(chrony|123|root)\b", "=web"),
    "perm added": _substituting(r"^(-a .*-S \S+)", r"\1 -F perm=r"),
    "perm changed": _substituting(r"(-p |perm=)\w+", r"\1wa"),
    "arch dropped": _substituting(r" -F arch=b..", ""),
    "line dropped": _substituting(r"^-[aw].*", ""),
    "line repeated": _substituting(r"^-[aw].*", r"\g<0>\n\g<0>"),
    "setting": _adding(*SETTINGS),
    "missing thing": _adding(*MISSING),
    "other list": _adding(*OTHER_LISTS, "-a never,task", "-a never,task -F uid=chrony"),
    "deletion": _adding("-D -k a", "-D -k b", "-D ", "-W /opt/tool -p wa -k a"),
    "blank or comment": _adding("", "  ", "# a note", "  # a note", "\t", "\t# a note"),
    "indented": _substituting(r"^-", " -"),
}  # fmt: skip
UNTIDY = {
    "no last newline": lambda name, text: (name, text.rstrip("\n")),
    "last line a comment": lambda name, text: (name, f"{text}# the end"),
    "CR LF": lambda name, text: (name, text.replace("\n", "\r\n")),
    "space in the name": lambda name, text: (name.replace("-", " ", 1), text),
    "other suffix": lambda name, text: (f"{name}.bak", text),
}


def _folder(lines, rng, untidy=None):
    cuts = [0, *sorted(rng.sample(range(1, len(lines)), rng.randint(0, 2))), len(lines)]
    files = [
        (f"{number}-policy.rules", "".join(f"{line}\n" for line in lines[first:end]))
        for number, first, end in zip((9, 10, 100), cuts, cuts[1:])
    ]
    if untidy:
        at = rng.randrange(len(files))
        files[at] = UNTIDY[untidy](*files[at])
    return {"0-empty.rules": "", **dict(files)}


def _edited(lines, rng):
    while True:
        name = rng.choice([*EDITS, *UNTIDY])
        if name in UNTIDY:
            return name, _folder(lines, rng, name)
        if changed := EDITS[name](lines, rng):
            return name, _folder(changed, rng)


def pairs_of(seed):
    rng = random.Random(seed)
    lines, awk = _policy(rng), rng.choice(["gawk", "mawk"])
    old = _folder(lines, rng, rng.choice(list(UNTIDY)) if rng.random() < 0.08 else None)
    edits = (_edited(lines, rng) for _ in range(EDITS_PER_POLICY))
    return [Pair(old, new, awk, name) for name, new in edits]
