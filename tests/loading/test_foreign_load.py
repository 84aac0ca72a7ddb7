"""`load` on records that Shardmill did not write."""

import gzip
import io
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import shardmill
from shardmill import DataError, UsageError
from shardmill.inspecting.foreign import infer_records
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records.features import make_schema
from tests.loading.handmade import encode, framed, noise, write_version

IMAGES = [noise(n, 10, 14) for n in range(4)]


def example(features):
    train = import_tensorflow().train
    message = train.Example()
    for key, values in features.items():
        values = values if isinstance(values, list) else [values]
        kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])]
        getattr(message.features.feature[key], kind).value.extend(values)
    return framed(message.SerializeToString())


def write(file, records, pack=bytes):
    file.write_bytes(pack(b"".join(map(example, records))))
    return file


def batch(path, *split, **options):
    (only,) = shardmill.load_numpy(path, *split, batch_size=100, shuffle=False, **options)
    return only


def test_the_tutorial_layout_with_a_given_shape(tmp_path):
    records = [{"image_raw": image.tobytes(), "label": n} for n, image in enumerate(IMAGES)]
    file = write(tmp_path / "data.tfrecords", records)
    with pytest.raises(UsageError, match=r"shape=\(28, 28, 1\)"):
        shardmill.load(file)
    images, labels = batch(file, shape=(10, 14, 3), as_supervised=True)
    assert_array_equal(images, IMAGES)
    assert labels.tolist() == [0, 1, 2, 3]


def test_the_tutorial_layout_with_stated_sides(tmp_path):
    sides = {"height": 10, "width": 14, "depth": 3}
    records = [{"image_raw": image.tobytes(), "label": 1} | sides for image in IMAGES]
    assert_array_equal(batch(write(tmp_path / "a.tfrecords", records))["image"], IMAGES)


@pytest.mark.parametrize("packed", [False, True])
def test_name_shape_and_data(tmp_path, packed):
    images = [noise(n, 5 + n, 9) for n in range(3)]
    records = [
        {
            "name": f"{n}.jpg".encode(),
            "shape": np.int32(image.shape).tobytes() if packed else list(image.shape),
            "data": image.tobytes(),
        }
        for n, image in enumerate(images)
    ]
    file = write(tmp_path / "data.tfrecord", records)
    found = list(shardmill.load_numpy(file, shuffle=False))
    assert [record["id"] for record in found] == [b"0.jpg", b"1.jpg", b"2.jpg"]
    for record, image in zip(found, images, strict=True):
        assert_array_equal(record["image"], image)
    assert batch(file, size=4)["image"].shape == (3, 4, 4, 3)


def test_a_glob_of_mixed_compression_and_formats(tmp_path):
    packers = {"a.tfrecord": bytes, "b.tfrecord.gz": gzip.compress, "c.tfrecord.z": zlib.compress}
    files = [encode(IMAGES[0], kind) for kind in ("png", "bmp", "jpeg")]
    for (name, pack), data in zip(packers.items(), files, strict=True):
        write(tmp_path / name, [{"image": data, "label": b"cat"}], pack)
    found = batch(f"{tmp_path}/*.tfrecord*")
    assert_array_equal(found["image"], [np.array(Image.open(io.BytesIO(data))) for data in files])
    assert found["label"].tolist() == [b"cat"] * 3


def test_file_names_choose_the_split(tmp_path):
    for number, name in enumerate(["train", "val"]):
        write(tmp_path / f"{name}.tfrecord", [{"label": number}])
    assert batch(tmp_path)["label"].tolist() == [0]
    assert batch(tmp_path, "validation")["label"].tolist() == [1]
    assert batch(tmp_path, "all")["label"].tolist() == [0, 1]
    assert batch(tmp_path / "val.tfrecord")["label"].tolist() == [1]
    with pytest.raises(UsageError, match="'train', 'validation', 'all'"):
        shardmill.load(tmp_path, "test")


def test_each_of_several_outputs_gives_its_newest_version_alone(tmp_path):
    schema = make_schema(image=False, label="none", columns={"n": ("int64", "scalar")})
    for number, (name, version) in enumerate([("a", "v0001"), ("a", "v0002"), ("b", "v0001")]):
        write_version(tmp_path / name, schema, {"train": [[{"n": number}]]}, version=version)
    assert batch([tmp_path / "a", tmp_path / "b"])["n"].tolist() == [1, 2]


def test_a_search_through_outputs_gives_each_record_once(tmp_path):
    schema = make_schema(image=False, label="none", columns={"n": ("int64", "scalar")})
    for number, place in enumerate(["a/v0001", "a/v0002", "a/v0003", "b/v0001", "c/v0001"]):
        name, version = place.split("/")
        write_version(tmp_path / name, schema, {"train": [[{"n": number}]]}, version=version)
    (tmp_path / "a/latest").symlink_to("v0002")
    (tmp_path / "c/.shardmill").mkdir()
    for unpublished in ("a/v0003", "c/v0001"):
        (tmp_path / unpublished / "dataset.json").unlink()
    for number in (5, 6):  # somebody else's folders, which only have such names
        (tmp_path / f"d/v000{number}").mkdir(parents=True)
        write(tmp_path / f"d/v000{number}/train.tfrecord", [{"n": number}])

    def numbers(*paths):
        records = infer_records([f"{tmp_path}/{path}" for path in paths])
        return [records.record(found).columns["n"] for found in records.scan()]

    assert numbers("") == numbers("**") == numbers("*/*/train*") == [1, 3, 5, 6]
    assert numbers("*/latest/train*") == numbers("a", "a/latest") == [1]
    assert numbers("[ab]/v0001/*") == [0, 3]
    assert numbers("a/v0001", "a/v0002") == [0, 1]


def labelled(output, classes, renames=(), **fields):
    schema = make_schema(image=False).renamed(renames)
    rows = [{"image/class/label": n, "image/class/text": name} for n, name in enumerate(classes)]
    write_version(output, schema, {"train": [rows]}, classes=classes, **fields)
    return output


@pytest.mark.parametrize(
    ("classes", "fields", "message"),
    [
        (("cat", "emu"), {}, "class 1 is 'dog' in the first and 'emu' in the second.*--labels"),
        (("__unused_0__", "dog", "cat"), {}, "the id of 'cat' is 0 in the first and 2"),
        (("cat", "dog"), {"renames": [("image/class/label", "y")]}, "'y' in the second.*--rename"),
        (("cat", "dog"), {"task": "detect"}, "same --task"),
    ],
)
def test_datasets_that_disagree_are_not_loaded_as_one(tmp_path, classes, fields, message):
    both = [labelled(tmp_path / "a", ("cat", "dog")), labelled(tmp_path / "b", classes, **fields)]
    for path in (both, tmp_path, f"{tmp_path}/*/v0001/train-*"):
        with pytest.raises(UsageError, match=f"a/v0001 and .*b/v0001 .*{message}"):
            shardmill.load(path)
    assert "cannot be loaded as one" in shardmill.inspect(both).notes[0]


def test_a_dataset_may_have_further_classes(tmp_path):
    both = [labelled(tmp_path / "a", ("cat",)), labelled(tmp_path / "b", ("cat", "dog"))]
    assert batch(both)["label"].tolist() == [0, 0, 1]


def test_an_id_with_two_names_is_pointed_out(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "dataset.json").write_text('{"made by": "another program"}')
        record = boxed(1, class__label=[1], class__text=[name.encode()])
        write(tmp_path / name / "a.tfrecord", [record])
    with pytest.warns(UserWarning, match="Id 1 of .* is 'cat' in some records and 'dog'"):
        shardmill.load(tmp_path)


def test_parts_of_files_that_nobody_counted(tmp_path):
    for name, numbers in (("a", range(1100)), ("b", range(1100, 1103))):
        write(tmp_path / f"{name}.tfrecord", [{"n": n} for n in numbers])
    parts = [
        [n for b in shardmill.load_numpy(tmp_path, batch_size=99, part=p, parts=2) for n in b["n"]]
        for p in (0, 1)
    ]
    assert sorted(parts[0] + parts[1]) == list(range(1103))
    assert sorted(map(len, parts)) == [551, 552]


def test_deep_pixels_keep_their_type(tmp_path):
    image = np.full((8, 8, 1), 40_001, np.uint16)
    file = write(tmp_path / "a.tfrecord", [{"image_raw": image.tobytes(), "shape": [8, 8, 1]}])
    found = batch(file, width=4, height=8, fit="pad", augment="flip")["image"]
    assert found.dtype == np.uint16
    assert found[0, :, 0, 0].tolist() == [0, 0, *[40_001] * 4, 0, 0]


def tensor(pixels):
    return import_tensorflow().io.serialize_tensor(pixels).numpy()


def planes(image):
    return image.transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("convert", "store", "shape"),
    [
        (np.uint8, lambda p: {"image": tensor(p)}, None),
        (lambda p: np.float32(p[..., :1] / 255), lambda p: {"x": tensor(p[..., 0])}, None),
        (np.uint16, lambda p: {"scan": tensor(planes(p))}, None),
        (np.uint8, lambda p: {"image": planes(p).tobytes(), "shape": [3, 10, 130]}, None),
        (np.uint8, lambda p: {"image": planes(p).tobytes()}, (3, 10, 130)),
        (lambda p: np.float16(p / 255), lambda p: {"image": p.tobytes()}, (10, 130, 3)),
        (np.uint8, lambda p: {"image": encode(p, "tiff")}, None),
    ],
)
def test_load_and_inspect_agree_on_other_storages(tmp_path, convert, store, shape):
    images = np.stack([convert(noise(n, 10, 130)) for n in range(2)])
    file = write(tmp_path / "a.tfrecord", [store(image) for image in images])
    flipped = batch(file, shape=shape, augment={"flip": 1})["image"]
    assert_array_equal(flipped, images[:, :, ::-1], strict=True)
    records = infer_records(file, shape=shape)
    assert_array_equal([records.record(r).pixels for r in records.scan()], images, strict=True)


def test_colour_stays_between_black_and_white_and_spares_alpha(tmp_path):
    image = np.float32(noise(0, 10, 14, 4) / 127.5 - 1)
    image[0, 0] = -1
    file = write(tmp_path / "a.tfrecord", [{"image": tensor(image)}] * 8)
    found = batch(file, augment={"colour": 0.9}, seed=0)["image"]
    assert (found.min(), found.max()) == (-1, 1)
    assert_array_equal(found[..., 3], [image[..., 3]] * 8)


def boxed(count, scale=1, **lists):
    corners = {"xmin": 0.125, "ymin": 0.25, "xmax": 0.5, "ymax": 0.75}
    record = {f"image/object/bbox/{k}": [v * scale] * count for k, v in corners.items()}
    record |= {f"image/object/{key.replace('__', '/')}": v for key, v in lists.items()}
    return record | {"image/encoded": encode(IMAGES[0], "png")}


def test_box_lists_that_some_records_lack_stay_with_their_boxes(tmp_path):
    records = [boxed(2), boxed(2, class__label=[4, 5], is_crowd=[0, 1]), boxed(1, class__label=[6])]
    found = batch(write(tmp_path / "a.tfrecord", records), augment={"flip": 1})
    assert found["box_labels"].tolist() == [[-1, -1], [4, 5], [6, -1]]
    assert found["is_crowd"].tolist() == [[0, 0], [0, 1], [0, 0]]
    assert found["boxes"][1, 1].tolist() == [0.25, 0.5, 0.75, 0.875]


def test_boxes_whose_classes_are_only_text(tmp_path):
    file = write(tmp_path / "a.tfrecord", [boxed(2, class__text=[b"cat", b"dog"]), boxed(1)])
    assert batch(file, augment="flip")["box_labels"].tolist() == [[b"cat", b"dog"], [b"", b""]]


def test_annotations_that_do_not_fit_are_errors(tmp_path):
    mask = {"image/segmentation/class/encoded": encode(noise(0, 20, 28, 1), "png")}
    small, turned = ({"image": encode(noise(0, *sides), "png")} for sides in ((2, 3), (3, 2)))
    faults = {
        "lists of a record differ": [boxed(2, class__label=[1]), boxed(1, class__label=[2, 3])],
        "mask differs in size": [boxed(1) | mask],
        "Give size=": [small] * 1025 + [turned],
    }
    for message, records in faults.items():
        file = write(tmp_path / "a.tfrecord", records)
        with pytest.raises(import_tensorflow().errors.InvalidArgumentError, match=message):
            list(shardmill.load(file, batch_size=500, augment="flip"))


def test_places_that_cannot_move_with_the_image_are_pointed_out(tmp_path, recwarn):
    file = write(tmp_path / "a.tfrecord", [boxed(1, scale=10) | {"maskara": 1}])
    shardmill.load(file, augment="colour")
    shardmill.load(file, augment="flip", keys=["image", "maskara"])
    assert not [w for w in recwarn if "as stored" in str(w.message)]
    with pytest.warns(UserWarning, match="image/object/bbox/xmax.* as stored"):
        shardmill.load(file, augment="flip")


def test_files_named_as_no_split_are_neither_lost_nor_mixed_in_silently(tmp_path):
    train, val, extra = (
        write(tmp_path / f"{name}.tfrecord", [{"label": number}])
        for number, name in enumerate(["train", "val", "extra"])
    )
    with pytest.warns(UserWarning, match=r"leaves out 1 file named as no split: extra\.tfrecord"):
        assert batch([train, extra])["label"].tolist() == [0]
    with pytest.raises(UsageError, match="'validation', 'all'"):
        shardmill.load([val, extra])


def test_a_mask_with_a_palette_gives_its_indices(tmp_path):
    ids, stored = noise(0, 10, 14, 1) % 3, io.BytesIO()
    mask = Image.fromarray(ids[..., 0])
    mask.putpalette([0, 0, 0, 200, 10, 10, 10, 200, 10])
    mask.save(stored, "png")
    record = {
        "image/encoded": encode(IMAGES[0], "png"),
        "image/segmentation/class/encoded": stored.getvalue(),
    }
    assert_array_equal(batch(write(tmp_path / "a.tfrecord", [record]))["mask"], [ids])


def test_damage_is_named_with_its_record(tmp_path):
    file = write(tmp_path / "a.tfrecord", [{"label": n} for n in range(3)])
    file.write_bytes(file.read_bytes()[:-3])
    with pytest.raises(DataError, match=r"a\.tfrecord, record 2 at byte"):
        shardmill.load(file)


def test_datumaros_empty_images_are_an_error_with_a_way_round(data):
    path = data / "tfrecords/datumaro/roboflow_dataset"
    with pytest.raises(import_tensorflow().errors.InvalidArgumentError, match="image is empty"):
        batch(path, size=8)
    assert batch(path, keys=["boxes"])["boxes"].shape[2] == 4


def test_mnist_from_tfds(data):
    batches = list(shardmill.load_numpy(data / "tfrecords/tfds", batch_size=5000))
    assert [batch["image"].shape for batch in batches] == [(5000, 28, 28, 1)] * 2
    labels = np.concatenate([batch["label"] for batch in batches])
    assert np.bincount(labels)[:2].tolist() == [980, 1135]


def test_mnist_from_tfx_as_floats(data):
    options = {"batch_size": 1000, "shape": (28, 28, 1), "shuffle": False}
    (stored,) = shardmill.load_numpy(data / "tfrecords/tfx", **options)
    (scaled,) = shardmill.load_numpy(data / "tfrecords/tfx", normalize="0..1", **options)
    assert (stored["image"].shape, stored["image"].dtype) == ((1000, 28, 28, 1), np.float32)
    assert_allclose([scaled["image"].min(), scaled["image"].max()], [0, 1], atol=1e-6)


def failure(message):
    return pytest.raises(import_tensorflow().errors.InvalidArgumentError, match=message)


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("shardmill.inspecting.foreign.records._SAMPLE_RECORDS", 2)


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_colour_after_a_grey_sample_is_not_turned_grey(tmp_path, small_sample, kind):
    grey = noise(0, 10, 14, 1)
    images = [grey, grey, grey.repeat(3, axis=2), IMAGES[1]]
    records = [{"image": encode(image, kind)} for image in images]
    file = write(tmp_path / "a.tfrecord", records[:3])
    assert_array_equal(batch(file)["image"], [grey] * 3)
    write(file, records)
    with failure(r"a\.tfrecord has colour.*channels=3"):
        batch(file)
    assert_array_equal(batch(file, channels=3)["image"], [images[2]] * 3 + [IMAGES[1]])
    assert batch(file, channels=1)["image"].shape == (4, 10, 14, 1)


@pytest.mark.parametrize(("kind", "channels"), [("jpeg", 1), ("bmp", 1), ("png", 2)])
def test_grey_files_keep_their_pixels(tmp_path, kind, channels):
    data = encode(noise(0, 10, 14, channels), kind)
    found = batch(write(tmp_path / "a.tfrecord", [{"image": data}]))["image"]
    assert_array_equal(found, [np.atleast_3d(Image.open(io.BytesIO(data)))])


def test_channels_are_chosen_only_for_other_peoples_image_files(tmp_path):
    raw = write(tmp_path / "a.tfrecord", [{"image": IMAGES[0].tobytes(), "shape": [10, 14, 3]}])
    write_version(tmp_path / "out", make_schema(image=False), {"train": [[{}]]})
    for path, channels, message in (
        (raw, 3, "no image files"),
        (raw, 2, "takes 1 for grey or 3"),
        (tmp_path / "out", 3, "states the channels"),
    ):
        with pytest.raises(UsageError, match=message):
            shardmill.load(path, channels=channels)


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [("n", 1, "ragged=True"), ("label", 1, "--export"), ("id", b"a", "--export")],
)
def test_several_values_after_the_sample_are_not_cut_to_one(
    tmp_path, small_sample, key, value, remedy
):
    records = [{"x": 0, key: value}, {"x": 1}, {"x": 2, key: [value] * 2}]
    file = write(tmp_path / "a.tfrecord", records)
    with failure(rf"a\.tfrecord has several values of .*{key}.*{remedy}"):
        batch(file)
    if key == "n":
        assert [row.tolist() for row in batch(file, ragged=True)["n"]] == [[1], [], [1, 1]]
        assert batch(file, keys=["x"])["x"].tolist() == [0, 1, 2]


def test_corners_in_pixels_after_the_sample_do_not_pass_for_shares(tmp_path, small_sample):
    file = write(tmp_path / "a.tfrecord", [boxed(1), boxed(1), boxed(1, scale=10)])
    with failure(r"a\.tfrecord has corners far outside"):
        batch(file)
