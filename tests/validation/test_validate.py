"""Every kind of damage is found and named."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import shardmill
from shardmill.cli.main import main
from shardmill.model.keypoints import Keypoints
from shardmill.processes.workers import on_progress
from shardmill.records.features import make_schema
from shardmill.validation.expectations import Expectations
from shardmill.validation.shard import validate_shard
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
        import sys
        if "shardmill.writing.chunk" in sys.orig_argv:
            from shardmill.imaging import prepare
            prepare.encode = lambda *arguments, real=prepare.encode: real(*arguments)[:-30]
    """
    monkeypatch.setenv(*with_startup_code(tmp_path / "startup", code).popitem())
    with pytest.raises(shardmill.DataError, match=r"train-00000-of-00001.tfrecord, record 0"):
        build(class_folders(tmp_path / "source"), tmp_path / "out", size=40)
    assert sorted(path.name for path in (tmp_path / "out").rglob("*")) == [".shardmill", "lock"]


def png(height, width, channels):
    return tf.io.encode_png(np.full((height, width, channels), 7, np.uint8)).numpy()


SCHEMA = make_schema(
    boxes=True, masks=True, instances=True, keypoints=True, columns={"age": ("int64", "optional")}
)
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
    "image/object/mask": [png(4, 6, 1)],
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
        ({"image/object/mask": [png(6, 4, 1)]}, "object's mask is not"),
        ({"image/object/mask": []}, "lists differ in length"),
        ({"image/object/keypoint/x": [0.5, 0.5]}, "lists differ in length"),
        ({"image/object/keypoint/y": [1.5]}, "keypoint lies outside"),
        ({"image/object/keypoint/visibility": [3]}, "visibility is not"),
        ({"image/object/keypoint/num": [0]}, "another number of labelled keypoints"),
        ({"age": [1, 2]}, "age has several values"),
    ],
)
@pytest.mark.parametrize("around", [1, 10])  # many records are decoded in groups
def test_a_faulty_record_is_named(tmp_path, change, words, around):
    examples = [*[GOOD] * around, GOOD | change, *[GOOD] * around]
    (finding,) = validated(tmp_path, examples, StoredImage("png", 3, 4, 6))[0].findings
    assert finding.record == around
    assert words in finding.message
    assert "Op:" not in finding.message


def validated(tmp_path, examples, image, compression="none", **known):
    """Returns the validation of a shard of these, and the records that it reported at each step."""
    path, steps = tmp_path / "shard", []
    with tf.io.TFRecordWriter(str(path), "GZIP" if compression == "gzip" else "") as writer:
        for values in examples:
            writer.write(serialize_example((f.key, f.dtype, values[f.key]) for f in SCHEMA))
    shard = ShardInfo("shard", "train", len(examples), path.stat().st_size, "")
    expected = Expectations(SCHEMA, image, 2, compression, Keypoints(("tip",)))
    token = on_progress.set(steps.append)
    try:
        return validate_shard(str(path), shard, expected, **known), steps
    finally:
        on_progress.reset(token)


def grey(height, width, encoding="png"):
    pixels = bytes([7]) * (height * width * 3) if encoding == "raw" else png(height, width, 3)
    return GOOD | {
        "image/encoded": [pixels],
        "image/format": [encoding.encode()],
        "image/height": [height],
        "image/width": [width],
        "image/segmentation/class/encoded": [png(height, width, 1)],
        "image/object/mask": [png(height, width, 1)],
    }


def test_an_empty_shard_is_sound(tmp_path):
    validation, _ = validated(tmp_path, [], StoredImage("png", 3))
    assert (validation.records, validation.findings) == (0, [])


def test_faults_in_several_batches_are_named_up_to_five(tmp_path):
    faulty = (3, 1023, 1024, 2100, 2101, 2102)
    examples = [GOOD | {"age": [1, 2]} if n in faulty else GOOD for n in range(2200)]
    validation, _ = validated(tmp_path, examples, StoredImage("png", 3, 4, 6))
    assert tuple(finding.record for finding in validation.findings) == faulty[:5]


@pytest.mark.parametrize("change", [{"image/encoded": [bytes(71)]}, {"image/height": [-4]}])
@pytest.mark.parametrize("around", [1, 10])
def test_raw_pixels_that_do_not_fill_their_shape(tmp_path, change, around):
    sound = [grey(4, 6, "raw")] * around
    validation, _ = validated(tmp_path, [*sound, sound[0] | change, *sound], StoredImage("raw", 3))
    (finding,) = validation.findings
    assert finding.record == around
    assert "another shape than it states" in finding.message


@pytest.mark.parametrize(
    ("encoding", "known", "most"),
    [
        ("raw", {"longest": 6_800_000, "most_pixels": 1500**2}, 2),
        ("raw", {}, 2),
        ("png", {"longest": 20_000, "most_pixels": 1500**2}, 14),
        ("png", {}, 14),
    ],
)
def test_batches_are_sized_by_what_is_read_and_decoded(tmp_path, encoding, known, most):
    examples = [grey(4, 6, encoding)] * 20 + [grey(1500, 1500, encoding)] * 3
    validation, steps = validated(tmp_path, examples, StoredImage(encoding, 3), "gzip", **known)
    assert (validation.records, sum(steps), max(steps)) == (23, 23, most)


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
