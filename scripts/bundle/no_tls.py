"""What the packages have as the module `ssl`. It can be imported, and any use of it fails.

auditlens uses no TLS, but prometheus_client imports `ssl` and names some of its classes. The real
module would add OpenSSL: 4 MB of memory for `watch --listen`, and a library to keep patched.
"""

from types import SimpleNamespace


class Absent(OSError):
    """It is an exception, since some of the names that it stands for are caught."""

    def __init__(self, *arguments: object, **options: object) -> None:
        raise OSError("this copy of auditlens has no TLS")


def get_default_verify_paths() -> SimpleNamespace:
    """pyarrow asks for these when it is imported."""
    return SimpleNamespace(cafile=None, capath=None)


def __getattr__(name: str) -> type[Absent]:
    if name.startswith("__"):
        raise AttributeError(name)
    return Absent
