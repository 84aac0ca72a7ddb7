"""`shardmill export`: every value arrives, and a failure leaves nothing."""

import io
import json
import os
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from array_record.python.array_record_module import ArrayRecordReader
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import shardmill
from shardmill import DataError, EnvironmentFailure, UsageError
from shardmill.inspecting.exporting import formats
from shardmill.inspecting.exporting.destination import destination
from shardmill.records import features as f
from shardmill.storage import locate
from shardmill.storage.local import LocalLocation
from tests.loading.handmade import noise, write_version
from tests.support import payloads

COLUMNS = {"id": ("int64", "optional"), "note": ("bytes", "optional"), "x": ("float", "list")}
SCHEMA = f.make_schema(boxes=True, masks=True, columns=COLUMNS).renamed([(f.ENCODED, "pixels")])
BOX = {
    f.XMIN: [0.25],
    f.YMIN: [0.0],
    f.XMAX: [0.75],
    f.YMAX: [0.5],
    f.BOX_LABEL: [1],
    f.IS_CROWD: [0],
}
ROWS = [
    {f.ID: f"é/{n}.jpg", f.ENCODED: noise(n), f.MASK: noise(n, channels=1) % 2, f.LABEL: n - 1}
    | {f.FILENAME: "a.jpg", f.SOURCE_ID: "7"}
    | (BOX if n else {})
    | {"id": 2**60 + 1 if n else None, "note": "ü" if n else None, "x": [0.1, np.nan][:n]}
    for n in range(3)
]


def write(output, rows=ROWS, **fields):
    """One shard is exported in this process, without Beam."""
    write_version(output, SCHEMA, {"train": [rows, []]}, classes=("a", "b"), **fields)
    return output


def pixels(file):
    return np.atleast_3d(Image.open(io.BytesIO(file)))


def parquet_rows(folder, pattern="*"):
    files = sorted(folder.glob(f"{pattern}.parquet"))
    return [row for file in files for row in pq.read_table(file).to_pylist()]


@pytest.mark.parametrize(
    "stored", [{"encoding": "jpeg"}, {"encoding": "raw", "compression": "gzip"}]
)
def test_parquet_has_every_value(tmp_path, stored):
    output, folder = write(tmp_path / "out", **stored), tmp_path / "new" / "parquet"
    result = shardmill.export(output, folder, "parquet", box_format="xywh")
    assert (result.records, result.files) == (3, {"train": ["train-00000-of-00002.parquet"]})
    assert os.listdir(folder.parent) == ["parquet"]
    assert sorted(os.listdir(folder)) == ["README.md", "export.json", *result.files["train"]]
    rows = parquet_rows(folder)
    for row, record in zip(rows, shardmill.open(output), strict=True):
        assert row["image"]["bytes"] == (record.image_file or row["image"]["bytes"])
        assert_array_equal(pixels(row["image"]["bytes"]), record.pixels)
        assert_array_equal(pixels(row["mask"]["bytes"])[..., 0], record.mask)
    keys = ["id", "label", "boxes", "box_labels", "column_id", "note", "image/source_id"]
    assert [[row[key] for key in keys] for row in rows[:2]] == [
        ["é/0.jpg", -1, [], [], None, None, "7"],
        ["é/1.jpg", 0, [[2, 0, 4, 3]], [1], 2**60 + 1, "ü", "7"],
    ]
    assert_allclose(rows[2]["x"], [0.1, np.nan])
    described = json.loads((folder / "export.json").read_text())
    assert (described["classes"], described["box_format"]) == (["a", "b"], "xywh")


def test_webdataset_has_every_value(tmp_path):
    output = write(tmp_path / "out", encoding="jpeg")
    shardmill.export(output, tmp_path / "tars", "webdataset")
    with tarfile.open(tmp_path / "tars" / "train-00000-of-00002.tar") as archive:
        members = {member.name: archive.extractfile(member).read() for member in archive}
    key = "train-00000-of-00002-0000002"
    assert list(members)[8:] == [f"{key}.{end}" for end in ("jpg", "mask.png", "cls", "json")]
    assert members[f"{key}.jpg"] == shardmill.open(output)[2].image_file
    assert members[f"{key}.cls"] == b"1"
    expected = {
        "id": "é/2.jpg",
        "boxes": [[0, 0.25, 0.5, 0.75]],
        "column_id": 2**60 + 1,
        "x": [0.1, None],
    }
    assert json.loads(members[f"{key}.json"]).items() >= expected.items()


@pytest.mark.cluster
def test_the_command_runs_a_beam_stage_for_many_shards(built, cli, tmp_path):
    done = cli(
        "export", built("gzip"), tmp_path, "--format", "arrayrecord", "--workers", 1, "--json"
    )
    result = json.loads(done.out)
    assert (done.code, result["status"], result["splits"]) == (0, "ok", {"train": 9, "test": 3})
    assert sorted(os.listdir(tmp_path)) == [
        "export.json",
        *result["files"]["test"],
        *result["files"]["train"],
    ]
    for split, names in result["files"].items():
        found = [r for name in names for r in ArrayRecordReader(str(tmp_path / name)).read_all()]
        assert found == payloads(built("gzip"), split)


def test_some_splits_and_a_column_that_is_no_text(tmp_path, cli):
    rows = [*ROWS[:2], ROWS[2] | {"note": b"\xff"}]
    write_version(tmp_path / "out", SCHEMA, {"train": [ROWS], "validation": [rows]})
    done = cli("export", tmp_path / "out", tmp_path / "p", "--format", "parquet", "--split", "val")
    assert done.out.startswith("Exported and read back 3 records (validation 3) in 1 file")
    assert [row["note"] for row in parquet_rows(tmp_path / "p")] == [None, "ü".encode(), b"\xff"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_damaged_shard_leaves_nothing(tmp_path, exists):
    shard = write(tmp_path / "out") / "v0001" / "train-00000-of-00002.tfrecord"
    if exists:
        (tmp_path / "p").mkdir()
    before, data = sorted(tmp_path.rglob("*")), shard.read_bytes()
    first = len(payloads(shard.parent)[0]) + 16
    for damaged, fault in (
        (data[:-9] + b"?" + data[-8:], "checksum"),
        (data[:first], "should have 3"),
    ):
        shard.write_bytes(damaged)
        with pytest.raises(DataError, match=f"{shard.name} .*{fault}"):
            shardmill.export(tmp_path / "out", tmp_path / "p", "parquet")
        assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", formats.FORMATS)
@pytest.mark.parametrize("fault", ["flipped", "cut"])
def test_a_file_that_does_not_read_back_is_not_published(tmp_path, monkeypatch, name, fault):
    format = formats.FORMATS[name]
    image = shardmill.open(write(tmp_path / "out"))[1].image_file

    def write_badly(path, *arguments):
        format.write(path, *arguments)
        with open(path, "r+b") as file:
            file.seek(file.read().index(image) + 50)
            file.write(b"??") if fault == "flipped" else file.truncate()

    monkeypatch.setitem(formats.FORMATS, name, replace(format, write=write_badly))
    with pytest.raises(EnvironmentFailure, match=r"Reading train-.* back gave"):
        shardmill.export(tmp_path / "out", tmp_path / "p", name)
    assert os.listdir(tmp_path) == ["out"]


def test_a_failure_while_files_are_moved_is_undone_now_or_by_the_next_export(tmp_path, monkeypatch):
    output, folder, copy = write(tmp_path / "out"), tmp_path / "p", LocalLocation.copy_to
    folder.mkdir()

    def fail_at_the_end(self, target, **options):
        if target.name == "export.json":
            shutil.copytree(folder, tmp_path / "as-if-killed")
            raise OSError(28, "No space left on device")
        copy(self, target, **options)

    with monkeypatch.context() as patch:
        patch.setattr(LocalLocation, "copy_to", fail_at_the_end)
        with pytest.raises(EnvironmentFailure, match=r"no room .* none of it was kept"):
            shardmill.export(output, folder, "parquet")
    assert os.listdir(folder) == []
    assert len(parquet_rows(tmp_path / "as-if-killed")) == 3
    shardmill.export(output, tmp_path / "as-if-killed", "webdataset")
    assert sorted(os.listdir(tmp_path / "as-if-killed")) == [
        "export.json",
        "train-00000-of-00002.tar",
    ]


def test_two_exports_do_not_share_a_folder(tmp_path):
    with destination(locate(tmp_path / "p")) as first:
        (first.staging / "a").write_bytes(b"")
        with pytest.raises(EnvironmentFailure, match="an export to"):
            shardmill.export(write(tmp_path / "out"), tmp_path / "p", "parquet")
        assert (first.staging / "a").is_file()


@pytest.mark.parametrize(
    ("folder", "arguments", "message"),
    [
        ("out", {}, "not empty"),
        ("out/v0001/dataset.json", {}, "never changes"),
        ("p", {"format": "parqet"}, "Did you mean 'parquet'"),
        ("p", {"split": "test"}, "no split 'test'"),
        ("p", {"box_format": "xy"}, "Choose from xyxy"),
        ("p", {"format": "arrayrecord", "box_format": "xyxy"}, "as it is stored"),
        ("p", {"workers": 0}, "--workers"),
    ],
)
def test_mistakes(tmp_path, folder, arguments, message):
    with pytest.raises(UsageError, match=message):
        shardmill.export(
            write(tmp_path / "out"), tmp_path / folder, **{"format": "parquet"} | arguments
        )
    assert os.listdir(tmp_path) == ["out"]
