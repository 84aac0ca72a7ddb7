"""Rows travel in batches, and no result depends on where those end."""

import gc
import hashlib
import io

import numpy as np
import pytest
from PIL import Image

import shardmill
from shardmill.model.rows import Row
from shardmill.options import ImageOptions
from shardmill.transforms import write_shards
from shardmill.writing.decode import decode_images
from shardmill.writing.dispatch import Decoders
from tests.support import build, class_folders, draw, records, shard_bytes


def test_small_files_that_become_large_records_are_all_written(tmp_path):
    """Three of these are more than a decoder hands back at once."""
    (tmp_path / "source").mkdir()
    for number in range(7):
        Image.new("L", (2600, 2500), 30 * number).save(tmp_path / "source" / f"{number}.png")
    result = build(tmp_path / "source", tmp_path / "out", encoding="raw", channels=1, shards=1)
    assert (result.written, result.decoded) == (7, 7)
    for name, record in records(result.path).items():
        assert record["image/encoded"] == [bytes([30 * int(name[0])]) * (2600 * 2500)]
    assert shardmill.validate(result.path)


def test_a_batch_for_each_row_gives_the_same_shards_and_index(tmp_path, monkeypatch):
    source = class_folders(tmp_path / "source")
    (source / "cat" / "empty.jpg").touch()
    usual = build(source, tmp_path / "usual", size=32, shards=3, compression="gzip")
    monkeypatch.setattr("shardmill.writing.batches.BATCH_WEIGHT", 1)
    single = build(source, tmp_path / "single", size=32, shards=3, compression="gzip")
    assert shard_bytes(single.path) == shard_bytes(usual.path)
    indexes = [sorted(tmp_path.glob(f"{name}/v0001/index/*")) for name in ("usual", "single")]
    digests = [[hashlib.sha256(file.read_bytes()).digest() for file in files] for files in indexes]
    assert digests[0] == digests[1] and len(digests[0]) == 3


def test_a_compressor_is_given_one_record_at_a_time(tmp_path):
    """The output of zlib-ng depends on how its input is cut."""
    sink = write_shards.WriteShards(tmp_path, compression="gzip")._sink
    sizes = []

    class Handle(io.BytesIO):
        def write(self, data):
            sizes.append(len(data))

    sink.open = lambda path: Handle()
    with write_shards._opened(sink, "unused") as opened:
        opened.append([b"a", b"bc"])
    assert sizes == [17, 18]


@pytest.fixture
def sizes(monkeypatch):
    """The rows of each batch that is sent to a decoder."""
    sizes, submit = [], Decoders._submit
    monkeypatch.setattr(
        Decoders, "_submit", lambda self, batch: sizes.append(len(batch)) or submit(self, batch)
    )
    return sizes


@pytest.mark.parametrize(
    ("in_file", "size", "rows"), [(True, 32, 8), (True, None, 4), (False, 32, 4)]
)
def test_large_images_share_a_batch_only_if_their_bytes_stay_in_the_decoder(
    tmp_path, sizes, in_file, size, rows
):
    file = draw(tmp_path / "a.png", 0)
    file.write_bytes(file.read_bytes().ljust(1_000_000, b"\0"))
    image = str(file) if in_file else file.read_bytes()
    source = [{"id": f"n{n}", "image": image} for n in range(8)]
    assert build(source, tmp_path / "out", id_column="id", size=size, shards=1).written == 8
    assert set(sizes) == {rows}


def test_rows_with_large_columns_go_in_small_batches(tmp_path, sizes):
    image = str(draw(tmp_path / "a.png", 0))
    rows = [{"id": f"n{n}", "image": image, "notes": f"{n} " + "x" * 700_000} for n in range(9)]
    assert build(rows, tmp_path / "out", id_column="id", label_column="none").written == 9
    assert sizes == [6, 3]


def test_a_file_that_cannot_be_read_leaves_no_cycle_to_hold_the_batch(tmp_path):
    paths = [str(draw(tmp_path / "a.png", 0)), str(tmp_path / "gone.png")]
    rows = [Row(path, 1, path) for path in paths]
    options = ImageOptions().resolved()
    decode_images(rows, options)  # whatever is imported or cached on first use
    gc.collect()
    gc.disable()
    try:
        assert decode_images(rows, options)[1].reason == "missing"
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_flat_small_images_have_no_spread(tmp_path):
    pixels = np.full((600, 32, 32, 3), 253, np.uint8)
    rows = [{"id": f"n{number}", "image": image} for number, image in enumerate(pixels)]
    result = build(rows, tmp_path / "out", id_column="id", encoding="raw")
    stored = shardmill.open(result.path).metadata
    assert (list(stored.pixel_mean), list(stored.pixel_std)) == ([253] * 3, [0] * 3)


@pytest.mark.parametrize(("compression", "rows"), [("none", 12), ("gzip", 4)])
def test_reused_records_share_a_large_batch_only_if_they_stay_in_their_files(
    tmp_path, sizes, compression, rows
):
    image = str(draw(tmp_path / "a.png", 0, (580, 580)))
    source = [{"id": f"n{n}", "image": image} for n in range(25)]
    options = {"id_column": "id", "encoding": "raw", "shards": 1, "compression": compression}
    build(source, tmp_path / "out", **options)
    sizes.clear()
    assert build(source[1:], tmp_path / "out", **options).reused == 24
    assert set(sizes) == {rows}
