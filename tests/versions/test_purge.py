"""A purge leaves no trace of a row, and all else as it was."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

import shardmill
from shardmill import DataError, UsageError
from shardmill.cli.main import main
from shardmill.versions.purged_ids import PurgedIds
from tests.released.cases import STORED
from tests.released.write_stored import unpack
from tests.support import build, draw, leftovers, lines, metadata, records, shard_bytes
from tests.versions.traces import files_of, traces

ALICE = ["alice-é.png", "alice-broken.png", "alice-dark.png", "alice-test.png", "alice-twin.png"]
OPTIONS = {"encoding": "png", "shards": 2, "dedupe": "exact", "max_shrink": "100%"}


def write_manifest(folder, *, moved=False):
    rows = [f"other-{n}.png,{'ab'[n % 2]},train,bob,0.{n}" for n in range(12)]
    rows += [f"{name},a,{'test' if 'test' in name else 'train'},alice,0.1" for name in ALICE]
    rows += ["other-twin.png,b,train,bob,0.0"]
    if moved:
        rows[12] = rows[12].replace("train", "test")
    (folder / "list.csv").write_text("\n".join(["path,label,split,person,score", *rows]))
    return folder / "list.csv"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Alice is in records, rejects, copies, poor images, a warning and unpublished work."""
    root = tmp_path_factory.mktemp("purge")
    for name in [*(f"other-{n}.png" for n in range(12)), ALICE[0], "alice-test.png"]:
        draw(root / name, name)
    shutil.copy(root / "other-0.png", root / "other-twin.png")
    shutil.copy(root / "alice-test.png", root / "alice-twin.png")
    (root / "alice-broken.png").write_text("no image")
    Image.eval(Image.open(draw(root / "alice-dark.png", 1)), lambda v: v // 9).save(
        root / "alice-dark.png"
    )
    build(write_manifest(root), root / "out", dali_index=True, **OPTIONS)
    build(write_manifest(root, moved=True), root / "out", compression="gzip", **OPTIONS)
    with pytest.raises(DataError, match="max-rejects"):
        build(root / "list.csv", root / "out", max_rejects=0, **OPTIONS)
    return root


@pytest.fixture
def output(built, tmp_path):
    return Path(shutil.copytree(built / "out", tmp_path / "out", symlinks=True))


def images_of(version, ids):
    return [record["image/encoded"][0] for id, record in records(version).items() if id in ids]


def purge(output, **options):
    return shardmill.purge(output, **{"yes": True, "quiet": True, **options})


def assert_is_sound(version):
    stored, rejects = metadata(version), lines(version)
    assert shardmill.validate(version).findings == []
    assert stored["rows"] == stored["written"] + stored["rejected"]
    assert (stored["written"], stored["rejected"]) == (len(records(version)), len(rejects))
    assert sum(stored["rejections"].values()) == len(rejects)
    dataset = shardmill.open(version)
    assert sorted(dataset[n].id for n in range(len(dataset))) == sorted(records(version))


def test_nothing_of_the_rows_is_left_and_they_do_not_come_back(built, output):
    versions = [output / "v0001", output / "v0002"]
    before, images = list(map(records, versions)), images_of(versions[0], ALICE)
    held = traces(output, ALICE, images)
    for name in ("dataset.json", "dropped.parquet", "duplicates.jsonl", "quality.jsonl"):
        assert f"v0002/{name}" in held
    for part in (".tfrecord.gz", "a thumbnail", "rejects.jsonl", "/work-", "newest.json"):
        assert any(part in name for name in held)

    result = purge(output, ids=ALICE)
    assert (result.status, result.rows, result.versions) == ("ok", 5, {"v0001": 3, "v0002": 3})
    assert (traces(output, ALICE, images), leftovers(output), result.warnings) == ([], [], [])
    for version, had in zip(versions, before, strict=True):
        assert_is_sound(version)
        assert list(records(version).items()) == [i for i in had.items() if i[0] not in ALICE]
        assert metadata(version)["purged"]["rows"] == 3
        assert "purged of 3 rows" in (version / "report.html").read_text()

    again = build(built / "list.csv", output, compression="gzip", **OPTIONS)
    assert (again.decoded, again.rejections) == (0, {"excluded": 5, "duplicate": 1})
    assert traces(output, ALICE, images) == []
    assert shard_bytes(again.path) == shard_bytes(versions[1])
    for key in ("splits", "rejections", "duplicates", "quality", "statistics"):
        assert metadata(versions[1])[key] == metadata(again.path)[key]
    assert not build(built / "list.csv", output, compression="gzip", **OPTIONS).published
    assert purge(output, ids=ALICE).status == "unchanged"

    offsets = pq.read_table(versions[0] / "index/train-00000-of-00002.parquet").to_pylist()
    dali = (versions[0] / "dali/train-00000-of-00002.idx").read_text()
    assert dali == "".join(f"{row['offset']} {row['length']}\n" for row in offsets)
    (split,) = json.loads((versions[0] / "dataset_info.json").read_text())["splits"]
    assert sum(map(int, split["shardLengths"])) == 12

    shutil.rmtree(output / ".shardmill")  # as after `cp -r out/* elsewhere`
    assert build(built / "list.csv", output, **OPTIONS).rejections["excluded"] == 5


def test_without_yes_it_only_shows(output, tmp_path, capsys):
    (tmp_path / "ids.txt").write_text("alice-test.png\r\nalice-tset.png\n")
    before = files_of(output / ".shardmill"), files_of(output / "v0002")
    assert main(["purge", str(output), "--ids", str(tmp_path / "ids.txt")]) == 0
    shown = capsys.readouterr()
    assert "would purge 1 row" in shown.out
    assert "v0002: 1 record\n" in shown.out
    assert "No version has 1 id that you gave: 'alice-tset.png'" in shown.err
    assert "also in 1 row that this purge leaves: 'alice-twin.png'" in shown.err
    assert (files_of(output / ".shardmill"), files_of(output / "v0002")) == before


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("person == 'alice'", {ALICE[0], "alice-dark.png", "alice-test.png"}),
        ("score == 0.3 and label == 'b'", {"other-3.png"}),
        ("split == 'test'", {ALICE[0], "alice-test.png"}),
        ("id.startswith('alice')", set(ALICE)),
    ],
)
def test_where_finds_rows_in_any_version(output, where, ids):
    result = shardmill.purge(output, where=where)
    assert (result.status, set(result.ids)) == ("dry-run", ids)
    assert any("rejected row" in w for w in result.warnings) == (not where.startswith("id"))


def test_where_passes_over_a_version_that_lacks_its_column(tmp_path):
    rows = [{"id": f"row-{n}", "text": "x"} for n in range(4)]
    build(rows, tmp_path, no_image=True, id_column="id")
    rows = [row | {"consent": n} for n, row in enumerate(rows)]
    build(rows, tmp_path, no_image=True, id_column="id")
    result = purge(tmp_path, where="not consent")
    assert (result.ids, result.versions) == (["row-0"], {"v0001": 1, "v0002": 1})
    assert "not tested on v0001" in result.warnings[0]
    assert purge(tmp_path, where="text == 'x'").rows == 3
    assert_is_sound(tmp_path / "v0001")
    assert metadata(tmp_path / "v0001")["purged"]["rows"] == 4
    more = build([*rows, {"id": "new", "text": "y"}], tmp_path, no_image=True, id_column="id")
    assert (more.written, traces(tmp_path, ["row-"])) == (1, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either --ids"),
        ({"ids": ["a"], "where": "id == 'a'"}, "either --ids"),
        ({"ids": []}, "names no row"),
        ({"ids": [7]}, "list of texts"),
        ({"ids": "absent.txt"}, "--ids .*absent.txt: No such file"),
        ({"ids": ["a"], "yes": "no"}, "True or False"),
        ({"where": "persn == 'alice'"}, "Did you mean 'person'"),
        ({"where": "label != 'c'"}, "no row has the label 'c'"),
    ],
)
def test_what_is_refused(output, options, message):
    with pytest.raises(UsageError, match=message):
        purge(output, **options)
    assert "purged" not in metadata(output / "v0001")


def test_a_damaged_version_is_named_and_the_others_are_purged(output):
    for shard in (output / "v0001").glob("train-*"):
        shard.write_bytes(shard.read_bytes()[:-9])
    shutil.rmtree(output / "v0002" / "index")
    (output / "v0002" / "dropped.parquet").write_text("alice-twin.png")
    with pytest.raises(DataError, match=r"v0001 could not be purged.*is damaged"):
        purge(output, ids=ALICE)
    assert {name.partition("/")[0] for name in traces(output, ALICE)} == {"v0001"}
    assert_is_sound(output / "v0002")
    with pytest.raises(DataError, match="missed a purge"):
        shardmill.rollback(output, 1)


def test_a_folder_that_is_no_version_goes_too(output):
    (output / "v0002" / "dataset.json").unlink()
    assert str(output / "v0002") in purge(output, ids=ALICE).removed
    assert traces(output, ALICE) == []


def test_a_row_that_the_source_itself_rejects_is_not_named_later(tmp_path):
    (tmp_path / "list.jsonl").write_text('{"id": "bob", "n": 1}\n{"id": "alice", "n": 2}\n')
    options = {"no_image": True, "id_column": "id"}
    build(tmp_path / "list.jsonl", tmp_path / "out", **options)
    purge(tmp_path / "out", ids=["alice"])
    rows = [{"id": "bob", "split": "train"}, {"id": "alice", "split": "no/split"}]
    assert build(rows, tmp_path / "clean", **options).rejections == {"bad_row": 1}
    assert build(rows, tmp_path / "out", **options).rejections == {"excluded": 1}
    assert traces(tmp_path / "out", ["alice"]) == []


def test_an_id_is_hidden_only_where_it_stands_whole():
    purged = PurgedIds.of(["cat/1.jpg", "7"])
    text = "/a/cat/1.jpg, 'cat/1.jpg', bobcat/1.jpg, cat/1.jpg2, 17 and 7"
    assert purged.hidden_in(text) == (
        "/a/(purged), '(purged)', bobcat/1.jpg, cat/1.jpg2, 17 and (purged)"
    )


@pytest.mark.parametrize("name", STORED)
def test_what_the_release_wrote_rolls_back_and_is_purged(name, tmp_path):
    unpack(name, tmp_path)
    output, first = tmp_path / "dataset", tmp_path / "dataset" / "v0001"
    had, stored = records(first), shard_bytes(first)
    shutil.copytree(first, output / "v0002")
    assert shard_bytes(shardmill.rollback(output, "v0001", quiet=True).path) == stored
    gone = max(had, key=lambda id: (len(id), id))
    assert purge(output, ids=[gone]).versions == {"v0001": 1, "v0002": 1, "v0003": 1}
    assert traces(output, [gone]) == []
    for version in (first, output / "v0003"):
        assert_is_sound(version)
        assert records(version) == {id: record for id, record in had.items() if id != gone}


def test_damaged_metadata_keeps_no_other_version_from_being_purged(output):
    (output / "v0001" / "dataset.json").write_text("{")
    with pytest.raises(DataError, match="v0001 could not be purged"):
        purge(output, ids=ALICE)
    assert traces(output / "v0002", ALICE) == []
    (output / "v0001").rename(output / "v0001.bak")
    warnings = purge(output, ids=["other-1.png"]).warnings
    assert any(warning.startswith("A purge leaves v0001.bak in") for warning in warnings)


def test_a_number_in_a_condition_is_not_taken_for_a_purged_id(tmp_path):
    rows = [{"id": n, "age": n, "label": "a"} for n in range(16, 22)]
    path = build(rows, tmp_path, no_image=True, id_column="id", where="age >= 18").path
    assert purge(tmp_path, ids=["18"]).rows == 1
    assert metadata(path)["options"]["where"] == "age >= 18"
