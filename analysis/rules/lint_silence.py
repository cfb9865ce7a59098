"""Rules that load, and then log nothing, or less than they seem to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.cost import hides_every_task
from auditlens.analysis.rules.diagnostic import Diagnostic, at, at_setting
from auditlens.analysis.rules.guard import calls_it_may_log, is_guard
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.line import Line
from auditlens.analysis.rules.match import matches
from auditlens.analysis.rules.message_types import MESSAGE_TYPES
from auditlens.analysis.rules.model import ALL_SYSCALLS
from auditlens.analysis.rules.paths import USUAL_LINKS
from auditlens.analysis.rules.ruleset import RuleSet
from auditlens.analysis.rules.shadows import Shadows, is_dead

_NAMES_LISTED = 4
_MOST_GUARDS = 32  # it keeps the time linear
_CHANGED_BY_RELINKING = ("/etc/localtime",)  # so the link is what a watch is meant for


def _everything(rules: RuleSet) -> Iterator[Diagnostic]:
    if rules.settings.get("-e") == "0":
        yield at_setting(rules, "-e", "logs-nothing", "-e 0 turns audit off")
    if hides_every_task(rules.rules):
        line = next(line for line in rules.loaded if line.rule.list == "task")
        message = "every new process is hidden from audit, so no rule on syscalls or files logs it"
        yield at(line, "logs-nothing", message)
    for line in rules.loaded:
        rule = line.rule
        excludes = rule.list == "exclude" and rule.fields and not rule.keys  # a key disarms it
        if excludes and matches(rule, {"msgtype": MESSAGE_TYPES["SYSCALL"]}):
            message = "it excludes SYSCALL records, so no rule's event says who did what"
            yield at(line, "logs-nothing", message)


def _inert(line: Line, host: RuleHost) -> Iterator[Diagnostic]:
    for name, op, value in line.rule.fields:
        if name not in ("path", "dir", "exe") or op != "=":
            continue
        is_link = host.is_link(path := str(value))
        add = f"-F dir={path}/" if name == "dir" else "a rule for its target"
        unseen = f"is a symbolic link, so this sees only the link itself; for the rest, add {add}"
        if re.search(r"[*?]", path):
            yield at(line, "inert-watch", "the kernel takes a wildcard for part of the name")
        elif is_link and path not in _CHANGED_BY_RELINKING:
            yield at(line, "inert-watch", f"{path} {unseen}")
        elif is_link is None and path in USUAL_LINKS:
            yield at(line, "inert-watch", f"on most hosts {path} {unseen}")


def _without_arch(line: Line, host: RuleHost) -> Iterator[Diagnostic]:
    rule, machine = line.rule, host.machine
    if rule.field("arch") or rule.mask == ALL_SYSCALLS or not host.compat:
        return
    pairs = (
        (c.name(machine), Call(c.number, True).name(machine)) for c in calls.calls_in(rule.mask)
    )
    if mixed := [f"{native} means {other}" for native, other in pairs if native != other]:
        message = (
            f"to a 32-bit program, the number of {', '.join(mixed[:2])}; write the rule once with"
            " -F arch=b64 and once with -F arch=b32"
        )
        yield at(line, "no-arch", message)


def _overruled(lines: Sequence[Line], host: RuleHost) -> Iterator[Diagnostic]:
    shadows, guards, machine = Shadows(host, nested=True), list[Line](), host.machine
    past_the_head = False
    for line in lines:
        if is_guard(line) and not past_the_head and len(guards) < _MOST_GUARDS:
            guards.append(line)
        past_the_head |= line.rule.action == "always"
        logged = calls_it_may_log(line, machine)
        hidden = {guard: logged & calls.covered(guard.rule, machine) for guard in guards}
        if guard := next((guard for guard, bits in hidden.items() if bits), None):
            names = calls.listed(hidden[guard], machine, _NAMES_LISTED)
            message = (
                f"the `never` rule at {guard.place} hides {names} from this rule; take that out of"
                " its -S, or if it is in a drop-in, write the drop-in again"
            )
            yield at(line, "hidden-by-guard", message)
        elif line.command.turns and not host.auditctl:
            continue  # its syscalls are a guess, so it neither hides nor is hidden
        elif is_dead(line, host):
            yield at(line, "dead", "no event can meet all of its conditions")
        elif hiding := shadows.hiding(line):
            places = ", ".join(other.place for other in hiding[:3])
            yield at(line, "shadowed", f"all that it matches is matched first by {places}")
        shadows.add(line)


def silences(rules: RuleSet, exit_lines: Sequence[Line]) -> Iterator[Diagnostic]:
    yield from _everything(rules)
    yield from _overruled(exit_lines, rules.host)
    for line in exit_lines:
        yield from _inert(line, rules.host)
        yield from _without_arch(line, rules.host)
