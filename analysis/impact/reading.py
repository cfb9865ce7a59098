"""Opening a saved sample."""

from __future__ import annotations

import msgspec

from auditlens.analysis import syscalls
from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.impact.sample import SAMPLE_FORMAT, Sample, restored
from auditlens.analysis.inputs import input_name, read_input
from auditlens.analysis.rules.model import MASK_BITS, OPERATORS, STRING_FIELDS

_LARGEST = 1e15


class _Heading(msgspec.Struct):
    sample_format: int = 0


def _check(sample: Sample) -> None:
    if sample["machine"] not in syscalls.COMPAT_ABI:
        raise ValueError("its architecture is unknown")
    if not all(0 <= sort["number"] < MASK_BITS for sort in sample["sorts"]):
        raise ValueError("a syscall's number is out of range")
    places = set(map(str, range(len(sample["sorts"]))))
    amounts = [sample["cpus"] - 1, sample["busy_cores"], sample["ns_per_instruction"] or 0]
    amounts += sample["log"]["node_bytes"], sample["log"]["label_bytes"]
    amounts += sample["probe_share"], 1 - sample["probe_share"]
    for stretch in sample["stretches"]:
        amounts += stretch["seconds"] - 1e-6, *(stretch["counts"] or {}).values()
        if not places.issuperset(stretch["counts"] or ()):
            raise ValueError("it counts a sort of call that it does not list")
    for sort in sample["sorts"]:
        amounts.append(sort["one_in"] - 1)
        amounts += (
            call[size] for call in sort["calls"] for size in ("command_bytes", "argument_bytes")
        )
    if not all(0 <= amount < _LARGEST for amount in amounts):
        raise ValueError("a number is out of range")
    if all(stretch["counts"] is None for stretch in sample["stretches"]):
        raise ValueError("nothing was counted in it")
    for rule in map(restored, sample["loaded"]):
        for name, op, value in rule.fields:
            if op not in OPERATORS.values() or isinstance(value, str) != (name in STRING_FIELDS):
                raise ValueError("a loaded rule is impossible")


def read_sample(path: str) -> Sample:
    name, text = input_name(path), read_input(path)
    try:
        found = msgspec.json.decode(text, type=_Heading).sample_format
        if found > SAMPLE_FORMAT:
            raise AuditlensError(f"{name} is from a later release", "upgrade auditlens")
        sample = msgspec.json.decode(text, type=Sample)
        _check(sample)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise AuditlensError(
            f"{name} is not a sample of syscalls: {error}", "take one with `rules impact -o FILE`"
        ) from error
    return sample
