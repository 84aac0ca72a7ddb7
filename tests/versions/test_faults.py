"""Files that are lost, and changes that are easily missed."""

import os
import shutil
from pathlib import Path

import pytest

import shardmill
from shardmill import DataError
from tests.support import build, class_folders, draw, metadata, records

STRATIFIED = {"split": "train=0.6,test=0.4", "stratify": True}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("faults")
    build(class_folders(root / "in", each=6), root / "out", **STRATIFIED)
    class_folders(root / "in", each=4, classes=["ant"])
    build(root / "in", root / "out", **STRATIFIED)
    return root


@pytest.fixture
def source(built, tmp_path):
    return Path(shutil.copytree(built / "in", tmp_path / "in"))


@pytest.fixture
def output(built, tmp_path):
    return Path(shutil.copytree(built / "out", tmp_path / "out", symlinks=True))


def places(version):
    return {
        id: (split, record["image/class/label"])
        for split in metadata(version)["splits"]
        for id, record in records(version, split).items()
    }


def as_the_release_left_it(output):
    shutil.rmtree(output / ".shardmill" / "history")


@pytest.mark.parametrize("lost", ["v0002", "v0002/dataset.json", "v0001 v0002"])
def test_a_lost_version_frees_no_name_id_or_split(source, output, lost):
    before = places(output / "v0002")
    for path in (output / name for name in lost.split()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    class_folders(source, each=8, classes=["aardvark", "ant"])
    result = build(source, output, **STRATIFIED)
    assert result.version == "v0003"
    assert metadata(result.path)["classes"] == ["cat", "dog", "ant", "aardvark"]
    assert before.items() <= places(result.path).items()
    assert str(output / "v0002") in result.warnings[0]
    assert build(source, output, **STRATIFIED).warnings == []


def test_the_releases_link_tells_of_a_deleted_version(source, output):
    as_the_release_left_it(output)
    shutil.rmtree(output / "v0002")
    shutil.rmtree(source / "ant")
    unchanged = build(source, output, **STRATIFIED)
    assert (unchanged.version, "are not known" in unchanged.warnings[0]) == ("v0001", True)
    assert build(source, output, seed=1).version == "v0003"


def test_the_only_versions_metadata_is_restored(source, output):
    shutil.rmtree(output / "v0001")
    had = (output / "v0002" / "dataset.json").read_bytes()
    (output / "v0002" / "dataset.json").unlink()
    result = build(source, output, **STRATIFIED)
    assert (result.status, result.decoded) == ("unchanged", 0)
    assert "It was restored" in result.warnings[0]
    assert (output / "v0002" / "dataset.json").read_bytes() == had


def test_without_a_history_the_classes_are_recovered_or_the_build_stops(source, output):
    as_the_release_left_it(output)
    shutil.rmtree(output / "v0001")
    (output / "v0002" / "dataset.json").unlink()
    with pytest.raises(DataError, match=r"dataset\.json is missing.*--labels naming its labels"):
        build(source, output, **STRATIFIED)
    (output / "v0002" / "assignments.parquet").unlink()
    result = build(source, output)
    assert (result.version, metadata(result.path)["classes"]) == ("v0003", ["cat", "dog", "ant"])


@pytest.mark.parametrize("lost", ["index", "index and a shard"])
def test_the_gates_work_without_the_last_index(source, output, lost):
    shutil.rmtree(output / "latest" / "index")
    if "shard" in lost:
        next((output / "v0002").glob("test-*")).unlink()
    (source / "cat" / "new.jpg").write_text("no image")
    (source / "cat" / "000.jpg").write_text("no image")
    refused = 2 if "shard" in lost else 1
    with pytest.raises(DataError, match=f"pass --max-new-rejects {refused}"):
        build(source, output, max_new_rejects=0, **STRATIFIED)
    result = build(source, output, max_new_rejects="50%", **STRATIFIED)
    kinds = {"added": 0, "removed": 1, "edited": 0, "relabelled": 0, "moved": 0}
    known = {"since": "v0002", **kinds, "classes_added": []}
    assert (result.version, result.changes) == ("v0003", None if "shard" in lost else known)


def test_swapped_labels_are_told_or_refused(source, tmp_path):
    def listed(*labels):
        rows = zip(("cat", "dog"), labels, strict=True)
        return [{"path": f"{a}/00{n}.jpg", "label": b} for a, b in rows for n in range(6)]

    output, options = tmp_path / "out", {"image_root": source}
    build(listed("cat", "dog"), output, **options)
    with pytest.raises(DataError, match=r"12 rows of v0001 .* pass --max-relabelled 12"):
        build(listed("dog", "cat"), output, max_relabelled="50%", **options)
    (warning,) = build(listed("dog", "cat"), output, **options).warnings
    assert warning.startswith("12 of the 12 rows of v0001 are relabelled")
    assert build(listed("cat", "dog"), output, max_relabelled=12, **options).warnings == []


def test_class_folders_that_swap_names_are_relabelled_too(source, output):
    for old, new in (("cat", "was cat"), ("dog", "cat"), ("was cat", "dog")):
        (source / old).rename(source / new)
    (source / "ant" / "000.jpg").rename(source / "ant" / "renamed.jpg")
    (source / "ant" / "001.jpg").rename(source / "cat" / "was ant.jpg")
    with pytest.raises(DataError, match="13 images under another id"):
        build(source, output, max_relabelled=12, **STRATIFIED)
    result = build(source, output, **STRATIFIED)
    assert result.changes["renamed_and_relabelled"] == 13
    assert "13 of the 16 rows of v0002 are relabelled" in result.warnings[0]


def test_files_of_one_size_and_time_that_swap_names_are_seen(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    for name in "abc":
        os.utime(draw(source / "cat" / f"{name}.bmp", name), (5, 5))
    first = records(build(source, output).path)
    for old, new in ("ax", "ba", "xb"):
        (source / "cat" / f"{old}.bmp").rename(source / "cat" / f"{new}.bmp")
    result = build(source, output)
    assert (result.decoded, result.changes["edited"]) == (2, 2)
    assert records(result.path)["cat/a.bmp"]["image/encoded"] == first["cat/b.bmp"]["image/encoded"]
    os.utime(draw(source / "cat" / "c.bmp", "edited in place"), (5, 5))
    assert build(source, output).decoded == 1
    for copy in (shutil.copy2, shutil.copyfile):
        copied = shutil.copytree(source, tmp_path / copy.__name__, copy_function=copy)
        assert build(copied, output).status == "unchanged"
    assert shardmill.history(output)[-1].version == "v0003"
