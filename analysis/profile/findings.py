"""Things worth knowing about a host, whatever the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from auditlens.analysis import syscalls
from auditlens.analysis.profile import stall, volume
from auditlens.analysis.profile.parts import percent_of
from auditlens.analysis.profile_schema import Finding, LayoutCost, Measured
from auditlens.analysis.rules.model import ALL_SYSCALLS, Rule
from auditlens.analysis.rules.text import format_rule, rule_abi
from auditlens.analysis.skew import (
    Skew,
    guarded_calls,
    how_to_cure,
    is_guarded,
    what_to_do_about_length,
)
from auditlens.analysis.terms import TopVerdict

HOT_SHARE = 0.02  # of the syscalls seen
NOTABLE_PERCENT = 10  # of busy CPU time
NOTABLE_CORES = 0.02
HARMLESS_PERCENT = 1  # of busy CPU time, for the misses of the calls that a guard leaves
NS_PER_MISS = 3.0  # a load from the L2 less one from the L1d, as `make bench ONLY=replay` finds


def price_sentence(cost: LayoutCost) -> str:
    misses = f"A syscall misses the L1d about {cost['expected_misses']:.1f} times"
    if cost["cpu_percent"] is not None:
        return (
            f"{misses}, which takes about {cost['cpu_percent']:.2g}% of busy CPU time (modelled)."
        )
    if cost["most_cpu_percent"] is not None:
        return (
            f"{misses} (modelled). That is part of the walk's {cost['most_cpu_percent']:.2g}% of"
            " busy CPU time."
        )
    return f"{misses} (modelled)."


def layout_cost(measured: Measured, skew: Skew) -> LayoutCost:
    calls = sum(row["per_s"] for row in measured["syscalls"])
    misses = sum(
        row["per_s"] * skew.expected_misses_of(row["number"])
        for row in measured["syscalls"]
        if not is_guarded(row["name"], skew.guarded_syscalls)
    )
    cores, percent, walking = measured["busy_cores"], None, None
    if cores:
        walking = round(percent_of(measured, "walk", "evaluation"), 2)
        if calls:  # a `never` rule with conditions ends some walks early, so this can be too much
            percent = min(round(100 * misses * NS_PER_MISS / 1e9 / cores, 3), walking)
    return {
        "verdict": skew.verdict,
        "expected_misses": round(misses / calls, 2) if calls else skew.most_expected_misses,
        "cpu_percent": percent,
        "most_cpu_percent": walking,
        "curable": skew.entries <= skew.total_room,
    }


def _cache(measured: Measured, skew: Skew | None) -> Iterator[tuple[str, str]]:
    if not skew or not skew.crowds_any_call:
        return
    cost = layout_cost(measured, skew)
    most = cost["most_cpu_percent"] if cost["cpu_percent"] is None else cost["cpu_percent"]
    if skew.guarded_syscalls and most is not None and most < HARMLESS_PERCENT:
        return
    price = price_sentence(cost)
    cure = how_to_cure(skew, measured["backlog"]["locked"])
    if skew.verdict == "over-capacity":
        length = f"The exit list has {skew.entries:,} entries, and the L1d has room for"
        yield "over-capacity", f"{length} {skew.capacity}. {price} {what_to_do_about_length(skew)}"
    elif skew.verdict == "overflow":
        state = f"This boot's layout overflows the L1d (overflow lines: {skew.overflow_lines})."
        yield "cache-overflow", f"{state} {price} {cure}"
    else:
        yield "cache-crowded", f"This boot's layout crowds the L1d. {price} {cure}"


def _collisions(
    measured: Measured, walked: Sequence[Rule], guarded: Sequence[str], machine: str
) -> Iterator[tuple[str, str]]:
    compat = syscalls.COMPAT_ABI[machine]
    foreign = [r for r in walked if rule_abi(r, machine) == compat and r.mask != ALL_SYSCALLS]
    total = sum(row["per_s"] for row in measured["syscalls"])
    for row in measured["syscalls"]:
        if row["compat"] or row["per_s"] < HOT_SHARE * total or is_guarded(row["name"], guarded):
            continue
        if taxing := [rule for rule in foreign if rule.covers(row["number"])]:
            yield (
                "abi-collision",
                (
                    f"Every {row['name']} evaluates the 32-bit rules on"
                    f" {syscalls.name_of(row['number'], compat)}, which has the same number"
                    f" ({len(taxing)} of them, first {format_rule(taxing[0], machine)})."
                ),
            )


def _watches(walked: Sequence[Rule], machine: str) -> Iterator[tuple[str, str]]:
    if watches := [rule for rule in walked if rule.mask == ALL_SYSCALLS and rule.field("dir")]:
        yield (
            "directory-watches",
            (
                f"Directory watches with no -S list are evaluated on every syscall ({len(watches)}"
                f" of them, first {format_rule(watches[0], machine)})."
            ),
        )


def _queue(measured: Measured) -> Iterator[tuple[str, str]]:
    backlog = measured["backlog"]
    if backlog["lost"]:
        yield "lost", f"The kernel lost {backlog['lost']:,} records meanwhile."
    elif backlog["lost_since_boot"]:
        yield (
            "lost-earlier",
            f"The kernel has lost {backlog['lost_since_boot']:,} records since boot, though none"
            " during this run. `dmesg | grep audit` shows when.",
        )
    if backlog["auditd"] == "absent":
        yield "no-daemon", "No audit daemon runs, so no record reaches audit.log."
    for listener in backlog["listeners"]:
        yield "slow-listener", stall.lagging(listener)
    if backlog["failure_mode"] == "panic":
        yield "panic-on-loss", "The failure mode is 2: one lost record halts this host."


def _outranked(measured: Measured, verdict: TopVerdict) -> Iterator[tuple[str, str]]:
    """A second problem, which the verdict does not name."""
    walking = percent_of(measured, "walk", "evaluation", "io_uring")
    cores = (measured["busy_cores"] or 0) * walking / 100
    if verdict in ("flood", "backlog") and walking >= NOTABLE_PERCENT and cores >= NOTABLE_CORES:
        yield "costly-walk", f"Walking and evaluating rules takes {walking:.0f}% of busy CPU time."
    if verdict != "flood" and (amount := volume.large_on_the_host(measured)):
        yield "host-volume", f"The whole host logs {amount}."


def _own(measured: Measured) -> Iterator[tuple[str, str]]:
    if (cores := measured["overhead"]["sibling_cores"]) >= NOTABLE_CORES:
        yield (
            "own-load",
            f"Other processes named auditlens took {cores:.2f} cores, and are left out.",
        )
    if full := [name for name, count in measured["dropped"].items() if count]:
        yield "maps-full", f"The tool's own maps were full, so these undercount: {', '.join(full)}."


def findings(
    measured: Measured, verdict: TopVerdict, rules: Sequence[Rule], skew: Skew | None, machine: str
) -> list[Finding]:
    walked = [rule for rule in rules if rule.on_exit_list]
    guarded = guarded_calls(format_rule(rule, machine) for rule in walked)
    found = (
        *_cache(measured, skew),
        *_collisions(measured, walked, guarded, machine),
        *(() if guarded else _watches(walked, machine)),
        *_queue(measured),
        *_outranked(measured, verdict),
        *_own(measured),
    )
    return [{"code": code, "text": text} for code, text in found]
