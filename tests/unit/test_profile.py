"""The bookkeeping of `top`. The guest tests check what the kernel feeds it."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from auditlens.analysis.profile.calls import CallRates
from auditlens.analysis.profile.ledger import Call, RuleLedger
from auditlens.analysis.profile.parts import Samples, interval
from auditlens.analysis.profile.processes import ROWS_KEPT, Process, ProcessLedger, Scales, Usage
from auditlens.analysis.profile.rates import Coverage, ProbedEvents, Range, Sightings
from auditlens.analysis.rules.model import Field, Rule

THROUGHOUT = Coverage(1, 1)
COUNTED = ProbedEvents(THROUGHOUT, Sightings(), 297)


def rule(number, mask, action="always"):
    return Rule("exit", action, mask, (Field("key", "=", str(number)),))


@given(
    st.lists(st.integers(0, 15), min_size=1, max_size=8),
    st.lists(st.tuples(st.integers(0, 3), st.sets(st.integers(0, 7)))),
)
def test_evaluations_equal_a_plain_walk(masks, calls):
    rules = {100 - n: rule(n, mask) for n, mask in enumerate(masks)}
    ledger, expected = RuleLedger("x86_64"), Counter()
    ledger.load(rules, {}, [])
    for syscall, matching in calls:
        winner = 0
        for n, mask in enumerate(masks):
            expected[str(n)] += mask >> syscall & 1
            if mask >> syscall & 1 and n in matching:
                winner = 100 - n
                break
        ledger.walks[Call(syscall, False), winner] += 1
    walks = Counter(Call(syscall, False) for syscall, _ in calls)
    rates = CallRates({call: Range.exactly(10 * count) for call, count in walks.items()}, 1)
    rows = ledger.rows(Samples(), rates, COUNTED)
    assert Counter({r["key"]: r["evaluations"] for r in rows}) == expected
    assert all(r["evaluations_per_s"] == 10 * r["evaluations"] for r in rows)


def test_a_reloaded_rule_keeps_its_matches():
    ledger = RuleLedger("x86_64")
    ledger.load({9: rule(1, 1), 8: rule(2, 1)}, {}, [])
    ledger.events.update({prio: Sightings(n) for prio, n in {9: 10, 8: 3, 7: 1, 6: 20}.items()})
    ledger.load({6: rule(1, 1)}, {}, [])
    rows = ledger.rows(Samples(), CallRates(), COUNTED)
    assert {r["key"]: r["matches"] for r in rows} == {"1": 30, "2": 3}
    assert ledger.unattributed.events == 1


def test_many_processes_fold_and_lose_nothing():
    ledger = ProcessLedger()
    ledger.add(Process(1, "server", 1), Usage(records=900))
    for pid in range(2, 10_002):
        ledger.add(Process(pid, "cc" if pid % 2 else f"job{pid}", 1), Usage(records=1))
    rows, _ = ledger.rows(Scales(Samples(), 297, COUNTED, THROUGHOUT), lambda pid: pid == 1, str)
    assert len(rows) <= 4 * ROWS_KEPT and sum(row["records"] for row in rows) == 10_900
    assert {(None, "cc", 5000), (1, "server", 900)} < {
        (r["pid"], r["comm"], r["records"]) for r in rows
    }


@given(st.integers(0, 500), st.integers(1, 500))
def test_error_bars_equal_scipys(hits, misses):
    theirs = stats.binomtest(hits, hits + misses).proportion_ci(method="wilson")
    assert all(abs(a - 100 * b) < 0.011 for a, b in zip(interval(hits, hits + misses), theirs))
