"""`data_source` gives what `load` gives, by position, in any process."""

import gc
import multiprocessing
import pickle
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shardmill
from shardmill import DataError, UsageError
from shardmill.records import features as f
from tests.loading.handmade import noise, write_version

COLUMNS = {
    "age": ("int64", "optional"),
    "image": ("float", "scalar"),
    "note": ("bytes", "optional"),
    "sizes": ("int64", "list"),
    "tags": ("bytes", "list"),
    "weight": ("float", "optional"),
}
SCHEMA = f.make_schema(boxes=True, masks=True, columns=COLUMNS).renamed([(f.ENCODED, "pixels")])
SIDES = [(20, 41), (33, 12), (16, 24), (9, 9), (5, 30)]


def row(n, channels=3, sides=None):
    height, width = sides or SIDES[n]
    boxes = [(0.0, 0.25, 0.125, 0.75), (0.25, 0.125, 0.75, 0.5), (0.5, 0.5, 1.0, 1.0)][: n % 4]
    corners = zip(
        (f.XMIN, f.YMIN, f.XMAX, f.YMAX), map(list, zip(*boxes, strict=True)), strict=False
    )
    return dict(corners) | {
        f.ID: f"é{n}",
        f.ENCODED: noise(n, height, width, channels),
        f.MASK: noise(n + 9, height, width, 1) % 3,
        f.LABEL: n % 3 - 1,
        f.BOX_LABEL: [2, 1, 2][: n % 4],
        f.IS_CROWD: [0, 1, 0][: n % 4],
        "age": n or None,
        "image": n / 4,
        "note": b"x\0" if n % 2 else None,
        "sizes": [n] * (n % 3),
        "tags": ["a", "b\0"][: n % 3],
        "weight": n / 8 if n > 1 else None,
    }


def write(output, channels=3, sides=None, **fields):
    rows = [row(n, channels, sides) for n in range(5)]
    splits = {"train": [rows[:2], [], rows[2:]]}
    write_version(output, SCHEMA, splits, classes=("", "a", "b"), ignore=7, **fields)
    return output


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return write(tmp_path_factory.mktemp("source"))


def assert_same(found, expected, levels=0):
    assert sorted(found) == sorted(expected)
    for key, value in expected.items():
        assert type(found[key]) is type(value), key
        assert np.shape(found[key]) == np.shape(value), key
        assert getattr(found[key], "dtype", None) == getattr(value, "dtype", None), key
        if key == "image":
            assert np.abs(found[key].astype(int) - value).max() <= levels
        elif key == "boxes":
            assert_allclose(found[key], value, atol=1e-5)
        else:
            assert_array_equal(found[key], value, key)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ({"encoding": "jpeg"}, {"box_format": "xywh"}),
        ({"encoding": "raw", "compression": "gzip"}, {"max_boxes": 4}),
        ({"encoding": "jpeg", "channels": 1}, {"size": "24x16", "box_format": "xyxy"}),
        ({}, {"size": 13, "fit": "crop", "box_format": "center_xywh"}),
        ({}, {"width": 7, "height": 50, "fit": "stretch", "box_format": "rel_xyxy"}),
        ({}, {"keys": ["num_boxes", "boxes"], "box_format": "yxyx"}),
    ],
)
def test_elements_are_those_of_load(tmp_path, stored, options):
    source = shardmill.data_source(write(tmp_path, **stored), **options)
    expected = list(shardmill.load_numpy(tmp_path, shuffle=False, **options))
    assert len(source) == len(expected) == 5
    for position, element in enumerate(expected):
        assert_same(source[position], element, levels=1 if {"size", "width"} & {*options} else 0)
    assert all(v.flags.writeable for v in source[-2].values() if isinstance(v, np.ndarray))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("xyxy", [0, 8.25, 1.5, 24.75]),
        ("yxyx", [8.25, 0, 24.75, 1.5]),
        ("xywh", [0, 8.25, 1.5, 16.5]),
        ("center_xywh", [0.75, 16.5, 1.5, 16.5]),
        ("rel_xyxy", [0, 0.25, 0.125, 0.75]),
        ("rel_yxyx", [0.25, 0, 0.75, 0.125]),
        ("rel_xywh", [0, 0.25, 0.125, 0.5]),
        ("rel_center_xywh", [0.0625, 0.5, 0.125, 0.5]),
    ],
)
def test_box_formats(output, name, expected):
    assert shardmill.data_source(output, box_format=name)[1]["boxes"].tolist() == [expected]


def test_pixel_boxes_of_a_batch_follow_each_image_and_padding_stays_zero(output):
    options = {"batch_size": 3, "shuffle": False, "keys": "boxes", "box_format": "xyxy"}
    boxes = next(shardmill.load_numpy(output, **options))["boxes"]
    assert boxes[1].tolist() == [[0, 8.25, 1.5, 24.75], [0, 0, 0, 0]]
    assert boxes[2].tolist() == [[0, 4, 3, 12], [6, 2, 18, 8]]


@pytest.mark.parametrize("kind", ["multi", "float"])
def test_other_labels(tmp_path, kind):
    labels = {"multi": [[0, 2], []], "float": [0.5, float("nan")]}[kind]
    rows = [{f.ID: str(n), f.LABEL: label} for n, label in enumerate(labels)]
    write_version(
        tmp_path, f.make_schema(image=False, label=kind), {"test": [rows]}, classes=tuple("abc")
    )
    expected = shardmill.load_numpy(tmp_path, "test")
    for pair in zip(shardmill.data_source(tmp_path, "test"), expected, strict=True):
        assert_same(*pair)


def test_collate_gives_a_batch_of_load(tmp_path, output):
    source = shardmill.data_source(write(tmp_path, sides=(6, 8)))
    (expected,) = shardmill.load_numpy(tmp_path, batch_size=5, shuffle=False)
    assert_same(shardmill.collate(list(source)), expected)
    with pytest.raises(UsageError, match="size=224"):
        shardmill.collate(list(shardmill.data_source(output)))


def test_positions_and_transform(output):
    source = shardmill.data_source(output, transform=lambda element: element["id"].decode())
    assert (source[np.int64(2)], source[-1], source.__getitems__([4, 0])) == (
        "é2",
        "é4",
        ["é4", "é0"],
    )
    with pytest.raises(IndexError, match="no position 5 among 5"):
        source[5]
    with pytest.raises(TypeError, match=r"train\[:100\]"):
        source[:2]
    with pytest.raises(UsageError, match="3 boxes, more than max_boxes=2"):
        shardmill.data_source(output, max_boxes=2)[3]
    with pytest.raises(UsageError, match="no published dataset"):
        shardmill.data_source(output / "v0001" / "index")


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_threads_forks_and_copies_share_it_and_leave_nothing(tmp_path, monkeypatch, compression):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    sources = [shardmill.data_source(write(tmp_path, compression=compression), keys="id")]
    expected = [{"id": f"é{n}".encode()} for n in range(5)]

    def read_and_drop():
        assert list(sources.pop()) == expected
        gc.collect()

    assert sources[0][0] == expected[0]
    child = multiprocessing.get_context("fork").Process(target=read_and_drop)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert len(list(scratch.glob("*/*"))) == (2 if compression == "gzip" else 0)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(sources[0].__getitem__, range(5))) == expected
    pickled = pickle.dumps(sources[0])
    copy = pickle.loads(pickled)
    assert (repr(copy), copy[0]) == (repr(sources.pop()), expected[0])
    gc.collect()
    assert list(scratch.iterdir()) == []
    assert list(copy) == expected
    assert list(pickle.loads(pickled)) == expected


def test_it_stays_on_its_version_and_says_when_that_is_gone(tmp_path):
    source = shardmill.data_source(write(tmp_path), keys="id")
    write_version(tmp_path, SCHEMA, {"train": [[row(4)]]}, version="v0002")
    assert pickle.loads(pickle.dumps(source))[0] == source[0] == {"id": "é0".encode()}
    assert source.path == str(tmp_path / "v0001")
    shutil.rmtree(source.path)
    for position in (0, 4):
        with pytest.raises(DataError, match=r"missing\. If a later build has removed"):
            source[position]


def test_damage_is_named_and_other_records_still_read(tmp_path):
    version = write(tmp_path) / "v0001"
    shard, index = version / "train-00002-of-00003.tfrecord", version / "index"
    data = bytearray(shard.read_bytes())
    data[-30] ^= 1
    shard.write_bytes(data)
    source = shardmill.data_source(tmp_path, keys="id")
    with pytest.raises(DataError, match=f"{shard.name} is damaged at byte .* fails its checksum"):
        source[4]
    assert source[3] == {"id": "é3".encode()}
    shutil.copy(index / "train-00002-of-00003.parquet", index / "train-00000-of-00003.parquet")
    with pytest.raises(DataError, match="parquet does not match"):
        source[0]
    shard.write_bytes(data[:-1])
    with pytest.raises(DataError, match="bytes instead of"):
        shardmill.data_source(tmp_path, keys="id")[2]


def test_it_imports_no_framework(output):
    program = """
import sys, shardmill
source = shardmill.data_source(sys.argv[1], size=8, all_but_fold=(0, 9))
assert [source[i]["image"].shape for i in shardmill.EpochSampler(source)][0] == (8, 8, 3)
print({"tensorflow", "apache_beam", "pandas", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program, output]) == b"set()\n"


def big_numbers(output, values):
    schema = f.make_schema(image=False, label="none", columns={"post": ("int64", "optional")})
    rows = [{f.ID: str(n), "post": value} for n, value in enumerate(values)]
    write_version(output, schema, {"train": [rows[:-2]], "test": [rows[-2:]]})
    return output


@pytest.mark.parametrize("read", [shardmill.load_numpy, shardmill.data_source])
def test_whole_numbers_beside_an_empty_cell_are_never_rounded(tmp_path, read):
    early = big_numbers(tmp_path / "early", [5, 2**53 + 1, None])
    with pytest.warns(UserWarning, match="post, so they stay int64"):
        found = [[element["post"] for element in read(early, split)] for split in ("train", "test")]
    assert found == [[5], [2**53 + 1, -(2**63)]] and found[0][0].dtype == np.int64

    late = big_numbers(tmp_path / "late", [None] * 1100 + [2**53, -(2**53) - 1])
    assert next(iter(read(late, "test[:1]")))["post"] == np.float64(2**53)
    with pytest.raises(Exception, match=r"above 2\^53 in .?'post"):
        list(read(late, "test"))
