"""Whole builds from archives and from records."""

import io
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardmill
from shardmill.model.errors import DataError
from tests.sources.packing import files_of, pack, write_records
from tests.support import build, class_folders, draw, metadata, payloads, records, shard_bytes


def test_an_archive_gives_its_folders_bytes_and_only_changes_are_decoded(tmp_path, monkeypatch):
    folder, out = class_folders(tmp_path / "pets", each=6), tmp_path / "out"
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path / "tmp"))
    monkeypatch.setenv("TMPDIR", str(temporary))
    temporary.mkdir()
    expected = shard_bytes(build(folder, tmp_path / "plain", size=24).path)
    assert shard_bytes(build(pack(tmp_path / "pets.zip", folder), out, size=24).path) == expected
    files = dict(reversed(files_of(folder).items()))
    assert build(pack(tmp_path / "pets.tar.gz", files), out, size=24).status == "unchanged"
    files["cat/000.jpg"] = draw(tmp_path / "new.jpg", "new").read_bytes()
    assert build(pack(tmp_path / "pets.tar.gz", files), out, size=24).reused == 11
    assert not list(temporary.glob("shardmill-*"))


def _rows(folder, **cells):
    sizes = [(40, 30), (200, 160), (33, 57)]
    return [
        {
            "path": str(draw(folder / f"{n}.jpg", n, sizes[n % 3])),
            "split": "test" if n > 6 else "train",
        }
        | {name: make(n) for name, make in cells.items()}
        for n in range(9)
    ]


def classes(folder):
    columns = {
        "label": lambda n: "bac"[n % 3] if n < 7 else None,
        "zip": lambda n: ["007", "NA", "[1]", ""][n % 4],
        "count": lambda n: n * 2**40 if n else None,
        "weight": lambda n: n / 7,
        "tags": lambda n: ["x", "y"][: n % 3],
        "id": str,
    }
    renames = {"image/encoded": "img", "image/class/label": "y", "weight": "w"}
    options = {"rename": renames, "compression": "gzip", "seed": 7, "labels": ["c", "z", "a", "b"]}
    return _rows(folder, **columns), options


def several_labels(folder):
    rows = _rows(folder, labels=lambda n: ["a", "b", "c"][: n % 4])
    return rows, {"multi_label": True, "encoding": "png", "channels": 1}


def regression(folder):
    return _rows(folder, label=lambda n: n / 3 if n < 7 else None), {"encoding": "raw"}


def boxes(folder):
    images, annotations, dice = [], [], random.Random(0)
    for n in range(9):
        draw(folder / f"{n}.jpg", n, (90, 70))
        images.append({"id": 100 + n, "file_name": f"{n}.jpg", "width": 90, "height": 70})
        for _ in range(n % 4):
            box = [dice.uniform(1, 30) for _ in range(4)]
            own = {"bbox": box, "area": dice.uniform(1, 9), "iscrowd": n % 2}
            annotations.append(own | {"image_id": 100 + n, "category_id": dice.choice([2, 7])})
    kinds = [{"id": number, "name": name} for number, name in ((2, "z"), (5, "none"), (7, "a"))]
    coco = {"images": images, "annotations": annotations, "categories": kinds}
    (folder / "annotations.json").write_text(json.dumps(coco))
    return folder, {"size": 64, "rename": {"image/object/bbox/xmin": "left"}}


def masks(folder):
    (folder / "masks").mkdir(parents=True)
    for n in range(4):
        draw(folder / "images" / f"{n}.jpg", n)
        ids = np.random.default_rng(n).integers(0, 3, (40, 48), np.uint8)
        Image.fromarray(ids).save(folder / "masks" / f"{n}.png")
    return folder, {"size": 32, "mask_ignore": 9, "labels": ["sky", "road", "car"]}


def no_images(folder):
    return [{"x": n / 3, "label": "ab"[n % 2]} for n in range(5)], {"no_image": True}


def arrays(folder):
    pixels = np.random.default_rng(0).integers(0, 255, (5, 8, 8), np.uint8)
    return (pixels[[0, 1, 2, 3, 4, 4]], [3, 1, 3, 1, 3, 3]), {"encoding": "raw", "channels": 1}


_SLOW = [pytest.param(make, marks=pytest.mark.slow) for make in (no_images, arrays)]


@pytest.mark.parametrize("make", [classes, several_labels, regression, boxes, masks, *_SLOW])
def test_a_build_from_a_version_gives_the_same_records(make, tmp_path):
    source, options = make(tmp_path / "source")
    first = build(source, tmp_path / "first", **options)
    again = build(tmp_path / "first", tmp_path / "again")
    assert (again.rejected, again.written) == (0, first.written)
    assert shard_bytes(again.path) == shard_bytes(first.path)
    for key in ("features", "classes", "task", "image", "splits"):
        assert metadata(again.path)[key] == metadata(first.path)[key]


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for n in range(40):
        draw(folder / "pets" / "ab"[n % 2] / f"{n}.jpg", n, (200, 160))
    options = {"split": "train=0.5,test=0.5", "rename": {"image/class/text": "name"}}
    return Path(build(folder / "pets", folder / "out", **options).path)


def test_options_change_a_version_and_a_new_split_divides_its_train_rows(version, tmp_path):
    options = {"size": 16, "encoding": "raw", "split": "train=0.5,validation=0.5"}
    result = build(version, tmp_path / "out", **options)
    assert records(result.path, "test").keys() == records(version, "test").keys()
    assert min(result.splits.values()) > 3
    assert len(result.splits) == 3
    assert {len(r["image/encoded"][0]) for r in records(result.path).values()} == {16 * 16 * 3}
    assert build(version, tmp_path / "out", **options).status == "unchanged"


@pytest.mark.slow
def test_a_zipped_version_and_its_webdataset_export_keep_the_images(version, tmp_path):
    archive = pack(tmp_path / "v.zip", {f"out/v0001/{k}": v for k, v in files_of(version).items()})
    assert payloads(build(archive, tmp_path / "unzipped").path) == payloads(version)
    shardmill.export(version, tmp_path / "tars", "webdataset", quiet=True)
    result = build(tmp_path / "tars", tmp_path / "out", id_column="id")

    def kept(path):
        keys = ("image/encoded", "image/class/label")
        return {id: [r[key] for key in keys] for id, r in records(path, "test").items()}

    assert kept(result.path) == kept(version)


def test_a_damaged_record_is_one_rejection_and_a_cut_shard_stops_the_build(version, tmp_path):
    copy = tmp_path / "copy"
    copy.mkdir()
    for name, data in files_of(version).items():
        if "/" not in name:
            (copy / name).write_bytes(data)
    shard = next(copy.glob("train-*"))
    data = bytearray(shard.read_bytes())
    data[500] ^= 1
    shard.write_bytes(data)
    result = build(copy, tmp_path / "out", max_rejects=1)
    assert (result.written, result.rejections) == (39, {"unreadable": 1})
    shard.write_bytes(data[:-9])
    with pytest.raises(DataError, match="no record after it can be found"):
        build(copy, tmp_path / "out")


def test_other_peoples_pngs_keep_their_bytes(tmp_path):
    files = []
    for n in range(3):
        Image.open(draw(tmp_path / "x.png", n, (90, 90))).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    write_records(tmp_path / "in/train.tfrecord", [{"image": [f], "label": [1]} for f in files])
    stored = records(build(tmp_path / "in", tmp_path / "out").path).values()
    assert sorted(record["image/encoded"][0] for record in stored) == sorted(files)
