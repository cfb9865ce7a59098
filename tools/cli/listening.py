"""The option of the commands that serve metrics."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable

LOOPBACK, PORT = "127.0.0.1", 9877


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[?(.*?)\]?:)?([0-9]{1,5})", text)
    if not found or int(found[2]) > 65535:
        raise argparse.ArgumentTypeError("must be PORT or ADDRESS:PORT")
    return found[1] or LOOPBACK, int(found[2])


def add_listen(add_argument: Callable[..., object], meaning: str) -> None:
    add_argument(
        "--listen",
        nargs="?",
        const=(LOOPBACK, PORT),
        type=_address,
        metavar="[ADDRESS:]PORT",
        help=f"{meaning} (default: {LOOPBACK}:{PORT})",
    )
