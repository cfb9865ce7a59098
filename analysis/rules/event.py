"""One syscall, as rules see it. Both `match` and `solver` judge rules against this type."""

from collections.abc import Mapping
from typing import Optional, TypedDict, Union, cast

from auditlens.analysis.rules.model import Field

Value = Union[int, str, None]
ON_A_PATH = ("path", "dir", "watch", "link")  # `conditions.py` explains the last two


class Event(TypedDict, total=False):
    """The keys are the names of rule fields, except that `file` serves both `path` and `dir`.

    None says that the call has no such thing, as getpid has no file. A key that is left out is
    unknown to `match`, which then answers "perhaps", and has its usual value to `solver`.
    """

    # The call.
    arch: int
    a0: int
    a1: int
    a2: int
    a3: int
    open_flags: int  # of openat2, which has them in a struct
    saddr_fam: Optional[int]
    success: int
    exit: int  # unsigned, so an error lies just below 2**32
    msgtype: int  # of a record, for the exclude list
    in_class: int  # the permissions under which this kernel counts the call, if kernels differ
    # The process.
    pid: int
    ppid: int
    uid: int
    euid: int
    suid: int
    fsuid: int
    gid: int
    egid: int
    sgid: int
    fsgid: int
    auid: int
    loginuid_set: int
    sessionid: int
    pers: int
    exe: Optional[str]
    subj_user: Optional[str]
    subj_role: Optional[str]
    subj_type: Optional[str]
    subj_sen: Optional[str]
    subj_clr: Optional[str]
    # The file that the call names.
    file: Optional[str]
    perm: Optional[int]  # what the call needs on it, in the bits of `model.PERMISSIONS`
    inode: Optional[int]
    devmajor: Optional[int]
    devminor: Optional[int]
    filetype: Optional[int]
    obj_uid: Optional[int]
    obj_gid: Optional[int]
    obj_user: Optional[str]
    obj_role: Optional[str]
    obj_type: Optional[str]
    obj_lev_low: Optional[str]
    obj_lev_high: Optional[str]


NO_FILE = Event(
    file=None,
    perm=None,
    inode=None,
    devmajor=None,
    devminor=None,
    filetype=None,
    obj_uid=None,
    obj_gid=None,
)


def key_of(field: Field) -> str:
    """The key of an event that this field tests."""
    return "file" if field.name in ON_A_PATH else field.name


def values_of(event: Event) -> Mapping[str, Value]:
    """For code that learns from a rule which key it needs."""
    return cast("Mapping[str, Value]", event)


def event_from(values: Mapping[str, Value]) -> Event:
    """The reverse of `values_of`."""
    return cast(Event, dict(values))
