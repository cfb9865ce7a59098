"""The recorder's folder, its child processes, and its way back into a log that rotates."""

import json
import os
import signal
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.incidents.cause import no_evidence
from auditlens.top.daemon_log import DaemonLog
from auditlens.watch import shelf
from auditlens.watch.casework import Casework, Services
from auditlens.watch.errand import Errand
from auditlens.watch.options import WatchOptions
from support.incidents import Host


def put(folder, minute, trigger, size=0, host="web", **options):
    incident = {"id": f"20270101T00{minute:02}00Z", "trigger": trigger, "filler": "x" * size}
    return shelf.put({"host": host, "incident": incident}, WatchOptions(str(folder), **options))


def test_a_rare_stall_outlives_many_later_floods_and_no_other_file_is_touched(tmp_path):
    others = [put(tmp_path, 0, "cpu", host="web-2"), tmp_path / "incident-web-notes.json"]
    others[1].touch()
    stall = put(tmp_path, 1, "lost", keep=4)
    floods = [put(tmp_path, minute, "volume", keep=4) for minute in range(2, 30)]
    assert set(tmp_path.iterdir()) == {*others, stall, *floods[-3:]}


def test_the_folder_keeps_to_its_size(tmp_path):
    for minute in range(20):
        latest = put(tmp_path, minute, "volume", size=3000, most_bytes=10_000)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 10_000
    assert latest.exists() and len(list(tmp_path.iterdir())) == 3


def test_an_incident_that_grows_graver_is_still_one_file(tmp_path):
    put(tmp_path, 1, "volume")
    assert [put(tmp_path, 1, "lost")] == list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AuditlensError, match="cannot make the folder"):
        shelf.check_folder(str(tmp_path / "file"))


def finished(errand):
    while not (outcome := errand.outcome()):
        time.sleep(0.005)
    return outcome


def test_an_errand_gives_its_result_or_says_why_not():
    assert finished(Errand(lambda: {"big": "x" * 500_000})).value == {"big": "x" * 500_000}
    assert "division by zero" in finished(Errand(lambda: 1 / 0)).error
    assert "killed" in finished(Errand(lambda: os.kill(os.getpid(), signal.SIGKILL))).error


class Office:
    """Real child processes, whose writes go to a file of lines."""

    def __init__(self, folder):
        self.host, self.path, self.said, self.obstacle = (
            Host().goes(30),
            folder / "writes",
            [],
            None,
        )
        services = (lambda: {"taken": True}, self.write, lambda: None, lambda: self.obstacle)
        self.casework = Casework(Services(*services, self.said.append))

    def write(self, case):
        course = case.course
        with self.path.open("a") as stream:
            print(json.dumps([course.state, case.profile, course.late_sleep_s]), file=stream)
        return {"path": "p", "summary": "s", "evidence": no_evidence()}

    def goes(self, seconds, **trouble):
        for _ in range(round(2 * seconds)):
            self.host.closed = []
            for course in [*self.host.goes(0.5, **trouble).closed, *self.host.tracker.open]:
                self.casework.follow(course)
            self.casework.step(self.host.now)
            for pid in self.casework.pids:
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        return self

    @property
    def writes(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]


def test_a_record_is_written_at_once_and_again_with_a_late_sleep_and_its_profile(tmp_path):
    office = Office(tmp_path).goes(0.5, backlog=9000)
    assert office.writes == [["open", None, 0]]
    office.goes(59).goes(0.5, asleep_s=60.0).goes(2)
    assert office.writes[-2:] == [["over", {"taken": True}, 0], ["over", {"taken": True}, 60]]
    assert not office.casework.busy


def test_incidents_wait_while_nothing_may_be_written_and_only_so_many_do(tmp_path):
    office = Office(tmp_path)
    office.obstacle = "no room"
    for _ in range(25):
        office.goes(0.5, lost=1).goes(11)
    office.obstacle = None
    assert [state for state, *_ in office.goes(15).writes] == ["over"] * 20
    assert sum("too many wait" in line for line in office.said) == 5


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 40), st.booleans()), min_size=1, max_size=7), st.data())
def test_any_stretch_of_a_rotating_log_is_found_again(tmp_path_factory, steps, data):
    (path := tmp_path_factory.mktemp("log") / "audit.log").write_bytes(b"old")
    log, everything, rotated = DaemonLog(str(path)), b"", 0
    for size, rotates in steps:
        if rotates:
            for number in range(rotated, -1, -1):
                os.rename(f"{path}.{number}" if number else path, f"{path}.{number + 1}")
            rotated += 1
        text = bytes((len(everything) + n) % 256 for n in range(size))
        with path.open("ab") as stream:
            everything += text
            stream.write(text)
        log.growth()
    start = data.draw(st.integers(0, len(everything)))
    end = data.draw(st.integers(start, len(everything)))
    found = [log.read(part, part.start, part.end - part.start) for part in log.written(start, end)]
    log.close()
    assert b"".join(found) == everything[start:end]
