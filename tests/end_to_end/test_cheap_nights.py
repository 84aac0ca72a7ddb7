"""What a rebuild may skip, and what it may not."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import shardmill
from tests.support import build, class_folders, draw, metadata, run, shard_bytes, with_startup_code

WATCH = """
    import sys

    def watch(module, name, count):
        def noted(*arguments, real=getattr(module, name)):
            with open({log!r}, "a") as log:
                log.write(f"{{name}}\\n" * count(*arguments))
            return real(*arguments)

        setattr(module, name, noted)

    if "shardmill.writing.chunk" in sys.orig_argv:
        from shardmill.writing import earlier
        watch(earlier, "parse_example", lambda record: 1)
    if "shardmill.validation.shard" in sys.orig_argv:
        from shardmill.validation import conditions
        watch(conditions, "decoded_shapes", lambda *arguments: len(arguments[-1]))
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    """Returns how many earlier records were parsed, and images validated, since the last call."""
    log = tmp_path / "log"
    code = WATCH.format(log=str(log))
    monkeypatch.setenv(*with_startup_code(tmp_path / "startup", code).popitem())

    def taken():
        lines = log.read_text().split()
        log.write_text("")
        return lines.count("parse_example"), lines.count("decoded_shapes")

    return taken


def index_bytes(version):
    return {file.name: file.read_bytes() for file in Path(version, "index").iterdir()}


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_only_what_changed_is_parsed_or_decoded(tmp_path, work, compression):
    source = class_folders(tmp_path / "in")
    labels = {path.relative_to(source): path.parent.name for path in sorted(source.glob("*/*"))}

    def built(output):
        table = "".join(f"{path},{label}\n" for path, label in labels.items())
        (source / "labels.csv").write_text(f"path,label\n{table}")
        options = ["--size=32", "--shards=4", f"--compression={compression}"]
        assert run("build", source / "labels.csv", tmp_path / output, *options).returncode == 0
        return tmp_path / output / "latest"

    built("out")
    assert work() == (0, 20)
    draw(source / "cat/003.jpg", 99)
    labels[Path("cat/007.jpg")] = "dog"
    night = built("out")
    assert work() == (1, 1)
    assert run("validate", night).returncode == 0
    assert work() == (0, 20)
    clean = built("clean")
    assert shard_bytes(night) == shard_bytes(clean)
    assert index_bytes(night) == index_bytes(clean)
    assert metadata(night)["pixel_std"] == metadata(clean)["pixel_std"]


@pytest.mark.parametrize(
    "change", [{"labels": ["dog", "cat"]}, {"rename": {"image/class/label": "y"}}]
)
def test_a_record_that_would_be_another_is_made_again(tmp_path, change):
    source = class_folders(tmp_path / "in", 3)
    build(source, tmp_path / "out", size=32)
    night = build(source, tmp_path / "out", size=32, **change)
    assert night.decoded == 0
    clean = build(source, tmp_path / "clean", size=32, **change)
    assert shard_bytes(night.path) == shard_bytes(clean.path)


@pytest.mark.parametrize("edited", [0, 1])
def test_points_of_a_mirrored_photo_follow_a_new_pairing(tmp_path, edited):
    def photo(name, level):
        exif = Image.Exif()
        exif[0x0112] = 5
        Image.new("RGB", (60, 40), (level, 0, 0)).save(tmp_path / name, exif=exif)

    coco = {"categories": [{"id": 1, "name": "cat", "keypoints": ["a", "b"]}]}
    coco["images"] = [{"id": n, "file_name": f"{n}.jpg", "width": 60, "height": 40} for n in (1, 2)]
    shape = {"category_id": 1, "bbox": [5, 5, 40, 30], "keypoints": [10, 10, 2, 30, 20, 2]}
    coco["annotations"] = [{"id": n, "image_id": n, **shape} for n in (1, 2)]
    (source := tmp_path / "coco.json").write_text(json.dumps(coco))
    photo("1.jpg", 10)
    photo("2.jpg", 90)
    first = build(source, tmp_path / "out", task="keypoints", swap_points="none")
    for _ in range(edited):
        photo("1.jpg", 200)
    night, clean = (
        build(source, tmp_path / name, task="keypoints", swap_points="a=b")
        for name in ("out", "clean")
    )
    assert shard_bytes(night.path) == shard_bytes(clean.path) != shard_bytes(first.path)


def test_a_sound_record_of_another_image_is_not_taken(tmp_path):
    """Raw records are all as long, so the other dataset's fit this index exactly."""
    source, options = class_folders(tmp_path / "in", 3), {"size": 8, "encoding": "raw"}
    first = build(source, tmp_path / "out", **options)
    other = shutil.copytree(source, tmp_path / "other")
    draw(other / "cat/001.jpg", 99)
    (shard,) = Path(build(other, tmp_path / "other-out", **options).path).glob("*.tfrecord")
    sound = shard_bytes(first.path)
    shutil.copy(shard, first.path)
    night = build(source, tmp_path / "out", **options)
    assert (night.decoded, shard_bytes(night.path)) == (1, sound)


def test_an_image_that_reuse_spoils_is_decoded_and_found(tmp_path, monkeypatch):
    source = class_folders(tmp_path / "in", 3)
    build(source, tmp_path / "out", size=32)
    code = """
        import sys
        if "shardmill.writing.chunk" in sys.orig_argv:
            from shardmill.writing import earlier
            real = earlier.PreparedImage
            earlier.PreparedImage = lambda image, *rest: real(image[:-30], *rest)
    """
    monkeypatch.setenv(*with_startup_code(tmp_path / "startup", code).popitem())
    with pytest.raises(shardmill.DataError, match="failed validation"):
        build(source, tmp_path / "out", size=32, labels=["dog", "cat"])


def test_an_index_that_lacks_a_column_is_not_reused(tmp_path):
    source = class_folders(tmp_path / "in", 2)
    (file,) = Path(build(source, tmp_path / "out").path, "index").iterdir()
    pq.write_table(pa.table(pq.read_table(file).drop_columns("pixel_sums")), file)
    night = build(source, tmp_path / "out")
    assert night.decoded == 4
    assert "damaged" in night.warnings[0]
