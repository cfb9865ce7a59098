"""Running a sampled call through a list of rules, as the kernel would."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from auditlens.analysis import syscalls
from auditlens.analysis.impact import shapes
from auditlens.analysis.impact.outcome import Outcome
from auditlens.analysis.impact.sample import Sample, SampledCall, Sort, unknown_call
from auditlens.analysis.logs.kinds import is_within, prefixes_of
from auditlens.analysis.rules import calls
from auditlens.analysis.rules.calls import Call
from auditlens.analysis.rules.event import NO_FILE, Event
from auditlens.analysis.rules.match import holds, matches
from auditlens.analysis.rules.message_types import MESSAGE_TYPES
from auditlens.analysis.rules.model import LABEL_FIELDS, PERMISSIONS, Field, Rule

_MOST_LINKS = 8
_FIRST_TO_COUNT_STAT = 7  # calls.CLASSES has the evidence
_ACCESS_MODES = {0: PERMISSIONS["r"], 1: PERMISSIONS["w"]}
_BOTH_WAYS = PERMISSIONS["r"] | PERMISSIONS["w"]


def call_of(sort: Sort) -> Call:
    return Call(sort["number"], sort["compat"])


def any_call_of(sort: Sort) -> SampledCall:
    """One of which only the sort is known."""
    call = unknown_call()
    if sort["variant"] != "any":
        call["fields"]["success"] = int(sort["variant"] in ("reads", "writes"))
    if sort["variant"] == "fails":
        call["files"] = []
    return call


def _through(links: Mapping[str, str], path: str) -> str:
    """As the kernel takes a rule's path: it follows the last link only before a slash."""
    for _ in range(_MOST_LINKS):
        folders = prefixes_of(path.rpartition("/")[0])
        if not (link := next((folder for folder in folders if folder in links), None)):
            break
        path = links[link].rstrip("/") + path[len(link) :]
    return path.rstrip("/")


class Policy:
    """`guessed` are the watches of which nobody knows whether they are on a file or a folder."""

    def __init__(self, rules: Sequence[Rule], sample: Sample, guessed: Sequence[Rule] = ()) -> None:
        self.rules, self._sample, self._guessed = rules, sample, set(guessed)
        self._machine = sample["machine"]
        self._tasks = [rule for rule in rules if rule.list == "task"]
        self._excludes = [rule for rule in rules if rule.list == "exclude"]
        self._path_of = cache(lambda path: _through(sample["links"], path))
        self._covering = cache(self._rules_for)

    def _rules_for(self, call: Call) -> list[tuple[Rule, bool]]:
        """Each with whether it may be on a folder, though it is taken to be on a file."""
        exits = (rule for rule in self.rules if rule.list == "exit")
        covering = [rule for rule in exits if calls.reach(rule, self._machine) & call.bit]
        return [(rule, rule in self._guessed) for rule in (*self._tasks, *covering)]

    def _permission(self, call: Call, sort: Sort, sampled: SampledCall) -> int | None:
        """None if it is not known. `reach` has ruled out the calls of other classes already."""
        name = call.name(self._machine)
        if name in shapes.OPEN_FLAGS:
            flags = sampled["fields"].get("a1") if name == "open" else sampled["fields"].get("a2")
            if flags is None:
                return PERMISSIONS["r"] if sort["variant"] == "reads" else None
            return _ACCESS_MODES.get(flags & 3, _BOTH_WAYS)
        if not call.bit & calls.in_some_classes(self._machine):
            return sum(PERMISSIONS.values())
        major = self._sample["kernel"].partition(".")[0]
        is_too_old = "stat" in name and major.isdecimal() and int(major) < _FIRST_TO_COUNT_STAT
        return 0 if is_too_old else None

    def _event(self, sort: Sort, sampled: SampledCall) -> Event:
        call = call_of(sort)
        event = sampled["fields"] | Event(arch=syscalls.ABI_CODES[call.abi(self._machine)])
        if sampled["files"] == [] or not shapes.file_arguments(call.name(self._machine)):
            event |= NO_FILE
            del event["perm"]
        if (needed := self._permission(call, sort, sampled)) is not None:
            event["perm"] = needed
        return event

    def _holds(
        self, field: Field, sampled: SampledCall, event: Event, is_guessed: bool
    ) -> bool | None:
        if field.name in LABEL_FIELDS and not self._sample["log"]["has_labels"]:
            return False
        if field.name not in ("exe", "path", "dir"):
            return holds(field, event)
        if field.name == "exe":
            paths = sampled["programs"]
        else:
            paths = [] if "file" in event else sampled["files"]
        if paths is None:
            return None
        wanted = self._path_of(str(field.value))
        if field.name == "dir" or (is_guessed and field.name == "path"):
            found = any(is_within(path, wanted) for path in paths)
        else:
            found = wanted in paths
        return found == (field.op == "=")

    def _matches(
        self, rule: Rule, sampled: SampledCall, event: Event, is_guessed: bool
    ) -> bool | None:
        result: bool | None = True
        for field in rule.fields:
            if (found := self._holds(field, sampled, event, is_guessed)) is False:
                return False
            result = result and found
        return result

    def outcome(self, sort: Sort, sampled: SampledCall) -> Outcome:
        """Task rules are tested on the caller as it is now, though they saw it as it forked."""
        if not (rules := self._covering(call_of(sort))):
            return Outcome()
        event, doubtful = self._event(sort, sampled), list[Rule]()
        for rule, is_guessed in rules:
            if found := self._matches(rule, sampled, event, is_guessed):
                return Outcome(tuple(doubtful), rule)
            if found is None:
                doubtful.append(rule)
        return Outcome(tuple(doubtful))

    def excludes(self, record_type: str, sampled: SampledCall) -> bool:
        if not self._excludes:
            return False
        event = sampled["fields"] | Event(msgtype=MESSAGE_TYPES[record_type])
        if sampled["programs"]:
            event["exe"] = sampled["programs"][0]
        return any(matches(rule, event) for rule in self._excludes)
