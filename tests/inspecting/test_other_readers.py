"""Plain TensorFlow, TFDS and the tfrecord package read what a build wrote."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import shardmill


@pytest.fixture(autouse=True)
def no_gcs(monkeypatch):
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


def read(version, split="train", **options):
    builder = tfds.builder_from_directory(version)
    return list(tfds.as_numpy(builder.as_dataset(split=split, **options)))


def flat(example, prefix=""):
    pairs = {}
    for key, value in example.items():
        pairs |= flat(value, f"{prefix}{key}/") if type(value) is dict else {prefix + key: value}
    return pairs


@pytest.mark.parametrize("kind", ["png", "raw", "multi", "regression", "boxes", "table"])
def test_tfds_gives_every_feature_of_every_record(built, kind):
    dataset = shardmill.open(built(kind))
    examples = [flat(example) for example in read(built(kind), "all")]
    assert sorted(example["image/id"].decode() for example in examples) == sorted(dataset.ids())
    for example in examples:
        record = dataset[example["image/id"].decode()]
        for feature in dataset.metadata.features:
            value = example[feature.key]
            if feature.name == "image/encoded":
                # Raw images of mixed sizes come as a list of pixels.
                shape = (-1, 3) if kind == "multi" else record.pixels.shape
                assert value.shape == record.pixels.reshape(shape).shape
                error = np.abs(value.astype(int) - record.pixels.reshape(shape)).max()
                assert error <= (4 if kind == "regression" else 0)  # JPEG decoders differ
            elif feature.name == "image/segmentation/class/encoded":
                assert np.array_equal(value[..., 0], record.mask)
            else:
                values = [value] if feature.arity == "scalar" else list(value)
                assert values == record.features.get(feature.key, []), feature.key


def test_tfds_slices_across_shards_of_which_some_are_empty(built):
    dataset = shardmill.open(built("png"))
    assert 0 in [shard.records for shard in dataset.metadata.shards]
    train, test = (list(dataset.split(name).ids()) for name in ("train", "test"))
    examples = read(built("png"), "train[2:7]+test[-1:]")
    assert sorted(e["image"]["id"].decode() for e in examples) == sorted(train[2:7] + test[-1:])


def test_tfds_knows_the_counts_and_the_class_names(built):
    info = tfds.builder_from_directory(built("png")).info
    assert {name: split.num_examples for name, split in info.splits.items()} == {
        "train": 9,
        "test": 3,
    }
    assert info.features["image"]["class"]["label"].names == ["cat", "dog", "émeu"]
    boxes = tfds.builder_from_directory(built("boxes")).info.features["image"]["object"]
    assert boxes["class"]["label"].names == ["__background__", "cat", "dog"]


def test_tfds_gives_pairs_where_image_and_label_are_at_the_top(built):
    image, label = read(built("raw"), "test[:1]", as_supervised=True)[0]
    assert (image.shape, label) == ((16, 24, 3), -1)


def test_gzip_is_not_offered_to_tfds(built):
    assert not {"dataset_info.json", "features.json"} & {p.name for p in built("gzip").iterdir()}


def test_the_tutorial_layout_is_read_by_decode_raw(built, picture):
    spec = {
        "image_raw": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "image/id": tf.io.FixedLenFeature([], tf.string),
    }
    labels = {}
    for serialized in tf.data.TFRecordDataset([str(p) for p in built("raw").glob("train-*")]):
        example = tf.io.parse_single_example(serialized, spec)
        number = int(example["image/id"].numpy().split(b".")[0])
        image = tf.reshape(tf.io.decode_raw(example["image_raw"], tf.uint8), [16, 24, 3])
        assert np.array_equal(image, picture(number))
        labels[number] = int(example["label"])
    assert labels == {number: number % 3 for number in range(9)}


# In a process of its own: the package's messages have the same names as TensorFlow's.
READ_IN_TWO_PARTS = """
import json, sys, tfrecord
from tfrecord.tools.tfrecord2idx import create_index
shard, index, own_index = sys.argv[1:]
create_index(shard, own_index)
features = {"image/id": "byte", "label": "int"}
parts = [tfrecord.tfrecord_loader(shard, index, features, (n, 2)) for n in range(2)]
print(json.dumps([[[r["image/id"].decode(), r["label"].item()] for r in part] for part in parts]))
"""


def test_the_tfrecord_package_reads_parts_through_the_offset_files(built, tmp_path):
    train = shardmill.open(built("raw")).split("train")
    index = built("raw") / "dali" / "train-00000-of-00002.idx"
    files = built("raw") / "train-00000-of-00002.tfrecord", index, tmp_path / "own.idx"
    parts = json.loads(subprocess.check_output([sys.executable, "-c", READ_IN_TWO_PARTS, *files]))
    records = train[: train.metadata.shards_of("train")[0].records]
    assert all(parts)
    assert parts[0] + parts[1] == [[record.id, record.label] for record in records]
    assert index.read_text() == (tmp_path / "own.idx").read_text()
