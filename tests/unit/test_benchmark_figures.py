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
