"""The outcome of `rules load`, in the terminal."""

from __future__ import annotations

from auditlens.analysis.loading import Load
from auditlens.analysis.skew import Skew, how_to_cure
from auditlens.report.text import paragraph, plural


def _judged(skew: Skew) -> str:
    return f"{skew.expected_misses:.1f} times ({skew.verdict})"


def _rehearsal(load: Load) -> list[str]:
    lock = ", and then lock them" if load.locked else ""
    sentences = [
        f"This would load {plural(load.rules, 'rule')} from {load.source},"
        f" {load.entries:,} of them on the exit list{lock}."
    ]
    if load.reason:
        sentences.append(f"It would load them plainly, without placing them: {load.reason}.")
    else:
        sentences.append(
            f"Placing them would add at most {load.config_change_records:,} CONFIG_CHANGE records"
            " to those of a plain load, and usually under a hundred if the list fits the cache."
        )
    return [*sentences, "Nothing was changed."]


def _outcome(load: Load) -> list[str]:
    lock = ", and they are locked" if load.locked else ""
    sentences = [
        f"The kernel has {plural(load.rules, 'rule')}, {load.entries:,} of them on the exit"
        f" list{lock}."
    ]
    if load.errors:
        sentences.append("Not every line loaded; `auditlens rules lint` says why.")
    if load.reason:
        sentences.append(f"They were loaded plainly, and not placed: {load.reason}.")
    elif load.before and load.after:
        sentences.append(
            f"A syscall is expected to miss the L1d {_judged(load.after)}, against"
            f" {_judged(load.before)} before they were placed."
        )
        if load.entries > load.after.total_room:
            sentences.append(how_to_cure(load.after, load.locked))
    records = plural(load.config_change_records, "CONFIG_CHANGE record")
    return [*sentences, f"This added {records} to those of a plain load."]


def load_lines(load: Load) -> list[str]:
    return paragraph(" ".join(_rehearsal(load) if load.dry_run else _outcome(load)))
