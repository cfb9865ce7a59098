import numpy as np
import pandas as pd
import pytest

from auditlens.analysis.correlate import correlate_pair
from support.records import make_record, write_records


def synthetic(generator, r, n):
    spread, noise = generator.normal(size=(2, n))
    cycles = 700 + 20 * (r * spread + (1 - r * r) ** 0.5 * noise)
    boots = pd.DataFrame({"spread": 2 + spread / 2, "cycles": cycles})
    return correlate_pair(boots, "spread", "cycles", "as given", {})


@pytest.mark.parametrize("r", [0, 0.22, 0.61, 0.74])
def test_intervals_cover_the_truth_95_times_in_100(r, record_property):
    generator = np.random.default_rng(7)
    intervals = [synthetic(generator, r, 100).ci95 for _ in range(600)]
    coverage = np.mean([low <= r <= high for low, high in intervals])
    record_property("coverage", float(coverage))
    assert 0.925 <= coverage <= 0.975


@pytest.mark.parametrize(
    "r, n, verdict",
    [(0.74, 30, "correlated"), (0, 500, "no-effect"), (0.22, 12, "too-few"), (0.99, 4, "too-few")],
)
def test_verdicts(r, n, verdict):
    pair = synthetic(np.random.default_rng(1), r, n)
    assert pair.verdict == verdict
    assert (pair.boots_needed or 0) > n if verdict == "too-few" else pair.boots_needed is None


def pairs_of(cli, folder, records):
    pairs = cli("correlate", write_records(folder, records), "--json").json["pairs"]
    return [pair for pair in pairs if pair["x"] == "spread"]


def rising(**options):
    return [make_record((n, 2), n, ns=100.0 + n, **options) for n in range(2, 14)]


def test_groups_are_not_pooled_and_a_boot_counts_once(cli, tmp_path):
    other = [{**record, "label": "patched"} for record in rising()[:9]]
    pairs = pairs_of(cli, tmp_path, [*rising(), *rising(), *other])
    assert [(p["n"], p["y"], p["verdict"]) for p in pairs] == [
        (12, "ns", "correlated"),
        (9, "ns", "correlated"),
    ]


def test_emulated_times_and_constant_columns_are_undefined(cli, tmp_path):
    (emulated,) = pairs_of(cli, tmp_path / "a", rising(clock="instructions"))
    assert emulated["verdict"] == "undefined" and "no caches" in emulated["reason"]
    (flat,) = pairs_of(cli, tmp_path / "b", [make_record(boot=n, ns=90.0 + n) for n in range(9)])
    assert (flat["verdict"], flat["pearson"]) == ("undefined", None)
