"""Understanding and checking records that other programs wrote."""

import base64

import numpy as np
import pytest
from PIL import Image

from shardmill import DataError, UsageError, inspect
from shardmill.inspecting.foreign import infer_records, validate_records
from shardmill.options.source import SourceOptions
from shardmill.sources import open_source
from tests.sources.reading import read_items


def records_of(path, **options):
    records = infer_records(path, **options)
    return [records.record(item) for item in records.scan()]


def places(result):
    return [(finding.file, finding.record, finding.offset) for finding in result.findings]


SIDES = {"height": 16, "width": 24}
LAYOUTS = {
    "height, width and depth": lambda p: {"image_raw": p.tobytes(), **SIDES, "depth": 3},
    "no channels": lambda p: {"img": p.tobytes(), **SIDES},
    "name, shape and data": lambda p: {"name": b"a", "shape": [*p.shape], "data": p.tobytes()},
    "int32 shape": lambda p: {"image": p.tobytes(), "shape": np.int32(p.shape).tobytes()},
    "int64 shape": lambda p: {"image": p.tobytes(), "shape": np.int64(p.shape).tobytes()},
    "float32 bytes": lambda p: {"image": np.float32(p / 255).tobytes(), **SIDES},
    "float64 bytes": lambda p: {"image": np.float64(p).tobytes(), **SIDES, "channels": 3},
    "int64 bytes": lambda p: {"image": np.int64(p).tobytes(), **SIDES},
    "uint16 bytes": lambda p: {"image": (np.uint16(p) * 257).tobytes(), **SIDES},
    "float16 bytes": lambda p: {"image": np.float16(p / 255).tobytes(), **SIDES},
    "channels first": lambda p: {"image": p.transpose(2, 0, 1).tobytes(), "shape": [3, 16, 24]},
    "floats": lambda p: {"x": (p / 127.5 - 1).ravel().tolist(), **SIDES},
    "ints": lambda p: {"pixels": p.ravel().tolist(), "shape": [*p.shape]},
    "base64": lambda p: {"image": base64.urlsafe_b64encode(p.tobytes()), **SIDES},
    "an odd key": lambda p: {"scan": p.tobytes(), "note": b"hello", **SIDES},
    "beside a mask": lambda p: {"image_raw": p.tobytes(), "mask_raw": bytes(p.size * 4), **SIDES},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_raw_pixels_with_a_stored_shape(write_records, picture, tmp_path, layout):
    write_records(tmp_path / "data", [LAYOUTS[layout](picture(n)) for n in range(3)])
    assert infer_records(tmp_path).shape == (16, 24, 3)
    for number, record in enumerate(records_of(tmp_path)):
        assert np.array_equal(record.image, picture(number))


def test_four_bytes_a_pixel_may_be_rgba_or_a_float(write_records, picture, tmp_path):
    rgba = np.dstack([picture(1), np.full((16, 24), 255, np.uint8)])
    grey = np.float32(picture(1)[..., :1] / 255)
    for pixels in (rgba, grey):
        write_records(tmp_path / "data", [{"image": pixels.tobytes(), **SIDES}])
        assert np.array_equal(records_of(tmp_path)[0].pixels, pixels)


def test_a_shape_is_never_guessed(write_records, picture, tmp_path):
    pixels = picture(0, 16, 16)
    write_records(tmp_path / "data", [{"image_raw": pixels.tobytes(), "label": 7}])
    records = infer_records(tmp_path)
    assert (records.image, records.unshaped) == (None, "image_raw")
    (note,) = validate_records(tmp_path).notes
    assert note.startswith("No image was checked.")
    assert "--shape" in note
    assert validate_records(tmp_path, shape=(16, 16, 3)).notes == []
    for shape in ((16, 16, 3), (16, 16), "16,16,3", "16x16x3"):
        (record,) = records_of(tmp_path, shape=shape)
        assert np.array_equal(record.pixels, pixels)
        assert record.label == 7
    for wrong in ((16, 16, 1), (8, 16, 3), (8, 8, 3)):
        with pytest.raises(UsageError, match="image_raw has 768"):
            infer_records(tmp_path, shape=wrong)
    for nonsense in (16, "16", (16, 0), "a,b", (1, 2, 3, 4)):
        with pytest.raises(UsageError, match="height, width and channels"):
            infer_records(tmp_path, shape=nonsense)


TWO_BYTES = {
    "floats to 1": lambda p: np.float16(p / 255),
    "floats to 255": lambda p: np.float16(p),
    "centred floats": lambda p: np.float16(p / 127.5 - 1),
    "standardized floats": lambda p: np.float16((p - p.mean()) / p.std()),
    "Hounsfield units": lambda p: np.int16(p) * 12 - 1024,
    **{f"{n} bits": lambda p, n=n: np.uint16(p) << n - 8 for n in (8, 10, 12, 14, 15, 16)},
    "reflectances": lambda p: np.uint16(p) * 55 + 7273,
    "black and white": lambda p: np.uint16(np.where(p > 99, 250, 5)) * 257,
}


@pytest.mark.parametrize("kind", TWO_BYTES)
def test_two_bytes_a_value_keep_their_type(write_records, tmp_path, kind):
    pixels = TWO_BYTES[kind](np.random.default_rng(0).integers(0, 256, (16, 24, 3)))
    write_records(tmp_path / "data", [{"image": pixels.tobytes(), **SIDES}])
    np.testing.assert_array_equal(records_of(tmp_path)[0].pixels, pixels, strict=True)


def test_a_mask_of_another_size_is_named(write_records, picture, encoded, tmp_path):
    mask = {"image/segmentation/class/encoded": encoded(np.zeros((24, 16), np.uint8))}
    write_records(tmp_path / "data", [{"image/encoded": encoded(picture(0)), **mask}])
    (finding,) = validate_records(tmp_path).findings
    assert finding.message == "the mask is 16x24, and the image 24x16"


@pytest.mark.parametrize(
    ("labels", "kind", "label", "names"),
    [
        ([3, 1], "class", 3, ["3"]),
        ([[0, 2], [1]], "multi", [0, 2], ["0", "2"]),
        ([0.5, 1.5], "float", 0.5, []),
        ([b"cat", b"dog"], "none", None, ["cat"]),
        ([[0, 1], [1, 0]], "none", None, []),  # one-hot: these are no class ids
    ],
)
def test_labels(write_records, picture, encoded, tmp_path, labels, kind, label, names):
    write_records(tmp_path / "data", [{"jpg": encoded(picture(0)), "label": v} for v in labels])
    assert infer_records(tmp_path).schema.label_kind == kind
    first = records_of(tmp_path)[0]
    assert (first.label, first.labels) == (label, names)


def test_class_names_come_from_the_files_beside_the_records(write_records, tmp_path):
    corners = {f"image/object/bbox/{c}": [0.5] for c in ("xmin", "ymin", "xmax", "ymax")}
    write_records(tmp_path / "a" / "data", [{"label": 1}])
    (tmp_path / "a" / "label.labels.txt").write_text("cat\ndog\n")
    write_records(tmp_path / "b" / "data", [{**corners, "image/object/class/label": [2]}])
    (tmp_path / "b" / "label_map.pbtxt").write_text("item {\n name: 'owl'\n id: 2\n}\n")
    assert records_of(tmp_path / "a")[0].labels == ["dog"]
    assert records_of(tmp_path / "b")[0].boxes[0].label == "owl"


def test_images_and_boxes_do_not_take_each_others_class_names(write_records, tmp_path):
    corners = {f"image/object/bbox/{c}": [0.5] for c in ("xmin", "ymin", "xmax", "ymax")}
    record = {**corners, "image/object/class/label": [1], "label": 1}
    write_records(tmp_path / "a" / "data", [record])
    (tmp_path / "a" / "label.labels.txt").write_text("day\nnight\n")
    (tmp_path / "a" / "label_map.pbtxt").write_text("item { name: 'owl' id: 1 }")
    write_records(tmp_path / "b" / "data", [record | {"label_text": b"night"}])
    for folder, box in (("a", "owl"), ("b", "1")):
        (found,) = records_of(tmp_path / folder)
        assert (found.labels, found.boxes[0].label) == (["night"], box)


def test_files_are_found_by_their_bytes(write_records, tmp_path):
    for name, compression in {"train/a.gz": "", "val.bin": "GZIP", "x[1]/y/z": "ZLIB"}.items():
        write_records(tmp_path / name, [{"label": 1}] * 2, compression)
    write_records(tmp_path / ".hidden" / "data", [{"label": 1}])
    write_records(tmp_path / "logs" / "events.out.tfevents.1", [{"label": 1}])
    (tmp_path / "notes.tfrecord.txt").write_text("no records")
    (tmp_path / "loop").symlink_to(tmp_path)
    records = infer_records(tmp_path)
    assert [(file.name, file.compression, file.split) for file in records.files] == [
        ("train/a.gz", "none", "train"),
        ("val.bin", "gzip", "validation"),
        ("x[1]/y/z", "zlib", None),
    ]
    assert (records.compression, *records.counts.values()) == ("mixed", 2, 2, 2)

    def names(*patterns):
        return [file.name for file in infer_records([tmp_path / p for p in patterns]).files]

    assert names("*.bin") == names("val.bin", "v*") == ["val.bin"]
    assert names("t*/*") == ["train/a.gz"]
    assert names("**/z") == ["x[1]/y/z"]
    assert names("x[1]") == names("x[1]/*/z") == ["y/z"]
    for nothing in ("notes.tfrecord.txt", "absent", "*.tfrecord", "logs"):
        with pytest.raises(UsageError, match="no TFRecord file"):
            validate_records(tmp_path / nothing)


def test_a_plain_record_whose_length_looks_like_gzip(write_records, tmp_path):
    write_records(tmp_path / "data", [{"a": bytes(0x8B1F - 23)}])
    assert (tmp_path / "data").read_bytes()[:2] == b"\x1f\x8b"
    assert infer_records(tmp_path).compression == "none"


@pytest.fixture
def photos(picture, encoded):
    return [{"image/encoded": encoded(picture(n), "JPEG"), "label": n} for n in range(4)]


@pytest.mark.parametrize(("number", "within"), [(0, 0), (0, 40), (2, 3), (2, 10), (3, 100)])
def test_the_first_damaged_record_is_named(write_records, photos, tmp_path, number, within):
    file = tmp_path / "a.tfrecord"
    offsets = write_records(file, photos)
    assert validate_records(tmp_path).ok
    sound, at = file.read_bytes(), offsets[number] + within
    for damaged in (sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :], sound[: at + 1]):
        file.write_bytes(damaged)
        result = validate_records(tmp_path)
        assert (result.records, places(result)) == (number, [(file.name, number, offsets[number])])
    if number == 0:
        with pytest.raises(DataError, match="record 0 at byte 0"):
            infer_records(file)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_damage_to_compressed_files(write_records, photos, tmp_path, compression):
    file = tmp_path / "a.tfrecord"
    write_records(file, photos, compression)
    assert validate_records(file).records == 4
    sound = file.read_bytes()
    for damaged in (
        sound[:-200],
        sound[:-2],
        sound + b"more",
        sound[:-99] + b"?" * 9 + sound[-90:],
    ):
        file.write_bytes(damaged)
        assert [finding.file for finding in validate_records(file).findings] == [file.name]


def test_bad_contents_are_named_and_reading_goes_on(write_records, photos, tmp_path):
    jpeg = photos[0]["image/encoded"]
    faults = {
        "the image is empty": {"image/encoded": b"", "label": 0},
        "the image is missing": {"label": 0},
        "the image is not an image file": {"image/encoded": b"<html>", "label": 0},
        "the image cannot be decoded": {"image/encoded": jpeg[:-20], "label": 0},
        "the feature 'label' is bytes": {"image/encoded": jpeg, "label": b"cat"},
    }
    offsets = write_records(tmp_path / "data", [*photos, *faults.values()])
    result = validate_records(tmp_path)
    assert places(result) == [("data", number, offsets[number]) for number in range(4, 9)]
    assert all(f.message.startswith(m) for f, m in zip(result.findings, faults, strict=True))


def test_raw_pixels_of_the_wrong_length(write_records, picture, tmp_path):
    pixels = picture(0).tobytes()
    write_records(tmp_path / "data", [{"image_raw": p, **SIDES} for p in (pixels, pixels[:-1])])
    (finding,) = validate_records(tmp_path).findings
    assert (finding.record, "needs 1,152" in finding.message) == (1, True)


def test_a_series_with_a_missing_and_a_ruined_shard(write_records, photos, tmp_path):
    write_records(tmp_path / "train-00000-of-00003", photos)
    (tmp_path / "train-00002-of-00003").write_bytes(b"\0" * 100)
    assert places(validate_records(tmp_path)) == [
        ("train-00002-of-00003", 0, 0),
        ("train-00001-of-00003", None, None),
    ]
    assert validate_records(tmp_path / "train-00000-*").ok


def test_files_without_a_record_do_not_pass(tmp_path):
    (tmp_path / "a.tfrecord").touch()
    assert "no record" in validate_records(tmp_path).findings[0].message


def test_datumaros_empty_images_are_flagged(data, cli):
    result = validate_records(data / "tfrecords" / "datumaro")
    assert result.records == 6
    assert [(f.file.rpartition("/")[2], f.record, f.message) for f in result.findings] == [
        ("train.tfrecord", 0, "the image is empty"),
        ("train.tfrecord", 1, "the image is empty"),
        ("val.tfrecord", 0, "the image is empty"),
    ]
    assert cli("validate", data / "tfrecords" / "datumaro" / "roboflow_dataset").code == 1
    assert cli("validate", data / "tfrecords" / "datumaro" / "tf_detection_api_dataset").code == 0


def test_tfrecorders_base64_pixels_are_its_photos(data):
    records = records_of(data / "tfrecorder")
    assert len(records) == 6
    for record in records:
        (photo,) = (data / "tfrecorder").rglob(record.filename)
        assert np.abs(record.pixels - np.asarray(Image.open(photo), int)).mean() < 1


def test_the_image_is_described_from_every_record(tmp_path, write_records, picture, encoded):
    grey, colour = encoded(picture(0)[..., 0]), encoded(picture(0, width=30), "JPEG")
    write_records(tmp_path / "data", [{"image": grey}] * 1025 + [{"image": colour}])
    sides = {"height": 16, "width": None, "channels": None}
    assert inspect(tmp_path).image == {"key": "image", "encoding": "jpeg, png", **sides}


def test_exported_boxes_do_not_take_the_label_of_their_image(
    tmp_path, write_records, picture, encoded
):
    corners = {"xmin": 0.25, "ymin": 0.25, "xmax": 0.5, "ymax": 0.5}
    record = {f"image/object/bbox/{name}": [value] for name, value in corners.items()}
    record |= {"image/object/class/label": [1], "image/object/class/text": [b"owl"]}
    record |= {"image/encoded": encoded(picture(0)), "label": 2, "label_text": b"night"}
    write_records(tmp_path / "data", [record])
    export = inspect(tmp_path / "data", export=tmp_path / "files").export
    assert "--label-column" not in export.command
    assert (tmp_path / "files/labels.txt").read_text().split() == ["__background__", "owl"]
    (row,) = read_items(open_source(export.manifest, SourceOptions(path_column="path")))
    assert (row.objects.boxes[0].label, row.columns["image_label"]) == ("owl", "night")
