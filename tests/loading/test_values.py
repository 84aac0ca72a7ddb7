"""What an element holds: pixels, labels and columns."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import shardmill
from shardmill import UsageError
from shardmill.records import features as f
from tests.loading.handmade import encode, noise, write_version


def write(output, rows, schema=None, **fields):
    rows = [{f.ID: str(n), f.LABEL: 0} | row for n, row in enumerate(rows)]
    write_version(output, schema or f.make_schema(), {"test": [rows]}, **fields)
    return output


def batch(output, **options):
    (only,) = shardmill.load_numpy(output, "test", batch_size=100, **options)
    return only


def pictures(images):
    return [{f.ENCODED: image} for image in images]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("encoding", ["jpeg", "png", "raw"])
def test_pixels_are_pillows(tmp_path, encoding, channels):
    images = [noise(n, 24, 40, channels) for n in range(3)]
    found = batch(write(tmp_path, pictures(images), encoding=encoding))["image"]
    if encoding == "jpeg":
        images = [np.atleast_3d(Image.open(io.BytesIO(encode(i, "jpeg")))) for i in images]
    assert found.dtype == np.uint8
    assert found.flags.writeable
    assert_array_equal(found, images)


@pytest.mark.parametrize("encoding", ["png", "raw"])
def test_mixed_sizes_come_singly_or_resized(tmp_path, encoding):
    images = [noise(0, 4, 9), noise(1, 7, 5)]
    write(tmp_path, pictures(images), encoding=encoding)
    with pytest.raises(UsageError, match=r"differ in size.*size=224"):
        shardmill.load(tmp_path, "test", batch_size=2)
    for record, image in zip(shardmill.load_numpy(tmp_path, "test"), images, strict=True):
        assert_array_equal(record["image"], image)
    resized = shardmill.load(tmp_path, "test", batch_size=2, width=6, height=3)
    assert resized.element_spec["image"].shape.as_list() == [None, 3, 6, 3]
    assert next(iter(resized))["image"].shape == (2, 3, 6, 3)
    assert batch(tmp_path, keys=["label"])["label"].tolist() == [0, 0]


def test_each_fit_matches_pillow(tmp_path):
    image = noise(0, 20, 40)
    write(tmp_path, pictures([image]))

    def resized(pixels, size):
        return np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))

    padded = np.pad(resized(image, (12, 6)), [(3, 3), (0, 0), (0, 0)])
    expected = {None: resized(image[:, 10:30], (12, 12)), "stretch": resized(image, (12, 12))}
    for fit, pixels in (expected | {"pad": padded}).items():
        assert_allclose(batch(tmp_path, size=12, fit=fit)["image"][0].astype(int), pixels, atol=1)


def test_normalization(tmp_path):
    images = np.stack([noise(0), noise(1) // 4])
    write(tmp_path, pictures(images), pixel_mean=[10.0, 20.0, 30.0], pixel_std=[2.0, 0.0, 4.0])
    own = {"axis": (1, 2, 3), "keepdims": True}
    for how, expected in {
        "0..1": images / 255,
        "per_image": (images - images.mean(**own)) / images.std(**own),
        "dataset": (images - np.array([10, 20, 30])) / [2, 1, 4],
    }.items():
        found = batch(tmp_path, normalize=how)["image"]
        assert found.dtype == np.float32
        assert_allclose(found, expected, atol=1e-5)


def test_class_labels(tmp_path):
    rows = [{f.ENCODED: noise(0), f.LABEL: label} for label in (2, -1, 0)]
    write(tmp_path, rows, classes=("a", "b", "c"))
    images, labels = batch(tmp_path, as_supervised=True)
    assert (images.shape, labels.tolist()) == ((3, 6, 8, 3), [2, -1, 0])
    assert batch(tmp_path, one_hot=True)["label"].tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]


def test_several_labels_are_multi_hot(tmp_path):
    rows = [{f.LABEL: labels} for labels in ([0, 2], [], [1], [])]
    write(tmp_path, rows, f.make_schema(image=False, label="multi"), classes=("a", "b", "c"))
    assert batch(tmp_path)["label"].tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert shardmill.load(tmp_path, "test").element_spec["label"].shape == (3,)


def test_a_regression_without_images(tmp_path):
    schema = f.make_schema(image=False, label="float", columns={"rooms": ("int64", "scalar")})
    write(tmp_path, [{f.LABEL: 1.5, "rooms": 3}, {f.LABEL: -1.0, "rooms": 4}], schema)
    columns, targets = batch(tmp_path, as_supervised=True)
    assert {key: value.tolist() for key, value in columns.items()} == {"rooms": [3, 4]}
    assert targets.tolist() == [1.5, -1.0]
    with pytest.raises(UsageError, match="no images"):
        batch(tmp_path, size=8)


def test_without_labels(tmp_path):
    write(tmp_path, pictures([noise(0)]), f.make_schema(label="none"))
    assert set(batch(tmp_path)) == {"image", "id"}
    with pytest.raises(UsageError, match="no labels"):
        batch(tmp_path, as_supervised=True)


def test_renamed_features_keep_their_names_in_an_element(tmp_path):
    columns = {"label": ("bytes", "scalar"), "age": ("int64", "scalar")}
    renames = [(f.ENCODED, "image_raw"), (f.LABEL, "label"), (f.HEIGHT, "h"), ("age", "image")]
    rows = [{f.ENCODED: noise(n, 3 + n), f.LABEL: 1, "label": "x", "age": 7} for n in range(2)]
    write(tmp_path, rows, f.make_schema(columns=columns).renamed(renames), encoding="raw")
    record = next(shardmill.load_numpy(tmp_path, "test"))
    assert_array_equal(record.pop("image"), noise(0, 3))
    assert record == {"id": b"0", "label": 1, "column_label": b"x", "column_image": 7}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    columns = {
        "count": ("int64", "optional"),
        "prix (€)": ("float", "optional"),
        "note": ("bytes", "optional"),
        "ids": ("int64", "list"),
        "tags": ("bytes", "list"),
    }
    full = {"count": 2**40 + 1, "prix (€)": 0.5, "note": "a\nb", "ids": [0, 5], "tags": ["x"]}
    schema = f.make_schema(image=False, columns=columns)
    return write(tmp_path_factory.mktemp("table"), [full, {}], schema)


def test_missing_cells_and_padding_cannot_pass_for_zero(table):
    found = batch(table)
    assert_array_equal(found["count"], [2**40 + 1, np.nan])
    assert_array_equal(found["prix (€)"], [0.5, np.nan])
    assert found["note"].tolist() == [b"a\nb", b""]
    assert found["ids"].tolist() == [[0, 5], [-1, -1]]
    assert found["tags"].tolist() == [[b"x"], [b""]]


def test_ragged_values_are_as_stored(table):
    found = batch(table, ragged=True)
    assert [row.tolist() for row in found["count"]] == [[2**40 + 1], []]
    assert found["count"][0].dtype == np.int64
    assert [row.tolist() for row in found["ids"]] == [[0, 5], []]


def test_single_records_have_unpadded_lists(table):
    records = shardmill.load(table, "test")
    assert type(records.element_spec["ids"]).__name__ == "TensorSpec"
    assert [record["ids"].numpy().tolist() for record in records] == [[0, 5], []]
