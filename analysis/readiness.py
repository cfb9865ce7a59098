"""The result of `doctor`, as printed with --json."""

from __future__ import annotations

from typing import TypedDict

from auditlens.analysis.terms import CheckStatus


class CheckRow(TypedDict):
    name: str
    status: CheckStatus
    detail: str
    fix: str  # empty if there is nothing to do


class Readiness(TypedDict):
    ready: bool
    checks: list[CheckRow]


def readiness_of(checks: list[CheckRow]) -> Readiness:
    """A warning names a fallback, so only a failure keeps a host from being recorded."""
    return {"ready": all(check["status"] != "fail" for check in checks), "checks": checks}
