import tempfile
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.hashes import shard_number
from shardmill.storage import locate, sorted_runs
from shardmill.storage.sorted_runs import (
    KeyRange,
    merge_runs,
    plan_merges,
    read_range,
    stable_order,
    stream_run,
    write_run,
)

TOP = 2**64 - 1
KEYS = st.sampled_from([0, 1, 2, 2**53, 2**53 + 1, 2**63, TOP - 1, TOP]) | st.integers(0, TOP)


@pytest.fixture
def folder(tmp_path):
    return locate(str(tmp_path))


def rows(keys, **columns):
    return pa.table({"key": pa.array(keys, pa.uint64()), **columns})


def read(runs, keys=KeyRange()):  # noqa: B008
    table = read_range(runs, keys)
    return [] if table is None else table.to_pylist()


@settings(max_examples=150)
@given(st.lists(KEYS, max_size=40), st.lists(KEYS | st.just(TOP + 1), min_size=2, max_size=2))
def test_a_range_has_exactly_its_rows_in_a_stable_order(keys, bounds):
    # Rows of this size lie three in a batch, so equal keys straddle batches.
    table = rows(keys, place=range(len(keys)), filler=[bytes(12_000)] * len(keys))
    start, stop = sorted(bounds)
    with tempfile.TemporaryDirectory() as folder:
        runs = write_run(locate(folder) / "run", table)
        found = read(runs, KeyRange(start, stop))
        streamed = [len(batch) for run in runs for batch in stream_run(run, KeyRange(start, stop))]
    expected = sorted((key, place) for place, key in enumerate(keys) if start <= key < stop)
    assert [(row["key"], row["place"]) for row in found] == expected
    assert sum(streamed) == len(expected)
    described = [(len(keys), min(keys), max(keys))] if keys else []
    assert [(run.rows, run.first, run.last) for run in runs] == described


@pytest.mark.parametrize("values", [1, 7, 3000, 2**64])
@pytest.mark.parametrize("size", [0, 1, 2, 5000])
def test_the_order_is_numpys_stable_one(values, size):
    keys = np.random.default_rng(0).integers(0, values, size, np.uint64)
    assert stable_order(keys).tolist() == keys.argsort(kind="stable").tolist()


@pytest.mark.parametrize("count", [1, 3, 7, 1000])
def test_cuts_are_the_ranges_of_shards(count):
    ranges = KeyRange().cut(count)
    assert [own.start for own in ranges] + [2**64] == [0] + [own.stop for own in ranges]
    for number, own in enumerate(ranges):
        assert [shard_number(key, count) for key in (own.start, own.stop - 1)] == [number, number]


def test_a_narrow_range_reads_little(folder, monkeypatch):
    [run] = write_run(folder / "run", rows(range(100_000), filler=[bytes(100)] * 100_000))
    fetched, get_batch = [], pa.ipc.RecordBatchFileReader.get_batch
    counted = lambda reader, number: fetched.append(number) or get_batch(reader, number)  # noqa: E731
    monkeypatch.setattr(pa.ipc.RecordBatchFileReader, "get_batch", counted)
    assert [row["key"] for row in read([run], KeyRange(5000, 5100))] == list(range(5000, 5100))
    assert 1 <= len(fetched) <= 2


def test_a_column_that_a_run_lacks_is_null(folder):
    runs = write_run(folder / "a", rows([5], a=["x"])) + write_run(folder / "b", rows([1], b=[2]))
    assert read(runs) == [{"key": 5, "a": "x", "b": None}, {"key": 1, "a": None, "b": 2}]


def test_chunks_may_have_different_dictionaries(folder):
    names = ["a" * 40_000, "b" * 40_000]
    chunks = [rows([n] * 9, name=pa.array([names[n]] * 9).dictionary_encode()) for n in (0, 1)]
    found = read(write_run(folder / "run", pa.concat_tables(chunks)))
    assert [row["name"] for row in found] == [names[0]] * 9 + [names[1]] * 9


def test_rows_too_large_for_arrows_offsets_become_several_runs(folder, monkeypatch):
    assert sorted_runs._MOST_BYTES < 2**31
    monkeypatch.setattr(sorted_runs, "_MOST_BYTES", 1000)
    runs = write_run(folder / "run", rows([2, 1] * 50, text=[f"{n:050}" for n in range(100)]))
    assert max(run.bytes for run in runs) <= 1000
    assert runs == sorted(runs, key=lambda run: run.file.path)
    assert [int(row["text"]) for row in read(runs, KeyRange(2, 3))] == list(range(0, 100, 2))


@pytest.mark.parametrize("keys", [pa.array([1, -1]), pa.array([1, None], pa.uint64())])
def test_keys_that_would_sort_wrongly_are_refused(folder, keys):
    with pytest.raises(TypeError, match="uint64"):
        write_run(folder / "run", pa.table({"key": keys}))


def test_a_missing_run_is_named(folder):
    runs = write_run(folder / "run", rows([1]))
    runs[0].file.delete()
    with pytest.raises(EnvironmentFailure, match=r"run is missing.*sees the same OUTPUT"):
        read(runs)


def test_merges_keep_every_row_and_leave_fewer_runs_to_a_range(folder):
    draw = partial(np.random.default_rng(0).integers, 0, 2**64, 50, np.uint64)
    tables = [rows([*draw().tolist(), 7], run=[number] * 51) for number in range(30)]
    runs = [run for n, table in enumerate(tables) for run in write_run(folder / str(n), table)]
    assert plan_merges(runs, folder / "merged", most=30) == plan_merges([], folder, most=0) == []
    merges = plan_merges(runs, folder / "merged", most=8)
    fewer = [run for merge in merges for run in merge_runs(merge)]
    by_key = partial(sorted, key=lambda row: row["key"])
    assert by_key(read(fewer)) == by_key(read(runs))
    assert max(sum(run.meets(keys) for run in fewer) for keys in KeyRange().cut(60)) == 5
