"""The order of an epoch, and how ranks share and resume it."""

import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill import EpochSampler, UsageError


def positions(length, epoch=0, start=0, **options):
    sampler = EpochSampler(length, **options)
    sampler.set_epoch(epoch, start)
    found = list(sampler)
    assert len(found) == len(sampler)
    return found


@settings(max_examples=40)
@given(st.integers(0, 300), st.integers(1, 5), st.integers(1, 5), st.integers(0, 80))
def test_a_job_resumes_with_other_ranks_and_sees_each_example_once(length, before, after, steps):
    order = positions(length, 3, seed=7)
    assert sorted(order) == list(range(length))
    had = [positions(length, 3, seed=7, rank=r, world_size=before)[:steps] for r in range(before)]
    start = sum(map(len, had))
    assert had == [order[:start][r::before] for r in range(before)]
    rest = [positions(length, 3, start, seed=7, rank=r, world_size=after) for r in range(after)]
    assert rest == [order[start:][r::after] for r in range(after)]


def test_the_order_is_frozen():
    assert positions(10, 2, seed=1) == [4, 9, 0, 5, 6, 2, 3, 7, 1, 8]
    assert len({tuple(positions(50, epoch, seed=seed)) for seed in (0, 1) for epoch in (0, 1)}) == 4


def test_the_order_is_well_mixed():
    order = np.array(positions(10_000))
    assert sorted(order) == list(range(10_000))
    assert abs(np.corrcoef(order, np.arange(10_000))[0, 1]) < 0.04
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.04
    orders = Counter(tuple(positions(3, epoch)) for epoch in range(180))
    assert len(orders) == 6 and min(orders.values()) > 15


def test_nothing_is_stored():
    sampler = EpochSampler(10**15, rank=2, world_size=3)
    sampler.set_epoch(1, start=10**15 - 10**4)
    first = list(islice(sampler, 100))
    assert len(set(first)) == 100 and all(type(p) is int and 0 <= p < 10**15 for p in first)
    assert list(islice(pickle.loads(pickle.dumps(sampler)), 100)) == first


def test_a_remainder_goes_to_the_first_ranks_or_is_dropped():
    def lengths(**options):
        return [len(positions(12, 0, 1, rank=r, world_size=3, **options)) for r in range(3)]

    assert lengths() == [4, 4, 3]
    assert lengths(drop_remainder=True) == [3, 3, 3]


def test_the_stored_order_of_a_sequence():
    assert positions([None] * 7, shuffle=False, rank=1, world_size=2) == [1, 3, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rank": 2, "world_size": 2}, "numbered from 0"),
        ({"rank": "0"}, "rank cannot be '0'"),
        ({"seed": None}, "seed cannot be None"),
        ({"start": 11}, "this epoch alone"),
        ({"epoch": -1}, "epoch cannot be -1"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(UsageError, match=message):
        positions(10, **arguments)
