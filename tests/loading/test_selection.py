"""Slices, unions, folds and balance: which records are read."""

import os
from collections import Counter
from hashlib import blake2b

import pytest

import shardmill
from shardmill import UsageError
from shardmill.records import features as f
from tests.loading.handmade import write_version

SCHEMA = f.make_schema(image=False, columns={"Patient ID": ("int64", "optional")})
SHARDS = {"train": (17, 0, 30, 6), "validation": (4, 3)}
TRAIN, VALIDATION = ([f"{split}/{n}" for n in range(sum(SHARDS[split]))] for split in SHARDS)


def label_of(name):
    number = int(name.partition("/")[2])
    return {0: 1, 1: 1, 2: 2, 3: -1}.get(number, 0)


def patient_of(name):
    number = int(name.partition("/")[2])
    return None if number > 49 else number % 11


def write(output, shards=SHARDS, schema=SCHEMA, patient=patient_of, **fields):
    splits = {}
    for split, sizes in shards.items():
        names = (f"{split}/{n}" for n in range(sum(sizes)))
        rows = (
            {f.ID: n, f.LABEL: label_of(n), f.LABEL_TEXT: "a", "Patient ID": patient(n)}
            for n in names
        )
        splits[split] = [[next(rows) for _ in range(size)] for size in sizes]
    write_version(output, schema, splits, classes=("a", "b", "c"), **fields)
    return output


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return write(tmp_path_factory.mktemp("selection"))


def by_position(path, split="train", **options):
    return [e["id"].decode() for e in shardmill.data_source(path, split, keys="id", **options)]


def streamed(path, split="train", **options):
    batches = shardmill.load(path, split, keys="id", batch_size=5, **options)
    found = [[name.decode() for name in batch["id"].numpy()] for batch in batches]
    assert len(found) == len(batches)
    return [name for batch in found for name in batch]


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train[:10%]", TRAIN[:5]),
        ("train[10%:50%]", TRAIN[5:26]),
        ("train[10:50%]", TRAIN[5:26]),
        ("train[-12.5%:]", TRAIN[-7:]),
        (" Training [ 16 : 1_8 ] ", TRAIN[16:18]),
        ("train[-3:]", TRAIN[-3:]),
        ("train[:-50]", TRAIN[:3]),
        ("train[:]", TRAIN),
        ("train[2shard]", TRAIN[17:47]),
        ("train[-1shard]", TRAIN[47:]),
        ("train[:3shard]", TRAIN[:47]),
        ("val + train[:2]", VALIDATION + TRAIN[:2]),
        ("all", TRAIN + VALIDATION),
        ("all[51:55]", TRAIN[51:] + VALIDATION[:2]),
    ],
)
def test_slices_and_unions(output, split, expected):
    assert by_position(output, split) == expected


def test_load_reads_only_the_shards_of_a_slice(tmp_path):
    write(tmp_path)
    (tmp_path / "v0001" / "train-00000-of-00004.tfrecord").unlink()
    split = "train[20:50]+val[-2:]"
    parts = [streamed(tmp_path, split, shuffle=False, part=n, parts=2) for n in (0, 1)]
    assert parts == [TRAIN[20:36], TRAIN[36:50] + VALIDATION[-2:]]


def test_a_list_gives_a_dataset_for_each_and_only_train_is_shuffled(output):
    found = shardmill.load_numpy(output, ["train[:50%]", "val[1:]"], keys="id", batch_size=99)
    first, second = ([name.decode() for name in next(batches)["id"]] for batches in found)
    assert first != TRAIN[:26] and sorted(first) == sorted(TRAIN[:26])
    assert second == VALIDATION[1:]
    assert list(map(len, shardmill.data_source(output, ["train", "val"]))) == [53, 7]


def test_a_split_named_all_is_that_split(tmp_path):
    assert by_position(write(tmp_path, {"all": (2,), "test": (1,)}), "all") == ["all/0", "all/1"]


def test_other_peoples_files_are_counted_for_a_slice(tmp_path):
    write(tmp_path, {"train": (1200, 900), "test": (2,)})
    files = tmp_path / "v0001" / "*.tfrecord"
    expected = [f"train/{n}" for n in range(1198, 1203)] + ["test/1"]
    assert streamed(files, "train[1198:1203]+test[1:]", shuffle=False) == expected
    for options in ({"fold": (0, 2)}, {"balance": True}):
        with pytest.raises(UsageError, match="a dataset's index"):
            shardmill.load(files, **options)


def test_folds_are_disjoint_frozen_and_stay_as_the_dataset_grows(output, tmp_path):
    folds = [by_position(output, fold=(k, 3)) for k in range(3)]
    assert sorted(name for fold in folds for name in fold) == sorted(TRAIN)
    for k, fold in enumerate(folds):
        hashes = (blake2b(f"fold:{n}".encode(), digest_size=8, person=b"split") for n in fold)
        assert {int.from_bytes(hashed.digest()) % 3 for hashed in hashes} == {k}
        assert by_position(output, all_but_fold=(k, 3)) == [n for n in TRAIN if n not in fold]
    grown = by_position(write(tmp_path, {"train": (40, 41)}), fold=(1, 3))
    assert len(grown) > len(folds[1]) and [name for name in grown if name in TRAIN] == folds[1]


def test_load_gives_the_same_folds_whole_or_in_parts(output):
    assert streamed(output, "train[5:]", fold=(2, 3)) == by_position(
        output, "train[5:]", fold=(2, 3)
    )
    parts = [streamed(output, all_but_fold=(2, 3), part=n, parts=2) for n in (0, 1)]
    assert sorted(parts[0] + parts[1]) == sorted(by_position(output, all_but_fold=(2, 3)))


def test_folds_keep_groups_whole_even_when_their_column_changes_its_type(output, tmp_path):
    built = {"options": {"group_by": "patient_id"}}
    numbers = write(tmp_path / "numbers", **built)
    texts = write(
        tmp_path / "texts",
        schema=f.make_schema(image=False, columns={"Patient ID": ("bytes", "optional")}),
        patient=lambda name: None if patient_of(name) is None else f" {patient_of(name)}",
        **built,
    )
    folds = [by_position(numbers, "all", fold=(k, 3)) for k in range(3)]
    patients = [set(map(patient_of, fold)) - {None} for fold in folds]
    assert sorted(patient for fold in patients for patient in fold) == list(range(11))
    assert sum(map(len, folds)) == 60
    assert by_position(texts, "all", fold=(0, 3)) == folds[0]
    assert by_position(output, "all", fold=(0, 3), group_by="Patient ID") == folds[0]
    assert by_position(numbers, fold=(0, 3), group_by="id") == by_position(output, fold=(0, 3))


def test_a_group_that_is_not_stored_is_not_ignored(tmp_path):
    with pytest.raises(UsageError, match=r"--group-by video, .* could cut a group.* Patient ID"):
        by_position(write(tmp_path, options={"group_by": "video"}), fold=(0, 2))


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_balance_gives_each_class_its_share_of_every_epoch(tmp_path, compression):
    found = streamed(write(tmp_path, compression=compression), balance=True, epochs=2, seed=1)
    first, second = found[:52], found[52:]
    for epoch in (first, second):
        classes, names = Counter(map(label_of, epoch)), Counter(epoch)
        assert sorted(classes) == [0, 1, 2] and sorted(classes.values()) == [17, 17, 18]
        assert abs(names["train/0"] - names["train/1"]) <= 1
        assert all(times == 1 for name, times in names.items() if label_of(name) == 0)
    assert set(first) != set(second)
    assert len(set(map(label_of, first[:10]))) > 1


def test_parts_divide_a_balanced_epoch(output):
    whole = streamed(output, "train[:20]", balance=True, seed=3)
    parts = [streamed(output, "train[:20]", balance=True, seed=3, part=n, parts=2) for n in (0, 1)]
    assert parts[0] + parts[1] == whole


def test_labels_come_from_the_index(tmp_path):
    write(tmp_path)
    for shard in (tmp_path / "v0001").glob("*.tfrecord"):
        os.truncate(shard, 0)
    source = shardmill.data_source(tmp_path, "train[1:5]", keys="id")
    assert source.labels.tolist() == [1, 2, -1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": "train[:110%]"}, "beyond the 100%"),
        ({"split": "train[:54]"}, "beyond the 53 records"),
        ({"split": "train[:5shard]"}, "beyond the 4 shards"),
        ({"split": "train[9:9]"}, "holds none of the 53"),
        ({"split": "val[:1%]"}, "holds none of the 7"),
        ({"split": "train[:0]"}, "holds none"),
        ({"split": "train+tset"}, "no split 'tset'"),
        *(
            ({"split": split}, r"cannot be understood.*train\[:10%\]")
            for split in (
                "train[5]",
                "train[:0.5]",
                "train[1%:2shard]",
                "train[::2]",
                "train+",
                "train[:5",
                "train[]",
            )
        ),
        ({"split": 3}, "split cannot be 3"),
        ({"fold": (5, 5)}, "numbered from 0 to 4"),
        ({"fold": 2}, r"give \(0, 5\)"),
        ({"fold": (0, 1)}, "at least 2"),
        ({"fold": (0, 2), "all_but_fold": (0, 2)}, "not both"),
        ({"split": "val", "fold": (0, 10**6)}, "use fewer folds"),
        ({"fold": (0, 2), "group_by": "patient"}, "no column 'patient'"),
        ({"group_by": "id"}, "Give fold= too"),
        ({"split": "train[3:4]", "balance": True}, "has a label"),
        ({"box_format": "xyxy"}, "no boxes"),
        ({"box_format": "XYWH"}, "Choose from xyxy"),
    ],
)
def test_mistakes(output, arguments, message):
    with pytest.raises(UsageError, match=message):
        shardmill.load(output, **arguments)
