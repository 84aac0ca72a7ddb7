import gzip
import io
import zlib

import pytest
from PIL import Image

from shardmill.model.errors import DataError, UsageError
from shardmill.model.rejections import Reason
from shardmill.options import SourceOptions
from shardmill.sources import open_source
from shardmill.storage import locate
from tests.sources.packing import write_records
from tests.sources.planned import plan, refusal
from tests.sources.reading import Distant, read_items

CORNERS = [f"image/object/bbox/{name}" for name in ("xmin", "ymin", "xmax", "ymax")]


def jpeg(level=0, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (40, 20), (level, 0, 0)).save(file := io.BytesIO(), "JPEG", exif=exif)
    return [file.getvalue()]


def corners(row):
    return [(b.label, b.xmin, b.ymin, b.xmax, b.ymax) for b in row.objects.boxes]


def test_tfds_mnist(data, read):
    found = read(data / "tfrecords/tfds/mnist")
    assert (len(found.labels), {row.split for row in found.rows}) == (10_000, {"test"})
    assert found.source.classes.names == tuple("0123456789")
    assert found.source.arrays


def test_object_detection_records_with_their_label_map(data):
    planned = plan(f"{data}/tfrecords/datumaro/tf_detection_api_dataset out")
    assert (planned.task, planned.splits, planned.rejected) == ("detect", (1, 1, 1), [])
    assert planned.classes == [f"label_{n}" for n in range(10)]
    row = planned.row("1.jpg")  # whose third box has no class
    assert (row.class_ids, corners(row)[0]) == ((3, 4), ("label_2", 0, 0.25, 0.25, 0.75))


def test_pixels_as_base64_and_as_floats_without_a_shape(data, read):
    found = read(data / "tfrecorder/tfrecorder/test_data/sample_tfrecords")
    assert sorted(row.split for row in found.rows) == sorted(["test", "train", "validation"] * 2)
    assert all(image.ndim == 3 for image in found.images)
    with pytest.raises(UsageError, match="--shape 28,28,1"):
        read(data / "tfrecords/tfx")
    digits = read(data / "tfrecords/tfx/mnist.tfrecord", shape=(28, 28, 1))
    assert (digits.images[0].shape, digits.images[0].max()) == ((28, 28), 255)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_class_ids_beyond_the_sample_and_late_columns_carry_over(root, compress):
    image = jpeg()
    examples = [
        {"image": image, "id": [b"%d" % n], "label": [1200 - n], "label_text": [b"c%04d" % n]}
        for n in range(1100)
    ]
    examples[-1]["note"] = [b"late"]
    write_records(root / "shard-a", examples, compress)
    planned = plan(f"{root} out")
    assert all(row.class_ids == (1200 - int(row.id),) for row in planned.rows)
    assert planned.column("1099", "note") == ["late"]


def test_tfds_boxes_names_and_splits_of_any_name(root, write):
    write("dataset_info.json", '{"name": "toy"}'), write("objects-label.labels.txt", "cat\ndog\n")
    example = {
        "image": jpeg(),
        "image/filename": [b"a.jpg"],
        "objects/bbox": [0.0, 0.25, 0.5, 1.0, 0.5, 0.5, 0.75, 0.75],
        "objects/label": [1, 0],
        "objects/is_crowd": [0, 1],
        "objects/pose": [3, 4],
    }
    write_records(root / "toy-extra.tfrecord-00000-of-00001", [example])
    planned = plan(f"{root} out")
    (row,) = planned.rows
    assert corners(row) == [("dog", 0.25, 0, 1, 0.5), ("cat", 0.5, 0.5, 0.75, 0.75)]
    assert (row.id, row.split, row.class_ids, row.columns) == ("a.jpg", "extra", (2, 1), {})
    assert [box.is_crowd for box in row.objects.boxes] == [False, True]
    assert "objects/pose" in planned.warnings
    assert plan(f"{root} out --task classify").task == "classify"


def boxed(numbers, **more):
    values = dict(zip(CORNERS, ([number] for number in numbers), strict=True))
    return {"image/encoded": jpeg(), "image/object/class/text": [b"a"]} | values | more


def test_boxes_in_pixels_on_turned_images_and_of_uneven_lists(root, read):
    (row,) = read(write_records(root / "a.record", [boxed([4, 2, 30, 10])])).rows
    assert (corners(row), row.objects.boxes[0].relative) == ([("a", 4, 2, 30, 10)], False)
    box, turned = [0.0, 0.0, 0.25, 0.5], {"image/encoded": jpeg(orientation=6)}
    upright = {"image/width": [20], "image/height": [40]}
    uneven = boxed(box) | {CORNERS[0]: [0.0, 0.1]}
    examples = [boxed(box, **turned), boxed(box, **turned, **upright), uneven]
    found = read(write_records(root / "a.record", examples))
    assert list(map(corners, found.rows)) == [[("a", 0.5, 0, 1, 0.25)], [("a", *box)]]
    assert found.rejected == [(3, Reason.BAD_ANNOTATION)]


def test_flags_choose_among_the_features(root, read):
    examples = [
        {"image": jpeg(n), "label": [0], "age": [n + 0.1], "fold": [n], "who": [b"p%d" % n]}
        for n in range(2)
    ]
    file = write_records(root / "train.tfrecord", examples)
    flags = {"label_column": "age", "id_column": "who", "split_column": "fold"}
    found = read(file, **flags, split_names="0=train,1=test")
    assert found.placed == {"p0": ("train", "0.1"), "p1": ("test", "1.1")}
    assert (found.source.label_type, found.types) == ("float", {})
    kept = read(file, columns="fold", group_by="who", split_column="none")
    assert [(r.columns, r.group, r.split) for r in kept.rows][1] == ({"fold": 1}, "p1", None)
    with pytest.raises(UsageError, match=r"no feature 'ages'. Did you mean 'age'"):
        read(file, label_column="ages")


def test_what_the_records_leave_in_doubt_is_refused_with_a_command(root):
    file = write_records(root / "a.tfrecord", [{"image": jpeg(), "label": [3, 1]}])
    assert plan(refusal(f"{file} out")[1][0]).rows[0].class_ids == (1, 3)
    write_records(file, [{"image": jpeg(n * 99), "filename": [b"same.jpg"]} for n in range(2)])
    assert len(plan(refusal(f"{file} out")[1][0]).rows) == 2
    write_records(file, [{"image": jpeg(), "fine_label": [7], "coarse_label": [1]}])
    assert [plan(line).classes for line in refusal(f"{file} out")[1]] == [["1"], ["7"], []]


def test_a_second_picture_is_named_and_can_be_the_mask(root, read):
    Image.new("L", (40, 20), 2).save(mask := io.BytesIO(), "PNG")
    file = write_records(root / "a.tfrecord", [{"image": jpeg(), "trimap": [mask.getvalue()]}])
    assert "--task segment" in read(file).warnings
    assert read(file, task="segment").rows[0].mask == mask.getvalue()


def test_a_missing_or_cut_file_stops_the_build(root, read):
    examples = [{"image": jpeg(n)} for n in range(2)]
    file = write_records(root / "train-00000-of-00002", examples)
    with pytest.raises(UsageError, match="lacks train-00001-of-00002"):
        read(root)
    file.write_bytes(file.read_bytes()[:-3])
    with pytest.raises(DataError, match=r"damaged at record 1 .*truncate -s \d+"):
        read(f"{root}/train-*")


def test_files_are_read_in_parts_and_the_output_among_them_is_not(root):
    for name in [*"abcdef", "out/v0001/g"]:
        examples = [{"image": jpeg(), "id": [f"{name}{n}".encode()]} for n in range(10)]
        write_records(root / f"{name}.tfrecord", examples)
    workers = Distant(3, fewest_rows=10)
    rows = read_items(open_source(root, SourceOptions(), exclude=locate(root / "out")), workers)
    assert (len({row.id for row in rows}), len(workers.parts)) == (60, 6)
