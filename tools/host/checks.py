"""What must hold before anything can be measured. `doctor` and every command share these."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.terms import CheckStatus
from auditlens.host import symbols
from auditlens.host.facts import read_text

INITIAL_NAMESPACES = {"pid": 0xEFFFFFFC, "user": 0xEFFFFFFD}  # their fixed inode numbers
CAP_SYS_ADMIN, CAP_AUDIT_CONTROL, CAP_PERFMON, CAP_BPF = 21, 30, 38, 39


@dataclass(frozen=True)
class CheckResult:
    status: CheckStatus
    detail: str
    fix: str = ""


Check = Callable[[], CheckResult]


def check_architecture() -> CheckResult:
    if platform.machine() not in syscalls.PROBED_MACHINES:
        return CheckResult(
            "fail", f"{platform.machine()} is not supported", "use x86_64 or aarch64"
        )
    return CheckResult("ok", f"Linux {platform.release()} on {platform.machine()}")


def check_container() -> CheckResult:
    for kind, initial in INITIAL_NAMESPACES.items():
        path = f"/proc/self/ns/{kind}"
        if os.path.exists(path) and os.stat(path).st_ino != initial:
            return CheckResult(
                "fail",
                f"this is a container: audit answers only in the host's {kind} namespace",
                "run on the host, or in a privileged container with --pid=host --userns=host",
            )
    return CheckResult("ok", "in the host's namespaces")


def check_privileges() -> CheckResult:
    found = re.search(r"CapEff:\s*(\w+)", read_text("/proc/self/status") or "")
    held = {bit for bit in range(64) if found and int(found[1], 16) >> bit & 1}
    if CAP_AUDIT_CONTROL in held and (CAP_SYS_ADMIN in held or {CAP_BPF, CAP_PERFMON} <= held):
        return CheckResult("ok", "may read audit rules and load BPF programs")
    if os.geteuid():
        return CheckResult(
            "fail", "not root: reading audit rules and loading BPF need it", "use sudo"
        )
    return CheckResult(
        "fail",
        "root here lacks capabilities, as in a container",
        "grant CAP_AUDIT_CONTROL, CAP_BPF, CAP_PERFMON and CAP_SYSLOG",
    )


def check_lockdown() -> CheckResult:
    if "[confidentiality]" in (read_text("/sys/kernel/security/lockdown") or ""):
        return CheckResult(
            "fail",
            "kernel lockdown is in confidentiality mode, which forbids reading kernel memory",
            "boot with lockdown=integrity, or try the rules with `auditlens lab run`",
        )
    return CheckResult("ok", "BPF may read kernel memory")


def check_symbols() -> CheckResult:
    if not any(symbols.audit_symbols().values()):
        level = read_text("/proc/sys/kernel/kptr_restrict")
        return CheckResult(
            "fail",
            f"kernel addresses are hidden (kernel.kptr_restrict is {level})",
            "run `sysctl kernel.kptr_restrict=1`" if level == "2" else "grant CAP_SYSLOG",
        )
    return CheckResult("ok", "kernel addresses are visible")


def check_context(own_context: int) -> CheckResult:
    if own_context:
        return CheckResult("ok", "new processes get an audit context")
    return CheckResult(
        "fail",
        "this process has no audit context, so its syscalls walk no rules",
        "a never,task rule matches it, or audit was first enabled after it started",
    )


ACCESS: tuple[Check, ...] = (check_architecture, check_container, check_privileges)
TRACING: tuple[Check, ...] = (check_lockdown, check_symbols)


def insist(result: CheckResult) -> None:
    if result.status == "fail":
        raise AuditlensError(result.detail, result.fix)


def require(checks: Iterable[Check]) -> None:
    """Raise the first failure."""
    for check in checks:
        insist(check())
