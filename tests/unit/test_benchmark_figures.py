"""What makes `make bench` fail."""

import pytest

from benchmarks.harness import Figure


@pytest.mark.parametrize(
    ("value", "known_low", "status"),
    [
        (2.1, 1.18, "met"),
        (1.2, 1.18, "known miss"),
        (1.1, 1.18, "REGRESSED"),
        (1.9, None, "REGRESSED"),
        (float("nan"), 1.18, "REGRESSED"),
    ],
)
def test_only_a_known_miss_that_got_no_worse_is_let_through(value, known_low, status):
    assert Figure("case", "saving", value, low=2, known_low=known_low).row()[-1] == status


@pytest.mark.parametrize(
    ("value", "status"), [(0.5, "REGRESSED"), (1, "met"), (1.5, "known miss"), (2.5, "REGRESSED")]
)
def test_a_known_miss_may_be_above_its_target(value, status):
    assert Figure("case", "ratio", value, 0.75, 1.25, known_high=2).status == status
