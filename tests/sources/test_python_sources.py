import datetime
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from shardmill.model.errors import UsageError
from shardmill.options import SourceOptions
from shardmill.processes.workers import Workers
from shardmill.sources import open_source
from shardmill.sources.base import Remarks

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 6, 5), np.uint8)
LABELS = np.array([2, 0, 1, 1], np.uint8)


def test_equal_arrays_all_get_an_id_whatever_their_order(read):
    random = np.random.default_rng(1)
    images = random.integers(0, 256, (60_000, 28, 28), np.uint8)
    labels = random.integers(0, 10, 60_000)
    images[100:110], labels[100:108] = images[0], labels[0]
    found = read((images, labels))
    assert len(found.labels) == 60_000
    assert np.array_equal(found.images, images)
    assert [int(row.labels[0]) for row in found.rows] == labels.tolist()
    assert (
        read((images[:200], labels[:200])).labels == read((images[199::-1], labels[199::-1])).labels
    )


def test_the_id_of_an_array_is_frozen(read):
    assert (
        read((np.zeros((1, 2, 2), np.uint8), [1])).rows[0].id == "d6b392c2705151904e6bdb9e60102451"
    )


@pytest.mark.parametrize(
    "source",
    [
        (IMAGES, LABELS),
        (IMAGES / 255, LABELS.astype(float)),
        (IMAGES.astype(np.int64), LABELS.reshape(4, 1)),
        (IMAGES.astype(np.uint16) * 257, np.eye(3)[LABELS]),
        (list(IMAGES), LABELS.tolist()),
        {"x": IMAGES, "y": LABELS},
        list(zip(IMAGES, LABELS, strict=True)),
    ],
)
def test_forms_of_arrays(read, source):
    found = read(source)
    assert found.labels == read((IMAGES, LABELS)).labels
    assert [row.labels for row in found.rows] == [("2",), ("0",), ("1",), ("1",)]
    assert found.source.arrays and np.array_equal(found.images, IMAGES)


def test_channels_first(read):
    images = np.stack([IMAGES] * 3, axis=1)
    assert np.array_equal(read(images).images, images.transpose(0, 2, 3, 1))


def test_splits_as_keras_gives_and_saves_them(read, root):
    train, test = (IMAGES[:3], LABELS[:3]), (IMAGES[3:], LABELS[3:])
    np.savez(root / "a.npz", x_train=train[0], y_train=train[1], x_test=test[0], y_test=test[1])
    found = read((train, test))
    assert list(found.placed.values()) == [("train", n) for n in "201"] + [("test", "1")]
    assert read(root / "a.npz").placed == read({"train": train, "test": test}).placed
    assert read(root / "a.npz").placed == found.placed


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((IMAGES.astype(float), LABELS), r"must lie in 0\.\.1"),
        ((IMAGES * np.nan, LABELS), r"must lie in 0\.\.1"),
        ((IMAGES.astype(int) - 1000, LABELS), r"must lie in 0\.\.255"),
        ((IMAGES.reshape(4, 30), LABELS), "reshape"),
        ((IMAGES, LABELS[:3]), "image has 4 rows, and label has 3"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES, "y_test": LABELS}, "Give each a split"),
        ({"faces": IMAGES, "faces_test": IMAGES}, "Give each a split"),
        ([], "has no rows"),
        ([1, 2, 3], "in place of a dict"),
        (5, "cannot be a source"),
    ],
)
def test_refused(read, source, message):
    with pytest.raises(UsageError, match=message):
        read(source)


def test_arrays_that_describe_all_splits_are_left_out(read):
    found = read({"x_train": IMAGES, "y_train": LABELS, "labels": list("abc"), "mean": IMAGES[:1]})
    assert len(found.rows) == 4 and found.source.notes[0].endswith("label, mean")


def test_npz_files_are_never_unpickled(read, root):
    np.savez(root / "a.npz", images=np.array([{}], object))
    with pytest.raises(UsageError, match="Python objects"):
        read(root / "a.npz")


def test_a_generator_is_streamed_and_may_reuse_its_buffers():
    made = 0

    def rows():
        nonlocal made
        row = {"image": np.zeros((2, 2), np.uint8), "label": "a"}
        for made in range(1, 1_000_000):
            row["image"][:] = made % 256
            yield row

    (part,) = open_source(rows(), SourceOptions()).parts(Workers(), None)
    stream = part.rows(Remarks())
    assert [int(next(stream).image[0, 0]) for _ in range(1500)] == [n % 256 for n in range(1, 1501)]
    assert made == 1500


def test_dicts_may_hold_paths_bytes_and_pillow_images(read, write):
    file, picture = write("a.jpg"), Image.fromarray(IMAGES[0])
    rows = [{"image": image, "label": "a"} for image in (file, b"\xff\xd8", picture)]
    found = read(iter(rows))
    assert found.images[:2] == [str(file), b"\xff\xd8"]
    assert np.array_equal(Image.open(io.BytesIO(found.images[2])), IMAGES[0])


def test_a_frame_and_its_parquet_and_csv_files_agree(read, tree):
    root = tree("a.jpg", "b.jpg")
    frame = pd.DataFrame(
        {
            "path": ["a.jpg", "b.jpg"],
            "label": [3, None],
            "count": pd.array([None, 2], "Int64"),
            "vector": [np.array([1.5, 2]), np.array([3.0])],
            "day": [datetime.date(2024, 1, 2), None],
        },
        index=[5, 9],
    )
    frame.to_parquet(root / "a.parquet")
    frame.to_csv(root / "a.csv")
    for source in (frame, root / "a.parquet", root / "a.csv", frame.set_index("path")):
        found = read(source, image_root=root)
        assert found.labels == {"a.jpg": ("3",), "b.jpg": ()}
        assert found.values == [
            {"vector": [1.5, 2.0], "day": [b"2024-01-02"]},
            {"count": [2], "vector": [3.0]},
        ]


def test_parquet_as_hugging_face_publishes_it(read, root):
    features = {"label": {"_type": "ClassLabel", "names": ["zebra", "ant"]}}
    (root / "data").mkdir()
    for split, label in (("train", 1), ("test", -1)):
        table = pa.table({"image": [{"bytes": split.encode(), "path": "1.jpg"}], "label": [label]})
        table = table.replace_schema_metadata(
            {"huggingface": json.dumps({"info": {"features": features}})}
        )
        pq.write_table(table, root / f"data/{split}-00000-of-00001.parquet")
    found = read(root)
    assert list(found.placed.values()) == [("test",), ("train", "ant")]
    assert (found.images, found.source.classes.names) == ([b"test", b"train"], ("zebra", "ant"))


def test_reading_a_csv_file_imports_nothing_heavy(write):
    script = (
        "import sys; from shardmill.options import SourceOptions;"
        "from shardmill.sources import open_source;"
        "from shardmill.sources.base import Remarks, Workers;"
        "(part,) = open_source(sys.argv[1], SourceOptions()).parts(Workers(), None);"
        "list(part.rows(Remarks()));"
        "print({'pandas', 'pyarrow', 'tensorflow', 'apache_beam'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, write("a.csv", "path,label\na.jpg,cat\n")]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_a_path_in_bytes_is_a_path_and_a_matrix_beside_it_is_a_column(read, write):
    file = write("a.jpg")
    found = read([{"path": bytes(file), "label": b"cat", "points": np.eye(2, dtype=int)}])
    assert (found.images, found.rows[0].labels) == ([str(file)], ("cat",))
    assert found.values == [{"points": [b"[[1, 0], [0, 1]]"]}]


def write_with_classes(file, columns, **classes):
    features = {key: {"_type": "ClassLabel", "names": names} for key, names in classes.items()}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns).replace_schema_metadata(about), file)
    return file


def test_the_only_class_label_is_the_label_whatever_its_name(read, tree):
    root = tree("a.jpg", "b.jpg")
    columns = {"file_name": ["a.jpg", "b.jpg"], "dx": [1, 0], "site": [1, 1]}
    file = write_with_classes(root / "metadata.parquet", columns, dx=["mole", "cyst"])
    for found in (read(root), read(file)):
        assert found.labels == {"a.jpg": ("cyst",), "b.jpg": ("mole",)}
        assert found.source.classes.names == ("mole", "cyst")
        assert found.values == [{"site": [1]}] * 2
    assert read(file, label_column="none").labels["a.jpg"] == ()
    write_with_classes(file, columns | {"label": ["x", "y"]}, dx=["mole", "cyst"])
    assert read(file).labels["a.jpg"] == ("x",)
    write_with_classes(file, columns, dx=["mole", "cyst"], site=["arm", "leg"])
    with pytest.raises(UsageError, match="Choose among dx, site"):
        read(file)


def test_a_class_label_of_splits_gives_their_names(read, root):
    columns = {"path": ["a.jpg", "b.jpg", "c.jpg"], "split": [1, 0, -1]}
    file = write_with_classes(root / "a.parquet", columns, split=["Train", "val"])
    assert read(file).placed == {"a.jpg": ("validation",), "b.jpg": ("train",), "c.jpg": (None,)}


def test_a_rejected_row_keeps_an_id_that_is_no_string(read, root):
    rows = [{"path": root / f"{n}.jpg", "key": n, "label": ["a", "b"][:n]} for n in (1, 2)]
    assert [rejection.id for rejection in read(rows).rejections] == [f"{root}/2.jpg"]
    assert [rejection.id for rejection in read(rows, id_column="key").rejections] == ["2"]
