"""`shardmill inspect`: its summary, its contact sheet and its export."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardmill
from shardmill import UsageError
from shardmill.imaging.drawing import class_colour
from tests.support import build, draw


def manifest_of(export):
    with open(export.manifest, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("name", "records"), [("tfds", 10_000), ("tfx", 1_000)])
def test_other_tools_records_are_counted(data, cli, name, records):
    result = cli("inspect", data / "tfrecords" / name, "--json")
    found = json.loads(result.out)
    assert (result.code, found["records"]) == (0, records)
    assert list(found["class_counts"]) == list("0123456789")
    assert sum(found["class_counts"].values()) == records


def test_an_export_has_no_formula_and_builds_the_same_text(tmp_path):
    texts = ["=1+1", "+x", "-1", "-a", "@SUM(A1)", "'=1+1", "'-1", "'plain", "\uff1d1"]
    rows = [
        {"path": str(draw(tmp_path / f"{n}.png", n)), "label": text, "=note": f" {text}"}
        for n, text in enumerate(texts)
    ]
    first = build([row | {"id": n} for n, row in enumerate(rows)], tmp_path / "a", id_column="id")
    export = shardmill.inspect(first.path, export=tmp_path / "files").export
    cells = {cell for row in manifest_of(export) for item in row.items() for cell in item}
    assert {cell for cell in cells if cell.strip().startswith(tuple("=+-@\uff1d"))} == {"-1"}
    again = build(tmp_path / "files", tmp_path / "b")
    found = [(r.labels, r.columns["=note"]) for r in shardmill.open(again.path)]
    assert sorted(found) == sorted(([text], f" {text}") for text in texts)


def test_a_dataset(built, cli):
    found = json.loads(cli("inspect", built("raw").parent, "--json", "--show", 2).out)
    assert (found["version"], found["splits"]) == ("v0001", {"train": 9, "test": 3})
    assert found["class_counts"] == {"cat": 3, "dog": 3, "émeu": 3}
    assert found["features"]["label"]["name"] == "image/class/label"
    assert [r["features"]["image_raw"] for r in found["shown"]] == [[{"bytes": 1152}]] * 2
    printed = cli("inspect", built("raw"), "--split", "test", "--show", 1).out
    assert "3 records in 2 files" in printed
    assert "image_raw: raw pixels, 24 wide, 16 high, 3 channels" in printed
    assert "<1,152 bytes>" in printed


@pytest.mark.parametrize("kind", ["png", "gzip", "raw", "multi", "regression", "boxes"])
def test_our_shards_are_understood_without_their_metadata(built, kind):
    ours, bare = shardmill.inspect(built(kind)), shardmill.inspect(built(kind) / "*.tfrecord*")
    assert bare.version is None
    for same in ("records", "splits", "bytes", "compression", "image", "class_counts"):
        assert getattr(bare, same) == getattr(ours, same), same


def test_what_only_late_records_hold_is_shown(write_records, tmp_path):
    write_records(tmp_path / "data", [{"label": 1}] * 1100 + [{"label": [1, 2], "late": 0.5}])
    features = shardmill.inspect(tmp_path).features
    assert {key: f["arity"] for key, f in features.items()} == {"label": "list", "late": "optional"}


def test_damage_is_named_and_the_rest_counted(write_records, cli, tmp_path):
    offsets = write_records(tmp_path / "data", [{"label": n} for n in range(3)])
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:-1])
    result = cli("inspect", tmp_path)
    assert (result.code, "2 records" in result.out) == (1, True)
    assert f"data, record 2 at byte {offsets[2]}" in result.err


def test_stored_text_cannot_steer_the_terminal(write_records, cli, tmp_path):
    record = {"\x1b[2J": b"\x1b]0;x\x07", "label": b"a\x1b[31m\n", "name": b"\x1b[H", "f": np.nan}
    write_records(tmp_path / "data", [record])
    assert "\x1b" not in cli("inspect", tmp_path, "--show", 1).out
    assert "NaN" not in cli("inspect", tmp_path, "--show", 1, "--json").out


def test_the_sheet_shows_boxes_and_replaces_only_a_sheet(built, tmp_path):
    sheet = tmp_path / "new" / "sheet.png"
    shardmill.inspect(built("png"), sheet=sheet)
    shardmill.inspect(built("boxes"), sheet=sheet)
    colours = {colour for _, colour in Image.open(sheet).getcolors(2**24)}
    assert {class_colour(1), class_colour(2)} <= colours
    Image.new("RGB", (2, 2)).save(tmp_path / "mine.png")
    for target, message in {
        tmp_path / "mine.png": "no contact sheet",
        tmp_path / "sheet.jpg": r"ends in \.png",
        built("png") / "sheet.png": "published version",
    }.items():
        with pytest.raises(UsageError, match=message):
            shardmill.inspect(built("png"), sheet=target)
    assert Image.open(tmp_path / "mine.png").size == (2, 2)
    with pytest.raises(UsageError, match="no images to draw"):
        shardmill.inspect(built("table"), sheet=sheet)


@pytest.mark.parametrize("kind", ["raw", "multi", "regression", "boxes", "table"])
def test_an_export_builds_the_same_records(built, rebuilt, tmp_path, kind):
    before = shardmill.open(built(kind))
    export = shardmill.inspect(before.path, export=tmp_path / "files", export_format="png").export
    channels = ("--channels", 1) if kind == "regression" else ()
    after = rebuilt(export, "--encoding", "png", *channels)
    assert (after.classes, after.counts) == (before.classes, before.counts)
    for old in before:
        new = after[old.id]
        for same in ("split", "label", "labels", "columns", "box_labels", "boxes"):
            assert getattr(new, same) == getattr(old, same), same
        assert np.array_equal(new.mask, old.mask)
        assert kind == "table" or np.array_equal(new.pixels, old.pixels)


def test_image_files_keep_their_bytes(built, tmp_path):
    dataset = shardmill.open(built("regression"))
    rows = manifest_of(shardmill.inspect(dataset.path, export=tmp_path).export)
    assert {row["id"]: (tmp_path / row["path"]).read_bytes() for row in rows} == {
        record.id: record.features["image"][0] for record in dataset
    }


@pytest.mark.parametrize("layout", ["image_raw/label", "name/shape/data"])
def test_tutorial_records_export_as_jpeg(write_records, picture, rebuilt, tmp_path, layout):
    def record(n):
        if layout == "image_raw/label":
            return {"image_raw": picture(n).tobytes(), "label": n * 2}
        return {"name": b"p%d.png" % n, "shape": [16, 24, 3], "data": picture(n).tobytes()}

    file, folder, shape = tmp_path / "a.tfrecords", tmp_path / "files", None
    write_records(file, map(record, range(3)))
    if layout == "image_raw/label":
        with pytest.raises(UsageError, match="--shape"):
            shardmill.inspect(file, export=folder)
        shape = (16, 24, 3)
    export = shardmill.inspect(file, export=folder, shape=shape).export
    for number, row in enumerate(manifest_of(export)):
        image = Image.open(folder / row["path"])
        assert image.format == "JPEG"
        assert np.abs(np.asarray(image, int) - picture(number)).max() <= 6
    labels = sorted(record.label for record in rebuilt(export) if record.labels)
    assert (export.records, labels) == (3, [0, 2, 4] if shape else [])


def test_stored_names_stay_inside_and_apart(write_records, picture, encoded, tmp_path):
    names = [
        *(b"../../out.png", b"%s/abs.png" % bytes(tmp_path), b"..\\..\\win.png", b"..", b"", b"."),
        *(b"a.png", b"a.png", b"A.PNG", b"a-2.png", b"b/a.png", b"\xff\n.png", b"x" * 999, b".x"),
    ]
    records = [
        {"image": encoded(picture(n)), "filename": name, "label": b"../.." if n % 2 else b"/"}
        for n, name in enumerate(names)
    ]
    write_records(tmp_path / "data", records)
    folder = tmp_path / "deep" / "er" / "files"
    export = shardmill.inspect(tmp_path / "data", export=folder).export
    files = [(folder / row["path"]).resolve() for row in manifest_of(export)]
    assert [file.read_bytes() for file in files] == [record["image"] for record in records]
    assert len({str(file).casefold() for file in files}) == len(names)
    assert all(file.is_relative_to(folder / "images") for file in files)
    written = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {*files, Path(export.manifest), tmp_path / "data"}


def test_an_export_builds_where_its_ids_look_like_its_paths(picture, rebuilt, tmp_path):
    ids = ["train/a/1.png", "train/a/it's.png", "train/b/2.png"]
    for number, id in enumerate(ids):
        (file := tmp_path / "photos" / id).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(number)).save(file)
    shardmill.build(tmp_path / "photos", tmp_path / "out", encoding="png", workers=1, quiet=True)
    export = shardmill.inspect(tmp_path / "out", export=tmp_path / "files").export
    dataset = rebuilt(export, "--encoding", "png")
    for number, id in enumerate(ids):
        assert np.array_equal(dataset[id].pixels, picture(number))


def test_an_export_overwrites_nothing(built, tmp_path):
    (tmp_path / "manifest.csv").write_text("mine")
    for taken in (tmp_path, tmp_path / "manifest.csv"):
        with pytest.raises(UsageError, match="new or empty folder"):
            shardmill.inspect(built("png"), export=taken)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_records_left_out_of_an_export_are_named(data, cli, tmp_path):
    result = cli("inspect", data / "tfrecords" / "datumaro", "--export", tmp_path)
    assert (result.code, result.err.count("the image is empty")) == (1, 3)
    assert len(list(tmp_path.rglob("*.jpg"))) == 3


def test_boxes_stay_on_a_jpeg_with_an_orientation(
    write_records, picture, encoded, rebuilt, tmp_path
):
    exif = Image.Exif()
    exif[0x0112] = 3
    corners = {"xmin": 0.0, "ymin": 0.0, "xmax": 0.25, "ymax": 0.5}
    record = {f"image/object/bbox/{name}": value for name, value in corners.items()}
    record |= {"image/encoded": encoded(picture(0), "JPEG", exif=exif, quality=95)}
    write_records(tmp_path / "data", [record | {"image/object/class/text": b"cat"}])
    (again,) = rebuilt(shardmill.inspect(tmp_path / "data", export=tmp_path / "files").export)
    assert np.abs(again.pixels.astype(int) - picture(0)).mean() < 4
    assert (again.boxes[0].xmax, again.boxes[0].ymax) == (0.25, 0.5)


@pytest.mark.parametrize(
    "cells",
    [
        [{"label": text} for text in (b"tench, Tinca tinca", b"a;b", b"NA", b"[1]")],
        [{"label": text} for text in (b"0.5", b"007", b"1")],
        [{"label": number, "labels": b"x", "path": b"y"} for number in (1, 1000)],
        [{"camera": b"front"}, {"camera": b"back, left"}],
    ],
)
def test_labels_and_columns_keep_their_meaning(
    write_records, picture, encoded, rebuilt, tmp_path, cells
):
    records = [{"image": encoded(picture(n)), "name": b"%d" % n} | c for n, c in enumerate(cells)]
    write_records(tmp_path / "data", records)
    dataset = rebuilt(shardmill.inspect(tmp_path / "data", export=tmp_path / "files").export)
    for record, stored in zip(sorted(dataset, key=lambda r: Path(r.id).name), cells, strict=True):
        label = stored.get("label")
        if isinstance(label, int):
            assert record.label == label
        else:
            assert record.labels == ([label.decode()] if label else [])
        others = {value.decode() for key, value in stored.items() if key != "label"}
        assert set(record.columns.values()) == others
