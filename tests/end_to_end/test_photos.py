"""Real photos in, and the records as plain TensorFlow reads them."""

import io
import random
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

import shardmill
from tests.support import build, leftovers, metadata, payloads, records, shard_bytes

OPTIONS = {"size": 224, "split": "train=0.8,validation=0.1,test=0.1"}
FEATURES = {
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/filename": tf.io.FixedLenFeature([], tf.string),
    "image/id": tf.io.FixedLenFeature([], tf.string),
    "image/class/label": tf.io.FixedLenFeature([], tf.int64),
    "image/class/text": tf.io.FixedLenFeature([], tf.string),
}


@pytest.fixture(scope="module")
def photos(data):
    return data / "clothing-folders"


@pytest.fixture(scope="module")
def built(photos, tmp_path_factory):
    return build(photos, tmp_path_factory.mktemp("photos") / "out", **OPTIONS, workers=2)


def read_plainly(version, split):
    files = sorted(map(str, Path(version).glob(f"{split}-*.tfrecord")))
    for record in tf.data.TFRecordDataset(files):
        yield {k: v.numpy() for k, v in tf.io.parse_single_example(record, FEATURES).items()}


def test_plain_tensorflow_reads_the_right_label_and_picture(built, photos):
    classes = sorted(path.name for path in photos.iterdir() if path.is_dir())
    seen = []
    for example in read_plainly(built.path, "*"):
        source = photos / example["image/id"].decode()
        assert example["image/class/label"] == classes.index(source.parent.name)
        assert example["image/class/text"].decode() == source.parent.name
        with Image.open(source) as photo:
            wanted = ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (224, 224))
        stored = tf.io.decode_jpeg(example["image/encoded"]).numpy()
        assert np.abs(stored - np.asarray(wanted, float)).mean() < 7
        seen.append(source)
    assert sorted(seen) == sorted(photos.glob("*/*.jpg"))
    assert (built.rows, built.written, built.decoded, built.rejected) == (341, 341, 341, 0)
    assert built.splits == {"train": 272, "validation": 39, "test": 30}


def test_the_version_is_all_that_is_left(built):
    output = Path(built.path).parent
    assert (output / "latest").readlink() == Path("v0001")
    assert leftovers(output) == []
    assert shardmill.validate(output).records == 341


def test_classes_come_out_mixed(built):
    labels = [example["image/class/label"] for example in read_plainly(built.path, "train")]
    assert sum(one == other for one, other in pairwise(labels)) < 0.25 * len(labels)


def test_pixel_statistics_are_those_of_the_decoded_train_records(built):
    examples = read_plainly(built.path, "train")
    pixels = np.stack([Image.open(io.BytesIO(e["image/encoded"])) for e in examples]).reshape(-1, 3)
    stored = metadata(built.path)
    assert stored["pixel_mean"] == pytest.approx(pixels.mean(0, np.float64), abs=0.5)
    assert stored["pixel_std"] == pytest.approx(pixels.std(0, np.float64), abs=0.5)


def test_one_worker_and_a_moved_folder_give_the_same_bytes(built, photos, tmp_path):
    moved = shutil.copytree(photos, tmp_path / "else where [1]", copy_function=shutil.copyfile)
    again = build(moved, tmp_path / "out", **OPTIONS, workers=1)
    assert shard_bytes(again.path) == shard_bytes(built.path)


def test_a_manifest_in_any_order_gives_the_same_bytes(built, photos, tmp_path):
    rows = [f"{p.parent.name}/{p.name},{p.parent.name}\n" for p in photos.glob("*/*.jpg")]
    random.Random(1).shuffle(rows)
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(rows))
    again = build(tmp_path / "list.csv", tmp_path / "out", **OPTIONS, image_root=photos)
    assert shard_bytes(again.path) == shard_bytes(built.path)


def test_runner_sharding_gives_the_same_records(built, photos, tmp_path):
    other = build(photos, tmp_path / "out", **OPTIONS, sharding="runner", shards=2)
    for split in built.splits:
        assert sorted(payloads(other.path, split)) == sorted(payloads(built.path, split))
    assert len(shard_bytes(other.path)) == 6
    assert leftovers(tmp_path / "out") == []
    assert shardmill.validate(other.path).ok
    assert metadata(other.path)["pixel_mean"] == metadata(built.path)["pixel_mean"]


def test_more_shards_hold_the_same_records_in_the_same_order(built, photos, tmp_path):
    other = build(photos, tmp_path / "out", **OPTIONS, shard_mb=1, compression="gzip")
    assert [name for name in shard_bytes(other.path) if name.startswith("train")] == [
        f"train-{n:05d}-of-00004.tfrecord.gz" for n in range(4)
    ]
    assert list(records(other.path, "train").items()) == list(records(built.path, "train").items())
    files = sorted(map(str, Path(other.path).glob("train-*")))
    assert sum(1 for _ in tf.data.TFRecordDataset(files, "GZIP")) == 272
