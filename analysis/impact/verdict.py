"""What a proposal's figures amount to. `fits` needs the top of every interval to be small."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from auditlens.analysis.gate.decision import Way
from auditlens.analysis.impact import rates
from auditlens.analysis.impact.predict import Prediction, predict
from auditlens.analysis.impact.proposal import Proposal
from auditlens.analysis.impact.sample import Sample
from auditlens.analysis.impact.schema import Impact, ImpactVerdict, RuleImpact
from auditlens.analysis.logs.breakdown import mostly
from auditlens.analysis.profile.volume import (
    LARGE_BYTES_PER_DAY,
    daily,
    size_text,
)

NOTABLE_PERCENT = 5.0  # of throughput
NOTABLE_CORES = 0.005
QUIET_CORES = 0.05
SHORTEST_S = 2
LONGEST_GAP = 0.25  # of the run
_LONGER = "Sample for longer, or with a higher --budget."
_IN_FULL = "Sample for longer, or count every call with --continuous."
_AT_RISK = ("panics", "loses", "sleeps")


class Limit(NamedTuple):
    """One --fail-over."""

    amount: float
    unit: Literal["percent", "bytes a day", "events a second"]

    def __str__(self) -> str:
        if self.unit == "bytes a day":
            return daily(self.amount)
        if self.unit == "percent":
            return f"{self.amount:g}% of throughput"
        return f"{self.amount:,g} events a second"


def _culprit(rules: list[RuleImpact]) -> RuleImpact | None:
    """The rule that logs most, if any is seen to log."""
    return rules[0] if rules and rules[0]["bytes_per_day"] else None


def _has_few_bursts(sample: Sample) -> bool:
    stretches = sample["stretches"]
    return rates.longest_gap(stretches) > LONGEST_GAP * rates.duration_of(stretches)


def _evidence(found: Prediction, proposal: Proposal, sample: Sample) -> Iterator[str]:
    yield from (*proposal.failures, *proposal.remarks, *proposal.blind_to)
    if top := _culprit(found.rules):
        amount = daily(top["bytes_per_day"]) + mostly(top["program"], top["path_prefix"])
        place = f"{top['file']}:{top['line']}"
        yield f"The rule that would log most, {amount}, is {place}: {top['rule']}"
    yield found.backlog["sentence"]
    if found.hidden_share:
        yield f"A `never,task` rule hides {found.hidden_share:.0%} of the calls from every rule."
    if _has_few_bursts(sample):
        yield f"The counting had long gaps, and may have missed whole phases. {_IN_FULL}"
    if proposal.status.get("enabled") == 0:
        yield "Audit is off, and the figures are for when it is on."


def _has_undecided(found: Prediction) -> bool:
    return any(row["undecided_per_s"] for row in found.rules)


def _costs(found: Prediction) -> str:
    added, lost = found.added, found.added["throughput_lost_percent"]
    size, least = added["bytes_per_day"], "at least " if _has_undecided(found) else ""
    if size is None:
        words = "add an unknown amount to the log"
    elif size < 0:
        words = f"save {daily(-size)}"
    else:
        words = f"add {least}{daily(size)}, in {added['events_per_s']:,.1f} events a second"
    if lost is None:
        return words
    return f"{words}, and {'cost' if lost >= 0 else 'gain'} {abs(lost):g}% of throughput"


def _is_slower(percent: float | None, cores: float | None) -> bool:
    return (percent or 0) >= NOTABLE_PERCENT and (cores or 0) >= NOTABLE_CORES


def _weakness(proposal: Proposal, sample: Sample) -> tuple[str, str] | None:
    """Why even the intervals are not to be trusted, and what to do about that."""
    if proposal.failures:
        return "they would not all load", "Mend what `auditlens rules lint` shows."
    if proposal.blind_to:
        return "the sample cannot show all that they change", "Try that part on a like host."
    if sample["busy_cores"] < QUIET_CORES:
        return "little was running", "Sample while the host does its usual work."
    if rates.duration_of(sample["stretches"]) < SHORTEST_S:
        return "the sample is too short", _LONGER
    if _has_few_bursts(sample):
        return "too much of the run was not counted", _IN_FULL
    return None


def _doubt(found: Prediction) -> tuple[str, str] | None:
    added = found.added
    if (most := added["bytes_per_day_ci95"][1]) >= LARGE_BYTES_PER_DAY:
        elsewhere = "Sample with BPF on a host like this one, or try the undecided rules there."
        step = elsewhere if _has_undecided(found) else _LONGER
        return f"they may add up to {size_text(most)} a day", step
    if not (lost := added["throughput_lost_percent_ci95"]) or not added["cpu_cores_ci95"]:
        return "the CPU's speed was not measured", "See what was not measured, below."
    if _is_slower(lost[1], added["cpu_cores_ci95"][1]):
        return f"they may cost up to {lost[1]:g}% of throughput", _LONGER
    if found.backlog["outlook"] == "unknown":
        return "the backlog may not take them", _LONGER
    return None


def _decide(
    found: Prediction, proposal: Proposal, sample: Sample
) -> tuple[ImpactVerdict, str, str]:
    added, costs = found.added, _costs(found)
    narrow = (
        "Narrow or drop the first rule below. `-o FILE` saves a sample, for trying other files."
    )
    if found.backlog["outlook"] in _AT_RISK:
        if not _culprit(found.rules):
            step = "The new rules are not the cause: see the settings, and what is loaded already."
            return "backlog", "With these rules, the backlog could not take what is logged.", step
        return "backlog", f"The backlog could not take these rules, which would {costs}.", narrow
    if min(added["bytes_per_day"] or 0, 2 * added["bytes_per_day_ci95"][0]) >= LARGE_BYTES_PER_DAY:
        return "flood", f"These rules would {costs}.", narrow
    lost = added["throughput_lost_percent_ci95"]
    if lost and _is_slower(added["throughput_lost_percent"], added["cpu_cores"]) and lost[0] >= 1:
        step = "`auditlens rules optimize --drop-in` writes a guard that shortens the walk."
        return "slower", f"These rules would {costs}.", step
    if doubt := _weakness(proposal, sample) or _doubt(found):
        return "unknown", f"It cannot be told whether these rules fit: {doubt[0]}.", doubt[1]
    return (
        "fits",
        f"For the work that was sampled, these rules would {costs}.",
        "Sample the host's other work too, such as backups, builds and upgrades.",
    )


def _cannot_see(sample: Sample, found: Prediction) -> Iterator[str]:
    stretches = sample["stretches"]
    unseen = f"Work outside these {rates.duration_of(stretches):.1f} s"
    if gap := rates.longest_gap(stretches):
        unseen += (
            f", or a burst within one of the gaps in the counting, which were up to {gap:.1f} s"
        )
    yield f"{unseen}."
    yield (
        "Events that come from no syscall rule, such as logins and denials; io_uring operations;"
        " calls that do not return, such as exit; and a process's supplementary groups."
    )
    yield "The cost of the log's disk, of plugins, and of cache misses in the walk."
    if sample["way"] != Way.BPF:
        yield (
            "Without BPF, any call's result or file, whether it is a 32-bit one, and the user of a"
            " process that soon ended."
        )
    if _has_undecided(found):
        yield (
            "Some things that these rules test, such as a file's owner or label, or a path that was"
            " not found. Only the intervals include those undecided calls."
        )
    if sample["calls_without_context"]:
        yield "Some tasks have no audit context now, and are counted as if they had restarted."


def _gaps(sample: Sample, found: Prediction) -> dict[str, str]:
    gaps = {}
    if any(row["events_per_s"] is None for row in found.rules):
        gaps["events_per_s"] = gaps["bytes_per_day"] = (
            "the sample lacks something that a rule tests"
        )
    if not sample["ns_per_instruction"]:
        why = "the program that times this CPU could not be run"
        gaps["cpu_cores"] = gaps["throughput_lost_percent"] = why
    elif found.added["throughput_lost_percent"] is None:
        gaps["throughput_lost_percent"] = "next to nothing was running"
    return gaps


def _breaches(
    found: Prediction, proposal: Proposal, sample: Sample, limits: Sequence[Limit]
) -> Iterator[str]:
    """Why the gate fails. It goes by the top of each interval, so that doubt does not pass."""
    if weakness := _weakness(proposal, sample):
        yield f"The figures cannot be relied on: {weakness[0]}."
    if found.backlog["outlook"] != "keeps-up":
        yield found.backlog["sentence"]
    tops = {
        "percent": found.added["throughput_lost_percent_ci95"],
        "bytes a day": found.added["bytes_per_day_ci95"],
        "events a second": found.added["events_per_s_ci95"],
    }
    for limit in limits:
        if (bounds := tops[limit.unit]) is None:
            yield f"Their cost is unknown, so it may be over {limit}."
        elif bounds[1] > limit.amount:
            yield f"They may cost {limit._replace(amount=bounds[1])}, over the limit of {limit}."


def judge(proposal: Proposal, sample: Sample, limits: Sequence[Limit] = ()) -> Impact:
    found = predict(proposal, sample)
    verdict, summary, step = _decide(found, proposal, sample)
    culprit = _culprit(found.rules)
    return {
        "verdict": verdict,
        "summary": summary,
        "evidence": list(_evidence(found, proposal, sample)),
        "next_step": step,
        "culprit": culprit["rule"] if culprit else None,
        "rules": found.rules,
        "added": found.added,
        "total": found.total,
        "backlog": found.backlog,
        "replaces": proposal.replaces,
        "removed_rules": proposal.removed,
        "failures": proposal.failures,
        "limits": list(map(str, limits)),
        "over_limits": list(_breaches(found, proposal, sample, limits)) if limits else [],
        "cannot_see": list(_cannot_see(sample, found)),
        "way": {"name": sample["way"], "reason": sample["why_that_way"]},
        "source": "modelled",
        "clock": sample["clock"],
        "duration_s": round(rates.duration_of(sample["stretches"]), 3),
        "coverage": round(rates.coverage_of(sample["stretches"]), 4),
        "calls_per_s": round(found.calls_per_s.likely, 1),
        "calls_per_s_ci95": found.calls_per_s.interval,
        "calls_kept": sum(len(sort["calls"]) for sort in sample["sorts"]),
        "overhead_percent": sample["overhead_percent"],
        "not_measured": _gaps(sample, found),
    }
