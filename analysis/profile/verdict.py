"""Which kind of audit problem a host has, the evidence, and the next step."""

from __future__ import annotations

from collections.abc import Sequence

from auditlens.analysis.profile import culprits, stall, volume
from auditlens.analysis.profile.culprits import HANDFUL, Blame
from auditlens.analysis.profile.findings import findings, layout_cost
from auditlens.analysis.profile.parts import PARTS, percent_of, samples_of
from auditlens.analysis.profile.rates import poisson
from auditlens.analysis.profile.stall import Judgement, after_reboot
from auditlens.analysis.profile_schema import Measured, Profile
from auditlens.analysis.rules.model import Rule
from auditlens.analysis.rules.text import format_rule
from auditlens.analysis.skew import Skew, guarded_calls, is_guarded

NEGLIGIBLE_PERCENT = 1.0
NEGLIGIBLE_CORES = 0.005
DOUBT = 5  # `none` also needs the top of the interval to be under this many times those
LARGE_PART = 1 / 3  # of audit's time
NEARLY_ALL = 0.9  # of the calls
MOST_SAMPLES_DROPPED = 0.1
WATCH_LONGER = "Watch for longer, while the host is slow."


def _is_negligible(measured: Measured) -> bool:
    percent, cores = measured["audit_cpu_percent"] or 0, measured["audit_cores"] or 0
    return percent < NEGLIGIBLE_PERCENT or cores < NEGLIGIBLE_CORES


def _mostly_logging(measured: Measured) -> bool:
    if _is_negligible(measured) or samples_of(measured, *PARTS) < HANDFUL:
        return False
    walking = percent_of(measured, "walk", "evaluation", "io_uring")
    least = max(LARGE_PART * (measured["audit_cpu_percent"] or 0), walking)
    return percent_of(measured, "formatting", "daemon") >= least


def _flood(measured: Measured, blame: Blame) -> Judgement | None:
    backlog, amount = measured["backlog"], volume.large_amount(measured)
    waiting = stall.sleepers(backlog, measured["duration_s"]) >= stall.ASLEEP_TASKS
    if _mostly_logging(measured):
        share = f"{measured['audit_cpu_percent']:.0f}% of busy CPU time"
        summary = f"Audit takes {share}, because rules match too much and records flood."
        evidence = [f"Audit logs {amount}."] if amount else []
    elif amount:
        summary, evidence = f"Audit logs {amount}, because rules match too much.", []
    elif waiting:
        summary, evidence = "Records come faster than auditd can write them.", []
    else:
        return None
    if waiting:
        evidence.append(f"Syscalls wait for the backlog: {stall.slow_consumer(backlog)[0]}.")
    if blame.rule:
        step = "Narrow that rule, or put a `never` rule for that program before it."
    else:
        step = "Run `auditlens log --since 10m`, to find the rule and the line that stops it."
    summary += blame.whereabouts("logs most")
    return Judgement("flood", summary, blame.evidence + evidence, step + after_reboot(backlog))


def _unknown(why: str, step: str = WATCH_LONGER) -> Judgement:
    return Judgement("unknown", f"It cannot be told whether audit is the problem: {why}.", [], step)


def _hidden_sleep(measured: Measured) -> Judgement | None:
    """A task can sleep on the backlog after it has emptied, and then no counter shows it."""
    backlog = measured["backlog"]
    hidden = backlog.get("hidden_sleepers")
    tasks_can_wait = backlog["limit"] > 0 and backlog.get("wait_time") != 0
    if not (hidden and tasks_can_wait):
        return None
    return _unknown(
        f"{hidden[0]} is in a long sleep, and /proc does not show whether it waits for audit",
        "Run `auditlens top` as root, or with CAP_SYS_PTRACE.",
    )


def _doubt(measured: Measured) -> Judgement | None:
    """Why the samples allow no verdict about CPU time."""
    if measured["audit_cores"] is None:
        return _unknown(
            "nothing is being lost, but the CPUs were not sampled",
            "Remove the obstacle that is named below, and run this again.",
        )
    if measured["dropped"].get("samples", 0) > MOST_SAMPLES_DROPPED * max(measured["samples"], 1):
        return _unknown("too many samples were dropped", "Run this again with a lower --budget.")
    hits = samples_of(measured, *PARTS)
    if not _is_negligible(measured):
        return _unknown(f"only {hits} samples fell in audit") if hits < HANDFUL else None
    most_cores = poisson(hits).high / (measured["overhead"]["sample_hz"] * measured["duration_s"])
    most_percent = (measured["audit_cpu_ci95"] or (0, 100))[1]
    if most_cores > DOUBT * NEGLIGIBLE_CORES and most_percent > DOUBT * NEGLIGIBLE_PERCENT:
        return _unknown("the run was too short for enough samples")
    if not volume.is_known_to_be_small(measured):
        return _unknown(
            "it takes little CPU time, but how much it logs was not measured",
            "See how fast audit.log grows, or run `auditlens log --since 10m`.",
        )
    return None


def _none(measured: Measured, rules: Sequence[Rule], machine: str) -> Judgement:
    hiding = [format_rule(r, machine) for r in rules if (r.list, r.action) == ("task", "never")]
    evidence = [f"New processes are hidden from audit by: {rule}" for rule in hiding[:1]]
    if (measured["busy_cores"] or 0) < 0.05:
        summary = "Audit costs next to nothing now, but little is running."
        return Judgement("none", summary, evidence, "Run this again while the host is slow.")
    summary = (
        f"Audit is not the problem: it takes {measured['audit_cpu_percent']:.1f}% of busy CPU time."
    )
    return Judgement(
        "none", summary, evidence, "Look elsewhere; start with the other kernel symbols."
    )


def _how_to_shorten_the_walk(guarded: Sequence[str]) -> str:
    start = "Save a profile with `top -o FILE`, and run `auditlens rules"
    if not guarded:
        return f"{start} optimize --drop-in --record FILE`, for a small file that logs the same."
    if not is_guarded("read", guarded):
        return f"{start} optimize --drop-in --fast --record FILE`, to see what a wider guard saves."
    return f"{start} cost --record FILE`, to see which calls get past the guard, to which rules."


def _share_ended_by_never(measured: Measured) -> float:
    calls = sum(row["per_s"] for row in measured["syscalls"])
    nevers = (row for row in measured["rules"] if row.get("action") == "never")
    return sum(row["matches_per_s"] or 0 for row in nevers) / calls if calls else 0


def _cpu(measured: Measured, rules: Sequence[Rule], machine: str) -> tuple[Judgement, Blame]:
    total, locked = measured["audit_cpu_percent"] or 0, after_reboot(measured["backlog"])
    opening = f"Audit takes {total:.0f}% of busy CPU time"
    walking = percent_of(measured, "walk", "evaluation", "io_uring")
    guarded = guarded_calls(format_rule(rule, machine) for rule in rules if rule.on_exit_list)
    is_as_short_as_can_be = measured["exit_list_length"] == 1 or (
        guarded and _share_ended_by_never(measured) >= NEARLY_ALL
    )
    if walking >= LARGE_PART * total and not is_as_short_as_can_be:
        blame = culprits.callers(measured, name_rule=True)
        evidence = [f"Walking and evaluating rules takes {walking:.0f}% of busy CPU time."]
        return Judgement(
            "rule-walk",
            f"{opening}, because every syscall walks a costly rule list."
            + blame.whereabouts("pays most"),
            evidence + blame.evidence,
            _how_to_shorten_the_walk(guarded) + locked,
        ), blame
    blame = culprits.callers(measured, name_rule=False)
    return Judgement(
        "fixed-cost",
        f"{opening}, mostly in hooks that run whatever the rules say."
        + blame.whereabouts("pays most"),
        blame.evidence,
        "Editing rules gains little. Make fewer syscalls, or exempt the program with a never,task"
        f" rule.{locked}",
    ), blame


def _decide(measured: Measured, rules: Sequence[Rule], machine: str) -> tuple[Judgement, Blame]:
    """The first verdict that fits. Those that reassure come last, and need the most evidence."""
    producers = culprits.producers(measured)
    if found := stall.judge_backlog(measured["backlog"], measured["duration_s"]):
        return found._replace(evidence=found.evidence + producers.evidence), producers
    if found := _flood(measured, producers):
        return found, producers
    if found := _hidden_sleep(measured) or _doubt(measured):
        return found, Blame()
    if _is_negligible(measured):
        return _none(measured, rules, machine), Blame()
    return _cpu(measured, rules, machine)


def judge(measured: Measured, rules: Sequence[Rule], skew: Skew | None, machine: str) -> Profile:
    found, blame = _decide(measured, rules, machine)
    cost = layout_cost(measured, skew) if skew else None
    gaps = dict(measured["not_measured"])
    if not cost:
        gaps["layout_cost"] = "the entries' addresses or the L1d's geometry are unknown"
    elif cost["cpu_percent"] is None:
        gaps["layout_cost.cpu_percent"] = "the layout's share takes the rate of syscalls"
    return {
        "verdict": found.verdict,
        "summary": found.summary,
        "evidence": found.evidence,
        "next_step": found.next_step,
        "culprit": blame.culprit,
        "findings": findings(measured, found.verdict, rules, skew, machine),
        "layout_cost": cost,
        "changes": [],
        "exclusions": [],
        "drop_in": None,
        **measured,
        "not_measured": gaps,
    }
