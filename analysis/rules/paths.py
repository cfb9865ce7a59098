"""What a path's spelling suggests, where the host cannot be asked."""

from __future__ import annotations

import re
from collections.abc import Iterable

from auditlens.analysis.rules.auditctl import LONGEST_LINE

# On most hosts, or on a whole family of them, these are symbolic links.
USUAL_LINKS = frozenset(("/bin", "/sbin", "/lib", "/lib64", "/var/run", "/var/lock"))
_PATH = re.compile(r"(?:-[wW] *|path=|dir=|exe=)(/[^ \r\n]+)")
_LOOKS_LIKE_A_FILE = re.compile(
    r"""/(s?bin|libexec)/.+ | /dev/(?!shm$).+ | /(pam|cron|sudoers|init)\.d/.+ | [^/]\.\w+$
    | (-|rc|tab|env|_config|_keys|_history|[uwb]tmp)$
    | /(o?passwd|g?shadow|group|sub[ug]id|sudoers|hosts|hostname|localtime|timezone|issue|motd)$
    | /(aliases|profile|shells|securetty|environment|config)$
    | /(messages|secure|(fail|last|tally|sys)log)$
    | /sysconfig/[^/-]+$""",
    re.VERBOSE,
)


def spelled_as_directories(texts: Iterable[str]) -> frozenset[str]:
    """The paths in these rules that end in a slash or in .d, or that have others under them."""
    found = set()
    for text in texts:
        for path in _PATH.findall(text[:LONGEST_LINE]):
            if path.endswith(".d"):
                found.add(path)
            while (path := path.rpartition("/")[0]) and path not in found:
                found.add(path)
    return frozenset(found)


def looks_like_a_directory(path: str) -> bool:
    """For a listing, which never shows the slash at the end of a watched directory."""
    return not _LOOKS_LIKE_A_FILE.search(path)
