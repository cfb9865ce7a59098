"""The changes that would help a profiled workload, and which of them `top` advises first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from auditlens.analysis.profile.calls import rates_of
from auditlens.analysis.profile.parts import percent_of
from auditlens.analysis.profile.stall import after_reboot
from auditlens.analysis.profile.volume import daily
from auditlens.analysis.profile_schema import Change, Profile
from auditlens.analysis.rules.cost import ListCost
from auditlens.analysis.rules.gain import predict
from auditlens.analysis.rules.guard import guard_lines, rules_in
from auditlens.analysis.rules.host import RuleHost
from auditlens.analysis.rules.model import ALL_SYSCALLS, Rule
from auditlens.analysis.rules.ruleset import parse_rules
from auditlens.analysis.rules.spelling import spell
from auditlens.analysis.rules.text import format_rule

WORTH_ADVISING_PERCENT = 1.0  # of busy CPU time
NEARLY_AS_MUCH = 0.8  # a change that loses no record comes first if it saves this much of the best
_OPTIMIZE = "auditlens rules optimize --drop-in"


def _exclusion(profile: Profile) -> Iterator[Change]:
    if not (rows := profile["exclusions"]):
        return
    size = sum(row["bytes_per_day"] or 0 for row in rows)
    gains, percent = f"{sum(row['percent'] for row in rows):.0f}% of the log ({daily(size)})", None
    if profile["audit_cpu_percent"] is not None:
        share = sum(row["events_percent"] for row in rows) / 100
        percent = round(share * percent_of(profile, "formatting", "daemon"), 1)
        gains += f" and {percent:g}% of busy CPU time"
    step = (
        f"Review the exclusion{'s' if rows[1:] else ''} below. Losing those events is predicted to"
        f" save {gains}. `--exclusions FILE` writes a file for rules.d."
    )
    yield Change(
        kind="exclusion", cpu_percent=percent, bytes_per_day=size, loses_records=True, step=step
    )


def _loadable(rule: Rule, machine: str) -> str:
    """`format_rule` uses the kernel's names, such as pread64, and auditctl lacks some of those."""
    names_calls = rule.list == "exit" and rule.mask != ALL_SYSCALLS
    return spell(rule, machine, {}) if names_calls else format_rule(rule, machine)


def _guards(profile: Profile, rules: Sequence[Rule], machine: str) -> Iterator[Change]:
    walking = percent_of(profile, "walk", "evaluation")
    if not profile["syscalls"] or walking < WORTH_ADVISING_PERCENT:
        return
    folders = frozenset(str(f.value).rstrip("/") for rule in rules if (f := rule.field("dir")))
    listing = "".join(f"{_loadable(rule, machine)}\n" for rule in rules)
    loaded = parse_rules(listing, RuleHost(machine, keep_going=True, directories=folders))
    before = ListCost(rules, machine, rates_of(profile["syscalls"]))

    def gain(is_fast: bool) -> float:
        guarded = [*rules_in(guard_lines(loaded, is_fast, {}), loaded.host), *rules]
        return predict(profile, before, ListCost(guarded, machine, before.rates)).cpu_percent or 0

    exact, fast = gain(is_fast=False), gain(is_fast=True)
    if exact >= WORTH_ADVISING_PERCENT:
        step = (
            f"Add a guard, which logs the same, and is predicted to save {exact:g}% of busy CPU"
            f" time: `{_OPTIMIZE} -o 00-auditlens.rules`."
        )
        yield Change(
            kind="guard", cpu_percent=exact, bytes_per_day=0, loses_records=False, step=step
        )
    if fast >= max(exact, 0) + WORTH_ADVISING_PERCENT:
        step = (
            f"Add a wide guard, which gives up some records, and is predicted to save {fast:g}% of"
            f" busy CPU time: `{_OPTIMIZE} --fast -o 00-auditlens.rules`."
        )
        yield Change(
            kind="fast guard", cpu_percent=fast, bytes_per_day=0, loses_records=True, step=step
        )


def _placement(profile: Profile) -> Iterator[Change]:
    cost = profile["layout_cost"]
    if not cost or cost["verdict"] not in ("crowded", "overflow") or not cost.get("curable"):
        return
    if (percent := cost["cpu_percent"] or 0) >= WORTH_ADVISING_PERCENT:
        locked = profile["backlog"]["locked"]
        command = "auditlens service --install --load" if locked else "auditlens rules load"
        step = (
            f"Place the same rules where the cache has room, which is modelled to save"
            f" {percent:.1f}% of busy CPU time: `{command}`."
        )
        yield Change(
            kind="placement", cpu_percent=percent, bytes_per_day=0, loses_records=False, step=step
        )


def _worth(change: Change) -> float:
    percent = change["cpu_percent"] or 0
    return percent * NEARLY_AS_MUCH if change["loses_records"] else percent


def advise(profile: Profile, rules: Sequence[Rule], machine: str) -> None:
    """Lists the changes, best first, and makes the first the next step unless a stall is."""
    if profile["verdict"] in ("none", "unknown"):
        return
    changes = [*_exclusion(profile), *_guards(profile, rules, machine), *_placement(profile)]
    profile["changes"] = sorted(changes, key=_worth, reverse=True)
    # A guard leaves a flood as it is, so without an exclusion the step is still to narrow the rule.
    keeps_its_step = profile["verdict"] == "flood" and not profile["exclusions"]
    if changes and profile["verdict"] != "backlog" and not keeps_its_step:
        profile["next_step"] = profile["changes"][0]["step"] + after_reboot(profile["backlog"])
