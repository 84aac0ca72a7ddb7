"""--stratify with --group-by."""

from itertools import product

import numpy as np
import pytest

from shardmill.planning.group_shares import balanced
from tests.planning.planned_sources import Chosen, table

SHARES = [0.6, 0.2, 0.2]


def rows_of(groups):
    """Takes each group's count of each class."""
    group, label = np.nonzero(groups)
    times = np.asarray(groups)[group, label]
    return group.repeat(times), label.repeat(times).astype(np.int32)


def worst_error(groups, splits):
    counts = np.stack([(splits == split) @ groups for split in range(3)], axis=-1)
    return np.abs(counts / groups.sum(axis=0)[:, None] - SHARES).max(axis=(-1, -2))


def test_shares_that_the_groups_allow_are_met(tmp_path):
    sizes = {"a": [30, 30, 20, 20, 20, 16, 14, 50], "b": [0, 0, 20, 20, 20, 20, 20, 0]}
    rows = [
        (f"{label}{group}-{n}.jpg", label, group)
        for label, own in sizes.items()
        for group, size in enumerate(own)
        for n in range(size)
    ]
    source = table(tmp_path / "a.csv", "path,label,patient", rows)
    chosen = Chosen(source, split="train=0.4,test=0.6", stratify=True, group_by="patient")
    assert (chosen.shares("a"), chosen.shares("b")) == ([80, 0, 120], [40, 0, 60])
    assert len({(row.columns["patient"][0], row.split) for row in chosen.rows.values()}) == 8


@pytest.mark.parametrize("seed", range(5))
def test_it_comes_near_the_best_of_all_assignments(seed):
    groups = np.random.default_rng(seed).integers(0, 60, (9, 3))
    splits = balanced(*rows_of(groups), np.zeros(9, np.int16), np.ones(9, bool), SHARES)
    best = worst_error(groups, np.array(list(product(range(3), repeat=9)))).min()
    assert worst_error(groups, splits) <= best + 0.02


def test_a_group_that_has_a_split_keeps_it():
    groups, is_new = np.full((10, 2), 5), np.arange(10) > 2
    splits = balanced(*rows_of(groups), np.full(10, 2, np.int16), is_new, SHARES)
    assert splits[:3].tolist() == [2, 2, 2]
    assert np.bincount(splits).tolist() in ([6, 1, 3], [5, 2, 3])


def test_every_class_reaches_the_largest_split():
    groups = np.array([[10, 0], [10, 0], [10, 0], [10, 0], [10, 1]])
    start = np.array([0, 0, 0, 1, 2], np.int16)
    splits = balanced(*rows_of(groups), start, np.ones(5, bool), SHARES)
    assert (splits[4], np.bincount(splits).tolist()) == (0, [3, 1, 1])


def test_many_small_classes_leave_no_split_short():
    groups = np.eye(50, dtype=int).repeat(2, axis=0) * 6
    splits = balanced(*rows_of(groups), np.zeros(100, np.int16), np.ones(100, bool), SHARES)
    assert np.bincount(splits) == pytest.approx([60, 20, 20], abs=8)
