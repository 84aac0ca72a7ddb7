"""`data_source` and `export` in object stores, and an export on Dask."""

import multiprocessing
import os

import pytest
from numpy.testing import assert_array_equal

import shardmill
from shardmill import EnvironmentFailure
from shardmill.records import features as f
from tests.cluster.proxy import Answer
from tests.cluster.test_dask import Cluster
from tests.loading.handmade import noise, write_version

pytestmark = pytest.mark.cluster

ROWS = [{f.ID: str(n), f.ENCODED: noise(n, 100, 100), f.LABEL: n % 2} for n in range(20)]


def write(output, shards=(ROWS[:12], ROWS[12:]), **fields):
    write_version(output, f.make_schema(), {"train": shards}, classes=("a", "b"), **fields)
    return str(output)


def contents(folder):
    return {name: (folder / name).read_bytes() for name, _ in folder.walk()}


def test_a_record_is_one_request_for_its_own_bytes(store):
    source = shardmill.data_source(write(store.root, encoding="raw"))
    assert not [
        request for request in store.requests if request.names("index/") and not request.writes
    ]
    source[0]
    store.requests.clear()
    assert_array_equal(source[7]["image"], ROWS[7][f.ENCODED])
    (request,) = store.requests
    (span,) = (value for name, value in request.headers.items() if name.lower() == "range")
    first, last = map(int, span.removeprefix("bytes=").split("-"))
    assert first > 7 * 30_000 and 30_000 < last - first < 31_000


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_forked_worker_reads_batches(store, compression):
    source = shardmill.data_source(write(store.root, compression=compression), keys="id")

    def read():
        assert [int(e["id"]) for e in source.__getitems__([19, 3, 12, 4])] == [19, 3, 12, 4]

    assert source[1] == {"id": b"1"}
    child = multiprocessing.get_context("fork").Process(target=read)
    child.start()
    child.join()
    assert child.exitcode == 0
    read()


def test_an_export_there_equals_a_local_one_or_leaves_nothing(store, tmp_path):
    path, target = write(store.root / "out", [ROWS]), store.root / "export"

    def refuse_the_description(request, forward):
        refused = request.method in ("PUT", "POST") and request.names("/export/export.json")
        return Answer(403) if refused else forward(request)

    usual, store.rule = store.rule, refuse_the_description
    with pytest.raises(EnvironmentFailure):
        shardmill.export(path, str(target), "parquet", quiet=True)
    assert contents(target) == {}
    store.rule = usual
    shardmill.export(path, str(target), "parquet", quiet=True)
    shardmill.export(path, tmp_path, "parquet", quiet=True)
    assert contents(target) == {
        name: (tmp_path / name).read_bytes() for name in os.listdir(tmp_path)
    }


def test_dask_exports_the_same_bytes(tmp_path):
    path = write(tmp_path / "out")
    shardmill.export(path, tmp_path / "here", "webdataset", quiet=True)
    with Cluster(tmp_path / "dask", {}) as cluster:
        flags = cluster.fill(1).flags
        shardmill.export(path, tmp_path / "there", "webdataset", quiet=True, beam_options=flags)
    here, there = (
        {f.name: f.read_bytes() for f in (tmp_path / n).iterdir()} for n in ("here", "there")
    )
    assert here == there and len(here) == 3
