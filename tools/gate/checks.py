"""The checks of audit's own state, made from the gate's reading of it."""

from __future__ import annotations

import errno
import platform
from collections.abc import Callable

from auditlens.analysis import syscalls
from auditlens.analysis.gate.decision import LOCKED, Wish
from auditlens.analysis.gate.footprint import Work
from auditlens.analysis.rules.event import Event
from auditlens.analysis.rules.match import matches
from auditlens.analysis.rules.text import format_rule
from auditlens.gate import Gate
from auditlens.host import checks, identity
from auditlens.host.checks import CheckResult


def check_audit(gate: Gate) -> CheckResult:
    if not gate.state:
        if gate.error and gate.error.errno == errno.EPROTONOSUPPORT:
            return CheckResult(
                "fail",
                "audit is off until reboot (audit=0, or not built in), so it costs nothing",
                "to measure it, boot with audit=1",
            )
        detail = f"audit does not answer over netlink: {gate.error}"
        return CheckResult("fail", detail, "run on the host")
    status = gate.state.status
    if not status["enabled"]:
        return CheckResult(
            "fail", "audit is off, so no rules are walked", "to measure it, run `auditctl -e 1`"
        )
    daemon = f"auditd is process {status['pid']}" if status["pid"] else "no auditd"
    return CheckResult("ok", f"audit is on{', locked' if _locked(gate) else ''}; {daemon}")


def _locked(gate: Gate) -> bool:
    return bool(gate.state and gate.state.status["enabled"] == LOCKED)


def check_rules(gate: Gate) -> CheckResult:
    rules, any_task = gate.rules, Event(arch=syscalls.ABI_CODES[platform.machine()])
    load = "reboot, as they are locked" if _locked(gate) else "run `augenrules --load`"
    task_rules = [rule for rule in rules if rule.list == "task"]
    if task_rules and task_rules[0].action == "never" and matches(task_rules[0], any_task):
        return CheckResult(
            "fail",
            "a never,task rule hides every new process from audit, so they walk no rules",
            f"to measure the rules, remove `-a never,task` from /etc/audit/rules.d and {load}",
        )
    if not any(rule.list in ("exit", "task", "io_uring") for rule in rules):
        return CheckResult(
            "fail",
            "no rules are loaded for syscalls, so there is no list to walk",
            f"put them in /etc/audit/rules.d and {load}; or try them with"
            " `auditlens lab run --rules FILE`",
        )
    if hiding := [format_rule(r, platform.machine()) for r in task_rules if r.action == "never"]:
        return CheckResult("warn", f"some processes are hidden from audit by: {hiding[0]}")
    walked = sum(rule.on_exit_list for rule in rules)
    return CheckResult("ok", f"{len(rules)} rules, {walked} of them on the exit list")


def check_context_by_rules(gate: Gate) -> CheckResult:
    """Without BPF this process's context cannot be found, but the task rules show its fate."""
    credentials = identity.own_credentials()
    first = next((r for r in gate.rules if r.list == "task" and matches(r, credentials)), None)
    return checks.check_context(not first or first.action != "never")


def check_backlog(gate: Gate) -> CheckResult:
    assert gate.state
    state, status = gate.state, gate.state.status
    detail = (
        f"{status['backlog']:,} of {status['backlog_limit']:,} records queued,"
        f" {status['lost']:,} lost since boot"
    )
    if state.panics:
        detail += "; a loss would panic this host (-f 2)"
    if state.daemon == "stopped":
        return CheckResult(
            "warn", f"auditd is stopped; {detail}", f"run `kill -CONT {status['pid']}`"
        )
    if state.daemon == "absent":
        return CheckResult("warn", f"no daemon reads the records; {detail}", "start auditd")
    if state.under_pressure:
        return CheckResult("warn", f"under pressure now; {detail}", "`auditlens top` says why")
    if status["lost"]:
        return CheckResult("warn", detail, "`dmesg | grep audit` shows when and why they were lost")
    return CheckResult("ok", detail)


def require_rules_to_measure(gate: Gate) -> None:
    checks.insist(check_audit(gate))
    checks.insist(check_rules(gate))
    checks.require(checks.TRACING)


def pass_gate_for_bpf(wish: Wish, planned: Work, warn: Callable[[str], None]) -> Gate:
    """For a command that has no way to measure without BPF. It raises if it may not go on."""
    checks.require(checks.ACCESS)
    gate = Gate(wish)
    require_rules_to_measure(gate)
    if warning := gate.require_bpf(planned):
        warn(warning)
    return gate
