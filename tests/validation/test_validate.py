"""Every kind of damage is found and named."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import shardmill
from shardmill.cli.main import main
from shardmill.records.features import make_schema
from shardmill.validation.shard import check_shard
from shardmill.validation.verdict import Expectations
from shardmill.versions.metadata import ShardInfo, StoredImage
from tests.support import build, class_folders, payloads, serialize_example, with_startup_code

SHARD = "train-00001-of-00002.tfrecord"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validate")
    return Path(build(class_folders(folder / "source"), folder / "out", shards=2).path)


@pytest.fixture
def version(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "v0001")


def third_record(version):
    first, second = payloads(version, "train-00001")[:2]
    return len(first) + len(second) + 32


def complaint(version, capsys):
    assert main(["validate", str(version)]) == 1
    return capsys.readouterr().err


def test_a_sound_version_passes(version, capsys):
    assert main(["validate", str(version)]) == 0
    assert "20 records in 2 shards" in capsys.readouterr().out


def test_a_flipped_byte(version, capsys):
    data, offset = bytearray((version / SHARD).read_bytes()), third_record(version)
    data[offset + 200] ^= 1
    (version / SHARD).write_bytes(data)
    said = complaint(version, capsys)
    assert f"{SHARD}, record 2 at byte {offset}: the record fails its checksum" in said
    assert "SHA-256" in said


@pytest.mark.parametrize(
    ("beyond", "words"), [(0, "holds 2 records"), (50, "ends inside a record")]
)
def test_a_cut_shard(version, capsys, beyond, words):
    (version / SHARD).write_bytes((version / SHARD).read_bytes()[: third_record(version) + beyond])
    said = complaint(version, capsys)
    assert f"{SHARD}, record 2" in said
    assert words in said


def test_a_missing_shard(version, capsys):
    (version / SHARD).unlink()
    assert f"{SHARD}: the shard is missing" in complaint(version, capsys)


def test_a_stray_shard(version, capsys):
    shutil.copy(version / SHARD, version / "train-00002-of-00002.tfrecord")
    assert "train-00002-of-00002.tfrecord: it is no shard" in complaint(version, capsys)


def test_sound_records_in_another_order(version, capsys):
    backwards = payloads(version, "train-00001")[::-1]
    with tf.io.TFRecordWriter(str(version / SHARD)) as writer:
        for record in backwards:
            writer.write(record)
    assert f"{SHARD}: its SHA-256" in complaint(version, capsys)


@pytest.mark.parametrize("name", ["index/train-00000-of-00002.parquet", "dataset.json"])
def test_a_damaged_index_or_metadata(version, capsys, name):
    (version / name).write_bytes((version / name).read_bytes()[:-20])
    assert name in complaint(version, capsys)


def test_a_build_whose_records_fail_publishes_nothing(tmp_path, monkeypatch):
    code = """
        import dataclasses, sys
        if "shardmill.writing.chunk" in sys.orig_argv:
            from shardmill.imaging import prepare
            def halved(*arguments, real=prepare.prepare_images):
                return [dataclasses.replace(i, encoded=i.encoded[:700]) for i in real(*arguments)]
            prepare.prepare_images = halved
    """
    monkeypatch.setenv(*with_startup_code(tmp_path / "startup", code).popitem())
    with pytest.raises(shardmill.DataError, match=r"train-00000-of-00001.tfrecord, record 0"):
        build(class_folders(tmp_path / "source"), tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").rglob("*")) == [".shardmill", "lock"]


def png(height, width, channels):
    return tf.io.encode_png(np.full((height, width, channels), 7, np.uint8)).numpy()


SCHEMA = make_schema(boxes=True, masks=True, columns={"age": ("int64", "optional")})
GOOD = {
    feature.key: {"int64": [1], "float": [0.5], "bytes": [b"png"]}[feature.dtype]
    for feature in SCHEMA
} | {
    "image/encoded": [png(4, 6, 3)],
    "image/height": [4],
    "image/width": [6],
    "image/channels": [3],
    "image/object/bbox/xmax": [1.0],
    "image/object/bbox/ymax": [1.0],
    "image/segmentation/class/encoded": [png(4, 6, 1)],
}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"image/class/label": [2]}, "label is not among the 2 classes"),
        ({"image/class/label": []}, "image/class/label"),
        ({"image/encoded": [b"junk"]}, "TensorFlow cannot read it"),
        ({"image/encoded": [png(4, 6, 1)]}, "another shape than it states"),
        ({"image/encoded": [png(5, 6, 3)], "image/height": [5]}, "shape than the dataset's"),
        ({"image/format": [b"jpeg"]}, "format is not png"),
        ({"image/object/bbox/xmax": [1.01]}, "outside 0 to 1"),
        ({"image/object/bbox/ymin": [float("nan")]}, "outside 0 to 1"),
        ({"image/object/bbox/xmax": [0.5]}, "empty or inverted"),
        ({"image/object/is_crowd": [0, 0]}, "lists differ in length"),
        ({"image/object/class/label": [0]}, "class is not from 1 to 1"),
        ({"image/segmentation/class/encoded": [png(6, 4, 1)]}, "mask is not"),
        ({"age": [1, 2]}, "age has several values"),
    ],
)
@pytest.mark.parametrize("around", [1, 10])  # many records of one shape are decoded in stacks
def test_a_record_that_breaks_a_rule_is_named(tmp_path, change, words, around):
    with tf.io.TFRecordWriter(str(tmp_path / "shard")) as writer:
        for values in (*[GOOD] * around, GOOD | change, *[GOOD] * around):
            writer.write(serialize_example((f.key, f.dtype, values[f.key]) for f in SCHEMA))
    expected = Expectations(SCHEMA, StoredImage("png", 3, 4, 6), 2, "none")
    shard = ShardInfo("shard", "train", 2 * around + 1, 1000, "")
    (finding,) = check_shard(str(tmp_path / "shard"), shard, expected, measure=True).findings
    assert finding.record == around
    assert words in finding.message


def test_large_images_are_measured_exactly(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 900, 700, 3), np.uint8)
    result = build((pixels, np.array([0, 1])), tmp_path / "out", encoding="raw")
    stored = shardmill.open(result.path).metadata
    assert stored.pixel_mean == pytest.approx(pixels.mean((0, 1, 2)), abs=0.01)
    assert stored.pixel_std == pytest.approx(pixels.std((0, 1, 2)), abs=0.01)


@pytest.mark.parametrize("height", [2, 30])
def test_the_statistics_of_a_large_shard_hold_for_striped_images(tmp_path, height):
    pixels = np.random.default_rng(0).integers(0, 60, (1200, height, 16, 3), np.uint8)
    pixels[:, ::4] += 190
    result = build((pixels, np.zeros(1200, int)), tmp_path / "out", encoding="raw")
    stored = shardmill.open(result.path).metadata
    assert stored.pixel_mean == pytest.approx(pixels.mean((0, 1, 2)), abs=0.5)
    assert stored.pixel_std == pytest.approx(pixels.std((0, 1, 2)), abs=0.5)
