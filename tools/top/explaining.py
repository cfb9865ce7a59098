"""What `top` adds once it has measured: each rule's line and bytes, and the change to make."""

from __future__ import annotations

import os
import platform
from collections import defaultdict
from contextlib import suppress

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.logs import breakdown
from auditlens.analysis.logs.drop_in import drop_in_text
from auditlens.analysis.logs.kinds import Kind, total_bytes
from auditlens.analysis.logs.origins import Origins
from auditlens.analysis.logs.remedies import advise
from auditlens.analysis.logs.suggestions import suggest
from auditlens.analysis.logs.tally import Tally
from auditlens.analysis.profile.volume import DAY, daily
from auditlens.analysis.profile_schema import Profile, RuleRow
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import Field, Rule
from auditlens.analysis.rules.places import Places
from auditlens.analysis.rules.ruleset import read_rules
from auditlens.analysis.rules.text import format_rule
from auditlens.gate import work
from auditlens.host import userland
from auditlens.top.log_sample import tally_of_the_run
from auditlens.top.observer import RULE_BYTES, RULE_LINES
from auditlens.top.session import Session

Rows = list[tuple[Rule, RuleRow]]


def places_in(rule_files: str) -> Places:
    host = RuleHost(platform.machine(), keep_going=True, number=userland.number_of)
    return Places(read_rules(rule_files, host).lines)


def _add_places(rows: Rows, rule_files: str) -> None:
    places = places_in(rule_files)
    for rule, row in rows:
        if line := places.line_of(rule):
            row["file"], row["line"] = line.file, line.number


def _read_the_log(session: Session) -> Tally:
    if not (log := session.observer.log):
        raise AuditlensError("no log that auditd writes was found")
    if log.grown and (refusal := session.gate.refusal(work.reading(log.path))):
        raise AuditlensError(f"the log was not opened: {refusal}")
    try:
        return tally_of_the_run(log)
    except OSError as error:
        raise AuditlensError(f"cannot read {log.path}: {error.strerror}") from error


def _is_usable(field: Field, kind: Kind) -> bool:
    """A container's paths are logged as it sees them, and a rule takes them as the host's.

    Nor does a rule follow a link at the end of its path.
    """
    path = str(field.value)
    if not os.path.exists(path) or os.path.islink(path):
        return False
    with suppress(OSError):  # the process may have ended
        if field.name != "exe":
            return os.path.samefile(f"/proc/{kind.pid}/root{path}", path)
        if os.readlink(running := f"/proc/{kind.pid}/exe") == path:
            return os.path.samefile(running, path)
    return True


def _add_volume(profile: Profile, rows: Rows, tally: Tally, origins: Origins) -> None:
    by_rule: dict[Rule | None, list[Kind]] = defaultdict(list)
    for kind in tally.kinds:
        by_rule[origins.rule_of(kind)].append(origins.placed(kind))
    volume = profile["volume"]
    for rule, row in rows:
        if not (kinds := by_rule.get(rule)):
            if row["matches_per_s"] == 0 or rule.action == "never":
                row["bytes_per_day"] = 0
            continue
        row["program"] = breakdown.leader(breakdown.by_program(kinds))
        row["path_prefix"] = breakdown.main_prefix(kinds)
        if volume["whole_host"]:
            share = total_bytes(kinds) / tally.event_bytes
            row["bytes_per_day"] = round(share * (volume["host_bytes_per_day"] or 0))
        elif row["matches_per_s"] is not None:  # the log does not say which are in the scope
            each = total_bytes(kinds) / sum(kind.events for kind in kinds)
            row["bytes_per_day"] = round(row["matches_per_s"] * each * DAY)


def _about_the_culprit(profile: Profile) -> str | None:
    row = next((row for row in profile["rules"] if row["rule"] == profile["culprit"]["rule"]), None)
    if not row:
        return None
    facts = [f"is at {row['file']}:{row['line']}"] if row["file"] else []
    if row["bytes_per_day"]:
        sources = breakdown.mostly(row["program"], row["path_prefix"])
        facts.append(f"logs {daily(row['bytes_per_day'])}{sources}")
    return f"The rule that is named {', and '.join(facts)}." if facts else None


def explain(profile: Profile, session: Session, rule_files: str) -> Profile:
    machine, rules = platform.machine(), session.observer.rules
    by_text = {format_rule(rule, machine): rule for rule in rules}
    rows = [(by_text[row["rule"]], row) for row in profile["rules"] if row["rule"] in by_text]
    try:
        _add_places(rows, rule_files)
    except AuditlensError as error:
        profile["not_measured"][RULE_LINES] = str(error)
    try:
        tally = _read_the_log(session)
    except AuditlensError as error:
        profile["not_measured"][RULE_BYTES] = str(error)
    else:
        origins = Origins(rules, machine)
        _add_volume(profile, rows, tally, origins)
        if profile["verdict"] in ("flood", "backlog"):
            found = suggest(tally, profile["volume"]["host_bytes_per_day"], origins, _is_usable)
            profile["exclusions"] = found
            profile["drop_in"] = drop_in_text(found, machine) if found else None
    if sentence := _about_the_culprit(profile):
        profile["evidence"].append(sentence)
    advise(profile, rules, machine)
    return profile
