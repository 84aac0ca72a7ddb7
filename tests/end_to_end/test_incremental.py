"""A rebuild decodes only what is new, and gives the bytes of a clean build."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

import shardmill
from shardmill.cli.main import main
from shardmill.model.hashes import sample_hash
from tests.support import (
    build,
    class_folders,
    draw,
    leftovers,
    lines,
    metadata,
    records,
    run,
    shard_bytes,
    signal_at,
)


@pytest.fixture
def source(tmp_path):
    return class_folders(tmp_path / "source", each=20)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def assert_equals_a_clean_build(result, source, **options):
    clean = Path(result.path).parents[1] / "clean"
    labels = Path(result.path) / "labels.txt"
    assert shard_bytes(result.path) == shard_bytes(
        build(source, clean, labels=labels, **options).path
    )
    shutil.rmtree(clean)


CHOICES = {
    "map_labels": ["b=c", "b=z"],
    "drop_labels": ["d"],
    "where": ["'1' not in id", "'2' not in id"],
    "sample": ["60%", "80%"],
    "max_per_class": [6, 9],
}


def chosen_rows(rows, choice):
    """Returns the label of each row that the options of CHOICES keep."""
    old, _, new = choice.get("map_labels", "").partition("=")
    share = float(choice.get("sample", "100%")[:-1]) / 100
    digit, chosen = choice.get("where", "'-'")[1], {}
    for name in sorted(rows, key=lambda name: sample_hash(name, 0)):
        label = new if rows[name] == old else rows[name]
        has_room = [*chosen.values()].count(label) < choice.get("max_per_class", len(rows))
        is_wanted = label != choice.get("drop_labels") and digit not in name
        if is_wanted and has_room and sample_hash(name, 0) < share * 2**64:
            chosen[name] = label
    return chosen


@pytest.mark.slow
def test_random_changes_and_kills(tmp_path, output):
    chance, manifest = random.Random(6), tmp_path / "list.csv"
    rows, drawn, undecoded, choice = {}, 0, set(), {}

    def paint(name):
        nonlocal drawn
        drawn += 1
        os.utime(draw(tmp_path / name, drawn), (drawn, drawn))
        undecoded.add(name)

    def add():
        rows[name := f"images/{drawn}.jpg"] = chance.choice("bcd")
        paint(name)

    def delete():
        del rows[name := chance.choice(sorted(rows))]
        undecoded.discard(name)

    def edit():
        paint(chance.choice(sorted(rows)))

    def relabel():
        rows[chance.choice(sorted(rows))] = chance.choice("abcde")

    def choose():
        name = choices[night % len(choices)]
        choice[name] = chance.choice(CHOICES[name])
        choice.pop(chance.choice([other for other in choices if other != name]), None)

    for _ in range(40):
        add()
    ids, splits, stored, choices = {}, {}, set(), chance.sample(sorted(CHOICES), len(CHOICES))
    for night in range(10):
        for change in chance.choices([add, delete, edit, relabel], k=chance.randint(2, 6)):
            change()
        if night:
            choose()
        listed = chance.sample(sorted(rows.items()), len(rows))
        manifest.write_text("path,label\n" + "".join(f"{p},{label}\n" for p, label in listed))
        options = {"size": 16, "split": "train=0.7,test=0.3", "shards": chance.choice([2, 2, 3, 4])}
        options |= choice
        if night % 3 == 2:
            environment = signal_at(
                tmp_path / "hook", "os.rename", "receipts", chance.randint(2, 4)
            )
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
            assert run("build", manifest, output, *flags, env=environment).returncode == -9
            receipts = output.glob(".shardmill/*/receipts/t*")
            kept = sum(json.loads(receipt.read_text())["decoded"] for receipt in receipts)
        else:
            kept = 0
        result = build(manifest, output, **options, workers=chance.randint(1, 2), max_shrink="100%")
        chosen = chosen_rows(rows, choice)
        assert records(result.path).keys() == chosen.keys()
        assert result.decoded + kept == len(chosen.keys() - (stored - undecoded))
        assert result.decoded + result.reused == len(chosen)
        assert sum(result.excluded.values()) == result.rejected == len(rows) - len(chosen)
        stored = set(chosen)
        undecoded.clear()
        assert_equals_a_clean_build(result, manifest, **options)
        assert leftovers(output) == []
        for split in result.splits:
            for name, record in records(result.path, split).items():
                assert splits.setdefault(name, split) == split
                label = record["image/class/label"]
                assert ids.setdefault(chosen[name], label) == label


def test_nothing_changed_publishes_nothing(source, output, capsys):
    (source / "cat" / "bad.jpg").touch()
    build(source, output)
    assert main(["build", str(source), str(output), "--workers", "1", "--max-shrink", "5%"]) == 0
    assert "Nothing has changed since v0001" in capsys.readouterr().out
    again = build(source, output, checksum=True)
    assert (again.published, again.version, again.decoded, again.written) == (False, "v0001", 0, 40)
    assert sorted(path.name for path in output.iterdir()) == [".shardmill", "latest", "v0001"]


def test_other_splits_seed_compression_and_keys_need_no_decoding(source, output):
    build(source, output, split="train=0.5,test=0.5", compression="gzip", shards=3)
    options = {"split": "train=0.9,test=0.1", "seed": 5, "rename": {"image/encoded": "jpg"}}
    result = build(source, output, **options)
    assert (result.decoded, result.reused) == (0, 40)
    assert f"{result.changes['moved']} rows moved to another split" in result.warnings[0]
    assert_equals_a_clean_build(result, source, **options)
    assert build(source, output, shards=2).decoded == 0


def test_other_pixels_or_full_decode_everything(source, output):
    build(source, output)
    assert build(source, output, size=20).decoded == 40
    class_folders(source, each=1, classes=["ant"])
    full = build(source, output, size=20, full=True)
    assert (full.decoded, metadata(full.path)["classes"]) == (41, ["cat", "dog", "ant"])
    with pytest.raises(shardmill.DataError, match="41 too_small"):
        build(source, output, size=20, min_size=100)


def test_checksum_goes_by_content_alone(tmp_path, output):
    image, other = draw(tmp_path / "in/a/one.bmp", 1), draw(tmp_path / "in/a/two.bmp", 2)
    build(tmp_path / "in", output)
    before = image.stat()
    os.utime(draw(image, 3), ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(other, (5, 5))
    result = build(tmp_path / "in", output, checksum=True)
    assert (result.decoded, result.changes["edited"]) == (1, 1)
    assert not build(tmp_path / "in", output).published


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("damage", ["flip", "delete", "index"])
def test_a_damaged_old_shard_is_rebuilt_from_the_sources(source, output, compression, damage):
    first = build(source, output, shards=2, compression=compression)
    wanted = shard_bytes(first.path)
    shard = next(Path(first.path).glob("train-00000-*"))
    if damage == "flip":
        data = bytearray(shard.read_bytes())
        data[len(data) // 2] ^= 0x10
        shard.write_bytes(data)
    else:
        (shard if damage == "delete" else next(shard.parent.glob("index/*"))).unlink()
    second = build(source, output, shards=2, compression=compression)
    assert (second.version, shard_bytes(second.path)) == ("v0002", wanted)
    assert 1 <= second.decoded < 30
    assert "missing or damaged" in second.warnings[0]


def test_an_earlier_rejection_is_tried_again(source, output):
    draw(source / "cat" / "large.jpg", "large", (300, 300))
    assert build(source, output, max_pixels=10_000).rejections == {"too_many_pixels": 1}
    second = build(source, output)
    assert (second.version, second.rejected, second.decoded) == ("v0002", 0, 1)


def test_an_id_that_names_another_file_of_the_same_size_and_time_is_decoded(tmp_path, output):
    for number, name in enumerate(("one.bmp", "two.bmp")):
        os.utime(draw(tmp_path / name, number), (5, 5))
        (tmp_path / "list.csv").write_text(f"id,path,label\nx,{name},a\n")
        assert build(tmp_path / "list.csv", output, id_column="id").decoded == 1


def test_a_repeated_row_whose_image_breaks_is_a_change(source, output):
    rows = "".join(f"cat/{n:03d}.jpg,cat\n" for n in [0, *range(10)])
    (source / "list.csv").write_text("path,label\n" + rows)
    build(source / "list.csv", output)
    (source / "cat/000.jpg").write_text("junk")
    assert build(source / "list.csv", output).rejections == {"repeated_row": 1, "undecodable": 1}


def test_a_vanished_split_and_a_retyped_column_get_warnings(output):
    rows = [{"id": str(n), "split": "train" if n else "test", "age": n} for n in range(10)]
    build(rows, output, no_image=True, id_column="id")
    rows[1]["age"] = 1.5
    warnings = build(rows[1:], output, no_image=True, id_column="id").warnings
    assert "No record is in test" in warnings[0]
    assert "age (scalar int64, now scalar float)" in warnings[1]


def test_rows_without_images_rebuild(tmp_path, output):
    rows = [{"id": str(n), "question": f"why {n}?"} for n in range(10)]
    options = {"no_image": True, "id_column": "id", "shards": 2}
    build(rows, output, **options)
    assert not build(rows, output, **options).published
    rows[3]["question"] = "how?"
    result = build(rows, output, **options)
    assert records(result.path)["3"]["question"] == [b"how?"]
    assert shardmill.validate(output).records == 10


def test_dedupe_decodes_a_dropped_copy_only_when_it_is_needed(source, output):
    for number in range(3):
        shutil.copy(source / "cat" / "000.jpg", source / "cat" / f"copy{number}.jpg")
    options = {"dedupe": "exact", "shards": 2, "max_rejects": 0}
    first = build(source, output, **options)
    assert (first.decoded, first.reused, first.written) == (43, 0, 40)
    (kept,) = {"cat/000.jpg", *(f"cat/copy{n}.jpg" for n in range(3))} & records(first.path).keys()
    assert [(line["reason"], kept in line["detail"]) for line in lines(first.path)] == [
        ("duplicate", True)
    ] * 3
    assert not build(source, output, **options).published
    draw(source / "dog" / "new.jpg", "new")
    second = build(source, output, **options)
    assert (second.decoded, second.reused, second.rejected) == (1, 40, 3)
    (source / kept).unlink()
    third = build(source, output, **options)
    assert (third.decoded, third.reused, third.rejected) == (1, 40, 2)
    assert_equals_a_clean_build(third, source, **options)
    everything = build(source, output, shards=2)
    assert (everything.decoded, everything.written) == (2, 43)
    assert leftovers(output) == []


def test_dedupe_follows_runner_sharding_without_decoding_again(source, output):
    shutil.copy(source / "cat" / "000.jpg", source / "cat" / "copy.jpg")
    result = build(source, output, dedupe="near", sharding="runner")
    assert (result.decoded, result.written) == (41, 40)
    assert shardmill.validate(output).ok
