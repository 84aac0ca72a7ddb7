import json
import random
import re
import shlex
from dataclasses import replace

import pytest

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Reason
from shardmill.model.rows import Extent
from shardmill.options import ImageOptions, SourceOptions
from shardmill.sources import open_source
from shardmill.storage.archives.opened import close_archives
from shardmill.writing.fetch import read_image
from tests.conftest import SHARED_DATA
from tests.sources.packing import pack
from tests.sources.planned import plan, refusal
from tests.sources.reading import Distant, read_items

LAYOUTS = sorted({f.parent.name for f in SHARED_DATA.glob("layouts/*/EXPECTED.txt")} - {"archives"})
PETS = {f"{name}/{n}.jpg": f"{name}{n}".encode() for name in ("cat", "dog") for n in range(3)}


@pytest.fixture(autouse=True)
def _closed():
    yield
    close_archives()


def content(image):
    data = image if image is None else read_image(image, ImageOptions())
    return data.tobytes() if hasattr(data, "shape") else data


def outcome(words, folder, root):
    """Returns all that a command's plan holds, with its paths moved from `folder` to `root`."""
    words = [f"{root}/{word}" if (folder / word).exists() else word for word in words]
    try:
        planned = plan(shlex.join(words))
    except UsageError as error:
        return str(error).replace(f"{root}!", str(root)).replace(str(root), "").replace("'", "")
    rows = [
        replace(row, image=content(row.image), mask=content(row.mask), fingerprint=None)
        for row in planned.rows
    ]
    return planned.format, planned.classes, planned.rejected, rows


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_read_in_an_archive_as_in_its_folder(data, name, tmp_path):
    folder = data / "layouts" / name
    command = re.match(r"Command: shardmill build (.*)", (folder / "EXPECTED.txt").read_text())[1]
    kind = ("zip", "tar", "tar.gz")[LAYOUTS.index(name) % 3]
    archive, words = pack(tmp_path / f"{name}.{kind}", folder), shlex.split(command)
    assert outcome(words, folder, archive) == outcome(words, folder, folder)


def test_flags_reach_into_archives(tmp_path, read):
    table = "name,weight\n" + "".join(f"{name},{len(name)}\n" for name in PETS)
    archive = pack(
        tmp_path / "pets.zip", {f"all/{k}": v for k, v in PETS.items()} | {"w.csv": table}
    )
    joined = read(f"{archive}/all", pattern="{label}/{n}.jpg", join=[f"{archive}/w.csv"])
    assert joined.labels == {name: (name[:3],) for name in PETS}
    assert joined.values[1] == {"n": [1], "weight": [9]}
    (tmp_path / "labels.csv").write_text("path,label\ncat/1.jpg,tabby\n")
    rooted = read(tmp_path / "labels.csv", image_root=f"{archive}/all")
    assert list(map(content, rooted.images)) == [b"cat1"]
    with pytest.raises(UsageError, match=r"does not exist. Did you mean 'all'"):
        read(f"{archive}/al")


def test_workers_list_and_read_an_archive_in_parts(tmp_path):
    files = {f"c{n % 5}/{n}.jpg": b"%d" % n for n in range(200)}
    workers = Distant(4, fewest_rows=10)
    rows = read_items(open_source(pack(tmp_path / "x.tgz", files), SourceOptions()), workers)
    assert {row.id: content(row.image) for row in rows} == files
    assert len(workers.parts) > 3


def test_a_folder_with_images_or_a_manifest_is_not_changed_by_archives(root, write, read, tmp_path):
    pack(root / "shard.tar", {"1.jpg": b"1", "1.cls": b"0"})
    write("broken.zip"), write("old.tfrecord")
    (tmp_path / "far.jpg").touch()
    manifest = write("train.csv", "path,label\n../far.jpg,cat\n")
    assert read(root).labels == {"../far.jpg": ("cat",)}
    manifest.unlink(), write("cat/1.jpg"), write("dog/2.jpg")
    assert read(root).labels == {"cat/1.jpg": ("cat",), "dog/2.jpg": ("dog",)}


def test_a_folder_of_archives_offers_each_reading(root):
    for name in ("cat", "dog"):
        pack(root / f"{name}.tar", {"1.jpg": name.encode()})
    _, offered = refusal(f"{root} out")
    assert [line.split()[2] for line in offered[:2]] == [f"{root}/cat.tar", f"{root}/dog.tar"]
    assert plan(offered[2]).classes == ["cat", "dog"]
    assert sorted(row.id for row in plan(offered[3]).rows) == ["cat.tar/1.jpg", "dog.tar/1.jpg"]


def test_tars_in_a_tar_are_classes_as_in_imagenet(tmp_path, read):
    inner = {
        f"{name}.tar": pack(
            tmp_path / "x.tar", {f"{name}_1.JPEG": name.encode() * 3000}
        ).read_bytes()
        for name in ("n01", "n02")
    }
    found = read(pack(tmp_path / "train.tar", inner), pattern="{label}.tar/{}")
    assert {row.labels[0]: content(row.image)[:3] for row in found.rows} == {
        "n01": b"n01",
        "n02": b"n02",
    }


def shard(keys, **more):
    files = {}
    for key in keys:
        files[f"{key}.jpg"] = random.Random(key).randbytes(5000)
        files |= {f"{key}.{ending}": make(key).encode() for ending, make in more.items()}
    return files


def test_webdataset_with_labels_captions_and_fields(root, read):
    more = {"cls": lambda k: f"{k % 2}\n", "txt": "photo {}".format, "json": '{{"w": {}}}'.format}
    pack(root / "train-000.tar", shard(range(3), **more))
    pack(root / "val-000.tar.gz", shard(range(2), **more))
    found = read(root)
    assert found.source.format == "webdataset"
    assert found.placed["train-000.tar/1.jpg"] == ("train", "1")
    assert found.placed["val-000.tar.gz/0.jpg"] == ("validation", "0")
    assert found.values[2] == {"caption": [b"photo 2"], "w": [2]}
    assert [type(image) for image in found.images] == [Extent] * 3 + [bytes] * 2
    assert list(map(content, found.images[:3])) == list(shard(range(3)).values())
    assert len(read(f"{root}/train-*.tar").rows) == 3
    for options in ({}, {"source_format": "webdataset"}):
        assert read(root / "train-000.tar", **options).values == found.values[:3]
    assert set(read(f"{root}/train-*.tar", id_column="w").labels) == {"0", "1", "2"}


def test_webdataset_is_read_in_parts_and_accounts_for_each_sample(root):
    for n in range(6):
        keys = range(10 * n, 10 * n + 10)
        files = shard(keys, json=lambda k: json.dumps({"label": "ab"[k % 2]}), npy=str)
        pack(root / f"{n}.tar", files | ({"55.json": b"{", "lone.json": b"{}"} if n == 5 else {}))
    source, workers = open_source(root, SourceOptions()), Distant(3, fewest_rows=10)
    items = read_items(source, workers)
    assert len(workers.parts) > 2
    assert len({item.id for item in items}) == len(items) == 61
    bad = [item.reason for item in items if hasattr(item, "reason")]
    assert bad == [Reason.BAD_ANNOTATION, Reason.BAD_ROW]
    assert source.warnings == ["Members that end in .npy are not read."]


def test_a_cut_shard_stops_the_build(root, read):
    archive = pack(root / "0.tar", shard(range(4), cls=str))
    archive.write_bytes(archive.read_bytes()[:13312])
    with pytest.raises(UsageError, match=r"0\.tar is cut short"):
        read(root)


def test_the_archives_among_the_layouts(data):
    folder = data / "layouts/archives"
    assert plan(f"{folder}/pets.tar.gz out").classes == ["cat", "dog"]
    assert sorted(row.class_ids for row in plan(f"{folder}/wds out").rows) == [(0,), (1,)]
