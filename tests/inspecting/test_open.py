import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import shardmill
from shardmill import DataError, UsageError


def test_metadata(built):
    dataset = shardmill.open(built("png").parent)
    assert dataset.path == str(built("png"))
    assert dataset.classes == ["cat", "dog", "émeu"]
    assert dataset.counts == {"train": 9, "test": 3}
    assert len(dataset) == dataset.metadata.written == 12
    assert [(reject.id, reject.reason) for reject in dataset.rejects] == [("gone.png", "missing")]


@pytest.mark.parametrize("kind", ["png", "gzip", "raw"])
def test_a_record_is_the_same_however_it_is_stored(built, picture, kind):
    dataset = shardmill.open(built(kind))
    record = dataset["5.png"]
    assert (record.id, record.split, record.label, record.labels) == ("5.png", "train", 2, ["émeu"])
    assert np.array_equal(record.pixels, picture(5))
    assert np.array_equal(record.image, picture(5))
    assert record.columns == {"code": "005", "sizes": [5, 5], "weight": pytest.approx(5.1)}
    assert (record.boxes, record.mask) == ([], None)
    assert record.features["label" if kind == "raw" else "image/class/label"] == [2]
    assert dataset["0.png"].columns == {"code": "000", "sizes": [], "weight": None}
    assert (dataset["9.png"].label, dataset["9.png"].labels) == (-1, [])


@pytest.mark.parametrize("kind", ["png", "gzip"])
def test_positions_ids_and_iteration_agree(built, kind):
    dataset = shardmill.open(built(kind))
    ids = [record.id for record in dataset]
    assert ids == list(dataset.ids())
    assert sorted(ids) == sorted(f"{n}.png" for n in range(12))
    assert [dataset[n].id for n in np.arange(-12, 12)] == ids * 2
    assert [record.id for record in dataset[9:1:-2]] == ids[9:1:-2]
    asked = [ids[7], 0, ids[2], 7, -1]
    expected = [ids[7], ids[0], ids[2], ids[7], ids[-1]]
    assert [record.id for record in shardmill.open(built(kind)).fetch(asked)] == expected
    test = pickle.loads(pickle.dumps(dataset.split("test")))
    assert sorted(test[n].id for n in range(len(test))) == ["10.png", "11.png", "9.png"]
    assert "9.png" in test
    assert "1.png" not in test


def test_labels_boxes_and_masks(built):
    multi = shardmill.open(built("multi"))["m1.png"]
    assert (multi.label, multi.labels, multi.pixels.shape) == ([1, 2], ["b", "c"], (29, 11, 3))
    measured = shardmill.open(built("regression"))["m2.png"]
    assert (measured.label, measured.labels, measured.pixels.shape) == (0.625, [], (28, 12, 1))
    dataset = shardmill.open(built("boxes"))
    record = dataset["3.png"]
    (box,) = record.boxes
    assert (box.xmin, box.ymin, box.xmax, box.ymax) == pytest.approx((0.25, 0.25, 11 / 24, 0.75))
    assert [dataset.classes[id] for id in record.box_labels] == [box.label] == ["dog"]
    assert record.mask.shape == (16, 24)
    assert (record.mask[4:12, 6:11] == 2).all()
    assert np.count_nonzero(record.mask) == 40
    assert dataset["5.png"].boxes == []


def test_what_is_not_there_is_named(built, tmp_path):
    dataset = shardmill.open(built("png"))
    with pytest.raises(KeyError, match=r"gone\.png"):
        dataset["gone.png"]
    with pytest.raises(IndexError, match="12 records"):
        dataset[12]
    with pytest.raises(UsageError, match="Did you mean 'train'"):
        dataset.split("trian")
    with pytest.raises(UsageError, match="no published dataset"):
        shardmill.open(tmp_path)
    with pytest.raises(UsageError, match="no image"):
        shardmill.open(built("table"))["row1"].image  # noqa: B018


@pytest.mark.parametrize("kind", ["png", "gzip"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "removed"])
def test_damage_is_never_read_as_data(built, tmp_path, kind, damage):
    shutil.copytree(built(kind), tmp_path / "v0001")
    dataset = shardmill.open(tmp_path)
    shard = tmp_path / "v0001" / max(dataset.metadata.shards, key=lambda s: s.records).name
    data = bytearray(shard.read_bytes())
    shard.unlink()
    if damage == "flipped":
        data[len(data) // 2] ^= 0xFF
    if damage != "removed":
        shard.write_bytes(data[: {"cut": len(data) // 2, "emptied": 0}.get(damage)])
    for read in (list, lambda dataset: dataset[:]):
        with pytest.raises(DataError, match=shard.name):
            read(dataset)


def test_neither_tensorflow_nor_beam_is_imported(built, tmp_path):
    code = f"""
import sys, shardmill
shardmill.open({str(built("gzip"))!r})["3.png"].image
shardmill.inspect({str(built("gzip") / "train-*")!r}, sheet={str(tmp_path / "sheet.png")!r})
print([name for name in ("tensorflow", "apache_beam") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
