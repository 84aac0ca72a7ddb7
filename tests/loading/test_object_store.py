"""TensorFlow cannot read an emulated or S3 store, so records and graphs come through our client."""

import subprocess
import sys

import numpy as np
import pytest

import shardmill
from shardmill.options import TransformOptions
from shardmill.pipelines.tf_transform import fit_preprocessing
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records import features as f
from tests.cluster.servers import GcsEmulator
from tests.loading.handmade import noise, with_transform, write_version
from tests.loading.test_epochs import auto_sharded

pytestmark = pytest.mark.cluster

# The last byte of each record is 0, which NumPy's own strings would drop.
SCHEMA = f.make_schema(columns={"city": ("bytes", "scalar"), "zero": ("int64", "scalar")})
ROWS = [
    {f.ID: str(n), f.ENCODED: noise(n, 200, 200), f.LABEL: 0, "city": "ab"[n > 9], "zero": 0}
    for n in range(30)
]


@pytest.fixture(scope="module", autouse=True)
def store(tmp_path_factory):
    with GcsEmulator(tmp_path_factory.mktemp("gcs")) as server, pytest.MonkeyPatch.context() as env:
        for name, value in server.environment().items():
            env.setenv(name, value)
        yield


def write(name, **fields):
    splits = {"train": [ROWS[:21], ROWS[21:]]}
    moments = {"pixel_mean": [0.0] * 3, "pixel_std": [2.0] * 3}
    return write_version(f"gs://data/{name}", SCHEMA, splits, encoding="raw", **moments, **fields)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_parts_of_a_dataset_and_of_loose_files(compression):
    write(compression, compression=compression)
    for path in (f"gs://data/{compression}", f"gs://data/{compression}/v0001/train-*"):
        records = [r for part in (0, 1) for r in shardmill.load_numpy(path, part=part, parts=2)]
        assert sorted(int(record["id"]) for record in records) == list(range(30))
        assert all(np.array_equal(r["image"], ROWS[int(r["id"])][f.ENCODED]) for r in records)


def test_preprocessing_is_fitted_and_applied_there():
    version = write("fitted")
    with_transform(version, fit_preprocessing(TransformOptions(transform=True), version))
    options = {"batch_size": 30, "shuffle": False, "transformed": True}
    (batch,) = shardmill.load_numpy("gs://data/fitted", **options)
    assert batch["city"].tolist() == [1] * 10 + [0] * 20
    assert np.array_equal(batch["image"][0], ROWS[0][f.ENCODED] / 2)


def test_damage_names_the_shard():
    version = write("damaged")
    shard = version.shard_file(version.metadata.shards[1].name)
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(import_tensorflow().errors.OpError, match=f"{shard.name} is damaged"):
        list(shardmill.load("gs://data/damaged", batch_size=4))


def test_a_program_that_stops_mid_epoch_exits_cleanly():
    write("left")
    program = """
import shardmill
batches = iter(shardmill.load("gs://data/left", batch_size=2, shuffle_buffer=2, epochs=None))
print(len(next(batches)["id"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"2\n", b"")


def test_slices_folds_and_balance_there():
    path = str(write("chosen", classes=("a",)).folder)
    options = {"split": "train[15:25]", "all_but_fold": (0, 3), "keys": "id"}
    expected = sorted(element["id"] for element in shardmill.data_source(path, **options))
    for balance in (False, True):
        found = shardmill.load_numpy(path, balance=balance, **options)
        assert sorted(element["id"] for element in found) == expected


def test_tf_distribute_divides_it_without_a_seed():
    write("divided")
    shares = (auto_sharded(shardmill.load("gs://data/divided"), 2, index) for index in (0, 1))
    assert sorted(int(record["id"]) for share in shares for record in share) == list(range(30))
