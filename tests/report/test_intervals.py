"""The intervals hold the truth about as often as they say, in a small form of the benchmark."""

from functools import partial

import pytest

from benchmarks.intervals import coverage, measure_trial, review_trial
from pipeline.records.intervals import t_quantile


def test_students_quantiles_are_those_of_the_tables():
    found = [t_quantile(freedom) for freedom in (1, 5, 10, 100)]
    assert found == pytest.approx([12.706, 2.571, 2.228, 1.984], abs=1e-3)


def test_measures_cover():
    for name, share in coverage(partial(measure_trial, sizes=(50,)), 200).items():
        assert 0.88 <= share <= 0.99, name


def test_a_review_covers_also_with_labels_of_an_earlier_run():
    found = coverage(partial(review_trial, rows=600), 300)
    kept = "200 labels, an edit, no more: kept"
    assert found[f"{kept}, if every earlier label counted"] < found[kept] - 0.05
    for name, share in found.items():
        assert share >= 0.88 or "every earlier" in name, name
