"""Pure functions over records and rules: no root, no kernel, no QEMU.

>>> from auditlens.analysis import load_boots
>>> load_boots("/var/lib/auditlens").nlargest(3, "spread")
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from auditlens.analysis.errors import AuditlensError

if TYPE_CHECKING:
    from auditlens.analysis.frames import load_boots, load_entries, load_latency, load_records

__all__ = ["AuditlensError", "load_boots", "load_entries", "load_latency", "load_records"]


def __getattr__(name: str) -> object:
    """Import pandas on first use, because the collector imports this package too."""
    if name in __all__:
        return getattr(importlib.import_module("auditlens.analysis.frames"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
