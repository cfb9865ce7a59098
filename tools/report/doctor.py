"""The checks of `doctor`, in the terminal."""

from __future__ import annotations

from auditlens.analysis.readiness import Readiness
from auditlens.report.text import hanging


def readiness_lines(readiness: Readiness) -> list[str]:
    if readiness["ready"]:
        lines = ["This host can be recorded.", ""]
    else:
        lines = ["This host cannot be recorded yet.", ""]
    for check in readiness["checks"]:
        lines += hanging(f"{check['status']:8}{check['name']:12}", check["detail"])
        if check["fix"]:
            lines += hanging(f"{'':20}fix: ", check["fix"])
    return lines
