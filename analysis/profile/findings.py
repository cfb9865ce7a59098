"""Things worth knowing about a host, whatever the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from auditlens.analysis import syscalls
from auditlens.analysis.profile.schema import Finding, Measured
from auditlens.analysis.rules.model import ALL_SYSCALLS, Rule
from auditlens.analysis.rules.text import format_rule, rule_abi
from auditlens.analysis.skew import Skew

HOT_SHARE = 0.02  # of the syscalls seen


def _layout(skew: Skew | None) -> Iterator[tuple[str, str]]:
    if skew and skew.verdict == "over-capacity":
        yield (
            "over-capacity",
            (
                f"The exit list has {skew.entries:,} entries, and the L1d has room for"
                f" {skew.capacity}. Shorten it: reloading cannot help."
            ),
        )
    elif skew and skew.verdict == "overflow":
        yield (
            "cache-overflow",
            (
                f"This boot's layout overflows the L1d (overflow lines: {skew.overflow_lines})."
                " Reloading the rules draws a new one."
            ),
        )


def _collisions(
    measured: Measured, walked: Sequence[Rule], machine: str
) -> Iterator[tuple[str, str]]:
    compat = syscalls.COMPAT_ABI[machine]
    foreign = [r for r in walked if rule_abi(r, machine) == compat and r.mask != ALL_SYSCALLS]
    total = sum(row["calls"] for row in measured["syscalls"])
    for row in measured["syscalls"]:
        if row["compat"] or row["calls"] < HOT_SHARE * total:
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


def _settings(measured: Measured) -> Iterator[tuple[str, str]]:
    backlog = measured["backlog"]
    if backlog["lost"]:
        yield "lost", f"The kernel lost {backlog['lost']:,} records meanwhile."
    if backlog["failure_mode"] == "panic":
        yield "panic-on-loss", "The failure mode is 2: one lost record halts this host."
    if full := [name for name, count in measured["dropped"].items() if count]:
        yield "maps-full", f"The tool's own maps were full, so these undercount: {', '.join(full)}."


def findings(
    measured: Measured, rules: Sequence[Rule], skew: Skew | None, machine: str
) -> list[Finding]:
    walked = [rule for rule in rules if rule.on_exit_list]
    found = (
        *_layout(skew),
        *_collisions(measured, walked, machine),
        *_watches(walked, machine),
        *_settings(measured),
    )
    return [{"code": code, "text": text} for code, text in found]
