"""The hashes that place and name rows. Every value here is the one that the release gives."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from shardmill.model.hashes import numeric_id, order_hash, order_key, shard_number, split_hash
from tests.support import build


@pytest.mark.parametrize(
    ("row_id", "seed", "order", "shard", "split", "source_id"),
    [
        ("cat/001.jpg", 0, "0936313787d48b66", 35, 13900386280571261871, 2413589946639363),
        ("cat/001.jpg", 7, "025357a56653329c", 9, 2231436708371194228, 2413589946639363),
        ("Émeu/ü.png", 2**63 - 1, "29c30e44894313b2", 163, 7594963178251997770, 2649064397018733),
    ],
)
def test_the_hashes_of_an_id(row_id, seed, order, shard, split, source_id):
    key = order_key(row_id, seed)
    assert key == bytes.fromhex(order) + row_id.encode()
    assert shard_number(order_hash(row_id, seed), 1000) == shard
    assert split_hash(row_id, seed) == split
    assert numeric_id(row_id) == source_id


def pixels(level):
    return np.arange(level, level + 8 * 6 * 3, dtype=np.uint8).reshape(8, 6, 3)


def objects(*boxes):
    return {"bbox": [box for _, box in boxes], "category": [name for name, _ in boxes]}


SOURCES = {
    "arrays": ((np.stack([pixels(0), pixels(0), pixels(1)]), np.array([0, 0, 1])), {}),
    "columns": (
        [
            {"image": pixels(0), "label": "cat", "age": 3, "mass": 0.1, "by": "Zoë", "at": [1, 2]},
            {"image": pixels(1), "label": "émeu", "age": None, "mass": 2.0, "by": "", "at": []},
        ],
        {},
    ),
    "labels": (
        [
            {"image": pixels(0), "labels": ["dog", "cat"], "split": "train"},
            {"image": pixels(1), "labels": [], "split": "test"},
        ],
        {"multi_label": True},
    ),
    "boxes": (
        [
            {"image": pixels(0), "objects": objects()},
            {"image": pixels(1), "objects": objects(("cat", [1, 2, 4.5, 7]))},
            {"image": pixels(2), "objects": objects(("dog", [0, 0, 6, 8]), ("cat", [1, 1, 3, 3]))},
        ],
        {"box_format": "xyxy"},
    ),
    "no image": (
        [{"target": 0.25, "rooms": 3}, {"target": -1e-7, "rooms": 4}],
        {"no_image": True, "label_column": "target"},
    ),
}

# For each source, the annotation hash of each id.
FROZEN = {
    "arrays": {
        "67c0e5da0b8cc8efa9aecb1bb1c8f6a2": "cc6944935984fac9",
        "158aa6ddd83f2ae5b73ad22b34eeccb7": "1ee5194427eb30f3",
        "158aa6ddd83f2ae5b73ad22b34eeccb7-2": "1ee5194427eb30f3",
    },
    "columns": {
        "bfb3801593fe0ca60bf748c036982d6e": "9552424e232f9058",
        "d6d9dc8872a3f5f17afee91476619859": "d3716935e0af1ce1",
    },
    "labels": {
        "e96bfab3dbf21961aed3313ded68fbfb": "75bdcd942ea01276",
        "c20bd6845ea0ffbeb0eb134abb018fbe": "dfc2820ee7fcee7b",
    },
    "boxes": {
        "529d8b55aa3ff3712791ad832f21f94d": "5ab323eba5dc9c66",
        "8c4963ae404c4254cf9146b0bea1754f": "b7ce3e7c50f50e49",
        "3573868230cd45ee0d2841fe4b09f8c8": "362301dd061286c4",
    },
    "no image": {
        "4820a1d6aedb8bc31b6fa0ce90a9c5b5": "60000c692b66099d",
        "a150acf4081862a52dd1a82dd50b25f6": "a8c9b4ebc40341ef",
    },
}


def hashes_in_index(name, output):
    source, options = SOURCES[name]
    index = pq.read_table(Path(build(source, output, **options).path, "index"))
    return {row["id"]: row["annotation_hash"].hex() for row in index.to_pylist()}


@pytest.mark.parametrize("name", SOURCES)
def test_content_ids_and_annotation_hashes(tmp_path, name):
    assert hashes_in_index(name, tmp_path) == FROZEN[name]
