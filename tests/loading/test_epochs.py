"""Which records come, in what order, and how often."""

import pytest

import shardmill
from shardmill import DataError, UsageError
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records import features as f
from tests.loading.handmade import noise, write_version

tf = import_tensorflow()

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


@pytest.mark.parametrize(
    "options",
    [{"seed": 1, "augment": True}, {}, {"seed": 0, "balance": True, "all_but_fold": (0, 9)}],
    ids=["seeded", "unseeded", "balanced"],
)
def test_a_restored_iterator_goes_on_as_the_unbroken_one(output, tmp_path, options):
    def rest(iterator):
        return [(b["id"].numpy().tolist(), b["image"].numpy().tobytes()) for b in iterator]

    unbroken, restored = (
        iter(shardmill.load(output, batch_size=8, epochs=4, shuffle_buffer=9, **options))
        for _ in range(2)
    )
    for _ in range(10):
        next(unbroken)
    saved = tf.train.Checkpoint(iterator=unbroken).save(str(tmp_path / "step"))
    tf.train.Checkpoint(iterator=restored).restore(saved).assert_consumed()
    expected = rest(unbroken)
    assert len(expected) >= 14 and rest(restored) == expected


def auto_sharded(dataset, workers, index):
    """Applies the rewrite that `tf.distribute` applies on each machine."""
    specs = tf.nest.flatten(dataset.element_spec)
    variant = tf.raw_ops.AutoShardDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        num_workers=workers,
        index=index,
        auto_shard_policy=int(dataset.options().experimental_distribute.auto_shard_policy),
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(variant, dataset.element_spec)


@pytest.mark.parametrize(
    ("workers", "options"),
    [(2, {"batch_size": 4}), (3, {"all_but_fold": (0, 3)}), (2, {"batch_size": 4, "seed": 1})],
)
def test_machines_that_tf_distribute_shards_read_each_record_once(output, workers, options):
    found = [
        auto_sharded(shardmill.load(output, keys="id", **options), workers, index)
        for index in range(workers)
    ]
    found = [[i for b in share for i in tf.reshape(b["id"], [-1]).numpy()] for share in found]
    folds = {"all_but_fold": options.get("all_but_fold")}
    expected = [element["id"] for element in shardmill.data_source(output, keys="id", **folds)]
    assert sorted(i for share in found for i in share) == sorted(expected)


def test_tf_distribute_divides_a_balanced_epoch(output):
    batches = shardmill.load(output, batch_size=4, keys="id", balance=True)
    assert [len(ids(auto_sharded(batches, 2, index))) for index in (0, 1)] == [27, 26]


def test_without_a_seed_the_order_is_new_or_follows_the_global_seed(output):
    def order():
        return ids(shardmill.load(output, batch_size=53, keys="id"))

    assert order() != order()
    try:
        orders = [(tf.random.set_seed(0), order())[1] for _ in range(2)]
    finally:
        tf.random.set_seed(None)
    assert orders[0] == orders[1] != IDS["train"]
