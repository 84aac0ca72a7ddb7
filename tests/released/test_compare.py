"""The comparison with the release sees what differs."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.released import compare, contents, trees
from tests.released.write_stored import unpack


@pytest.mark.slow
def test_code_that_splits_otherwise_is_seen(tmp_path, capsys):
    try:
        hashing = trees.released_tree(tmp_path) / "shardmill" / "hashing.py"
    except trees.CannotCompare as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    hashing.write_text(hashing.read_text().replace('b"split"', 'b"planted"'))
    assert compare.main(["masks", "--all", "--cache", str(tmp_path)]) == 1
    said = capsys.readouterr().out
    assert "masks: DIFFERS" in said
    assert "train-00000-of-00001.tfrecord > bytes: " in said
    assert "index/test-00000-of-00001.parquet > rows > " in said
    assert "rejects.jsonl" not in said


def flip_a_byte(file):
    data = bytearray(file.read_bytes())
    data[100] ^= 1
    file.write_bytes(data)


def change_a_label(file):
    table = pq.read_table(file)
    rows = table.to_pylist()
    rows[0]["label"] += 1
    pq.write_table(pa.Table.from_pylist(rows, table.schema), file)


def turn_round(file):
    file.write_text("".join(file.read_text().splitlines(keepends=True)[::-1]))


def with_keys(**values):
    return lambda file: file.write_text(json.dumps(json.loads(file.read_text()) | values))


@pytest.mark.parametrize(
    ("file", "plant", "words"),
    [
        ("test-00000-of-00001.tfrecord", flip_a_byte, ["> bytes: ", "> records[0]: "]),
        ("index/test-00000-of-00001.parquet", change_a_label, ["> label: "]),
        ("rejects.jsonl", turn_round, ["in another order"]),
        ("assignments.parquet", os.unlink, ['"(absent)" now']),
        ("dataset.json", with_keys(warnings=[]), ["warnings: only in the release: "]),
        ("dataset.json", with_keys(excluded={"where": 1}), ["excluded: "]),
        ("dataset.json", with_keys(excluded={}, keypoints=None), []),
        ("dataset.json", with_keys(created="", libraries={}, plan_digest=""), []),
    ],
)
def test_a_changed_file_is_named(tmp_path, file, plant, words):
    unpack("table", tmp_path)
    released = tmp_path / "dataset" / "v0001"
    current = shutil.copytree(released, tmp_path / "current")
    plant(current / file)
    found = list(contents.differences(*map(contents.of_version, (released, current))))
    for line, word in zip(found, words, strict=True):
        assert line.startswith(file)
        assert word in line
