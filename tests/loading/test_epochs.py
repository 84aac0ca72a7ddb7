"""Which records come, in what order, and how often."""

import pytest

import shardmill
from shardmill import DataError, UsageError
from shardmill.records import features as f
from tests.loading.handmade import noise, write_version

SHARDS = {"train": (17, 0, 30, 6), "validation": (4, 3)}
IDS = {
    split: [f"{split}/{n}".encode() for n in range(sum(sizes))] for split, sizes in SHARDS.items()
}


def write(output, **fields):
    splits = {}
    for split, sizes in SHARDS.items():
        rows = ({f.ID: i, f.ENCODED: noise(0), f.LABEL: 0} for i in IDS[split])
        splits[split] = [[next(rows) for _ in range(size)] for size in sizes]
    return write_version(output, f.make_schema(), splits, classes=("a",), **fields)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    output = tmp_path_factory.mktemp("epochs")
    write(output)
    return output


def ids(batches):
    return [i for batch in batches for i in batch["id"].numpy()]


def test_an_epoch_has_every_record_once_and_knows_its_length(output):
    batches = shardmill.load(output, "train", batch_size=8)
    first, second = ids(batches), ids(batches)
    assert sorted(first) == sorted(second) == sorted(IDS["train"])
    assert IDS["train"] != first != second
    assert len(batches) == 7


def test_other_splits_come_in_stored_order_under_any_spelling(output):
    assert ids(shardmill.load(output, "Val", batch_size=3)) == IDS["validation"]


def test_a_seed_repeats_the_order_of_every_epoch(output):
    def epochs(seed):
        found = ids(shardmill.load(output, batch_size=8, seed=seed, epochs=2, keys="id"))
        return found[:53], found[53:]

    first, second = epochs(0)
    assert sorted(first) == sorted(second) == sorted(IDS["train"])
    assert first != second
    assert epochs(0) == (first, second) != epochs(1)


def test_without_an_end(output):
    batches = shardmill.load(output, "validation", batch_size=7, epochs=None, keys="id")
    assert ids(batches.take(3)) == IDS["validation"] * 3


@pytest.mark.parametrize("parts", [2, 5])
def test_parts_share_an_epoch_evenly_whatever_their_seeds(output, parts):
    found = [
        ids(shardmill.load(output, batch_size=4, part=n, parts=parts, seed=n, keys="id"))
        for n in range(parts)
    ]
    assert sorted(i for part in found for i in part) == sorted(IDS["train"])
    assert max(map(len, found)) - min(map(len, found)) == 1


def test_drop_remainder_gives_parts_equally_many_full_batches(output):
    # The parts have 26 and 27 records: alone, the second could fill one more batch.
    for part in (0, 1):
        batches = shardmill.load(output, batch_size=9, part=part, parts=2, drop_remainder=True)
        assert len(batches) == 2
        assert len(ids(batches)) == 18
        assert batches.element_spec["image"].shape == (9, 6, 8, 3)


def test_single_records(output):
    records = shardmill.load(output, "validation")
    assert len(records) == 7
    assert records.element_spec["image"].shape == (6, 8, 3)
    assert [record["id"].numpy() for record in records] == IDS["validation"]


def test_gzip_in_a_folder_with_an_odd_name(tmp_path):
    write(tmp_path / "é [1] *", compression="gzip")
    assert ids(shardmill.load(tmp_path / "é [1] *", "val", batch_size=5)) == IDS["validation"]


def test_a_later_version_does_not_change_what_is_read(tmp_path):
    write(tmp_path)
    batches = shardmill.load(tmp_path, "validation", batch_size=5)
    row = {f.ID: "new", f.ENCODED: noise(0), f.LABEL: 0}
    write_version(tmp_path, f.make_schema(), {"validation": [[row]]}, version="v0002")
    assert ids(batches) == IDS["validation"]
    assert ids(shardmill.load(tmp_path, "validation", batch_size=5)) == [b"new"]


def test_a_cut_or_missing_shard_is_named_before_any_batch(tmp_path):
    write(tmp_path)
    shard = tmp_path / "v0001" / "train-00002-of-00004.tfrecord"
    shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(DataError, match=f"{shard.name} has 100 bytes"):
        shardmill.load(tmp_path)
    shard.unlink()
    with pytest.raises(DataError, match=f"{shard.name} is missing"):
        shardmill.load(tmp_path)


def test_an_unfinished_build_is_not_read_as_loose_records(tmp_path):
    write(tmp_path)
    (tmp_path / ".shardmill").mkdir()
    (tmp_path / "v0001" / "dataset.json").unlink()
    for path in (tmp_path, tmp_path / "v0001"):
        with pytest.raises(UsageError, match="no published dataset"):
            shardmill.load(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "test"}, "no split 'test'.*It has train, validation"),
        ({"batch_size": 0}, "batch_size cannot be 0"),
        ({"batch_size": 2.5}, "whole number"),
        ({"part": 2, "parts": 2}, "numbered from 0"),
        ({"split": "val", "parts": 8}, "too few for 8 parts"),
        ({"batch_size": 54, "drop_remainder": True}, "would drop everything"),
        ({"size": (4, 6)}, "width= and height="),
        ({"size": 4, "width": 4}, "not both"),
        ({"width": 4}, "both width= and height="),
        ({"fit": "pad"}, "size= too"),
        ({"normalize": True}, "choose one of '0..1'"),
        ({"normalize": "dataset"}, "No pixel mean"),
        ({"augment": ["flop"]}, "Did you mean 'flip'"),
        ({"augment": {"crop": 2}}, "from 0 to 1"),
        ({"keys": ["imag"]}, "Did you mean 'image'"),
        ({"keys": []}, "at least one"),
        ({"max_boxes": 3}, "no boxes"),
        ({"transformed": True}, "--transform"),
        ({"shape": (6, 8, 3)}, "Drop shape="),
    ],
)
def test_mistakes_are_refused_at_once_with_the_remedy(output, arguments, message):
    with pytest.raises(UsageError, match=message):
        shardmill.load(output, **arguments)
