"""What every `Location` promises, on a disk, on S3 and on GCS."""

import errno
import io
import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardmill.model.errors import EnvironmentFailure
from shardmill.storage import bucket, lease, locate

NOISE = random.Random(0).randbytes(700_000)


def test_a_file_comes_back_by_every_way_of_reading(root):
    file = root / "a/b.bin"
    file.write_bytes(NOISE)
    assert file.read_bytes() == NOISE
    assert pickle.loads(pickle.dumps(file)).read_bytes() == NOISE
    assert locate(str(file)) == file
    with file.open() as opened:
        assert opened.read() == NOISE
    with file.local_copy() as path:
        assert path.endswith("b.bin")
        assert Path(path).read_bytes() == NOISE
    assert (file.info().size, file.is_dir()) == (len(NOISE), False)
    assert (file.parent.info(), file.parent.is_dir()) == (None, True)


def test_an_empty_file_is_a_file(root):
    file = root / "empty"
    file.write_bytes(b"")
    with file.open() as opened:
        assert (file.info().size, file.read_bytes(), opened.read()) == (0, b"", b"")


def test_what_is_absent(root):
    (root / "prefix-of-a-name").write_bytes(b"x")
    absent = root / "prefix"
    assert (absent.info(), absent.is_dir()) == (None, False)
    assert [*absent.children(), *absent.walk()] == []
    for read in (absent.read_bytes, absent.open, lambda: absent.copy_to(root / "copy")):
        with pytest.raises(FileNotFoundError):
            read()
    absent.delete()
    absent.delete_tree()
    assert [name for name, _ in root.walk()] == ["prefix-of-a-name"]


def test_a_folder_cannot_be_read_as_a_file(root):
    (root / "folder/file").write_bytes(b"x")
    with pytest.raises(OSError):
        (root / "folder").read_bytes()


@pytest.mark.parametrize(
    "name", ["x" * 2000, "nul\0.jpg", "\udcff.jpg"], ids=["long", "nul", "raw"]
)
def test_an_impossible_name_is_the_fault_of_one_file(root, name):
    assert (root / name).info() is None
    with pytest.raises(OSError):
        (root / name).read_bytes()


def test_names_are_taken_literally(root):
    names = ["a b.jpg", "a+b.jpg", "a%20b.jpg", "what?.jpg", "#1.jpg", "猫/é.jpg", "a&b=[c]*.jpg"]
    for name in names:
        (root / name).write_bytes(name.encode())
        (root / name).copy_to(root / "copies" / name)
    assert sorted(name for name, _ in (root / "copies").walk()) == sorted(names)
    assert [(root / "copies" / name).read_bytes().decode() for name in names] == names


def test_dots_in_a_manifests_path_are_resolved(root):
    (root / "images/a.jpg").write_bytes(b"a")
    (root / "lists/all.csv").write_bytes(b"")
    assert (root / "lists" / "../images/./a.jpg").read_bytes() == b"a"
    assert locate(f"{root}/lists/../images/") == root / "images"


def test_listings_span_pages_and_agree_on_fingerprints(root, monkeypatch):
    monkeypatch.setattr(bucket, "PAGE", 3)
    names = [f"{n}.jpg" for n in range(7)] + ["a/1.jpg", "a/deep/2.jpg", "a-b/3.jpg", "b/4.jpg"]
    for name in names:
        (root / name).write_bytes(name.encode())
    assert sorted(root.walk()) == sorted((name, (root / name).info()) for name in names)
    children = list(root.children())
    assert sorted((child.name, child.is_dir) for child in children) == [
        *((name, False) for name in names[:7]),
        *((name, True) for name in ("a", "a-b", "b")),
    ]
    for child in children:
        assert child.info == (None if root.is_local else (root / child.name).info())
    (root / "a").delete_tree()
    assert sorted(name for name, _ in root.walk()) == [*names[:7], "a-b/3.jpg", "b/4.jpg"]
    root.delete_tree()
    assert list(root.walk()) == []


def test_the_fingerprint_changes_with_content_of_the_same_size(root):
    file = root / "file"
    file.write_bytes(b"one")
    if root.is_local:
        os.utime(file.path, (1, 1))  # Two writes can fall into one tick of the clock.
    before = file.info()
    file.write_bytes(b"two")
    assert file.info().fingerprint != before.fingerprint


def test_the_size_limit(root):
    (root / "file").write_bytes(b"12345")
    assert (root / "file").read_bytes(limit=5) == b"12345"
    with pytest.raises(OSError) as raised:
        (root / "file").read_bytes(limit=4)
    assert raised.value.errno == errno.EFBIG


def test_seeks_and_reads_match_a_file_in_memory(root):
    (root / "file").write_bytes(NOISE)
    model, chance = io.BytesIO(NOISE), random.Random(1)
    with (root / "file").open() as file:
        for _ in range(60):
            position = chance.randrange(len(NOISE) + 1000)
            offset, whence = chance.choice(
                [(position, 0), (position - model.tell(), 1), (position - len(NOISE), 2), (0, 1)]
            )
            assert file.seek(offset, whence) == model.seek(offset, whence)
            size = chance.choice([0, 1, 12, 9000, 200_000])
            assert file.read(size) == model.read(size)
            assert file.readline() == model.readline()
            assert file.tell() == model.tell()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(root):
    file = root / "file"
    file.write_bytes(b"old")
    with pytest.raises(KeyError), file.writing() as path:
        Path(path).write_bytes(b"half")
        raise KeyError
    assert (file.read_bytes(), len(list(root.walk()))) == (b"old", 1)
    assert not os.path.exists(path)


def test_writers_at_once_leave_one_whole_file(root):
    contents = [bytes([n]) * 300_000 for n in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map((root / "file").write_bytes, contents))
    assert (root / "file").read_bytes() in contents
    assert len(list(root.walk())) == 1


def test_create_never_replaces(root):
    (root / "file").create(b"first")
    for data in (b"first", b"second"):
        with pytest.raises(FileExistsError):
            (root / "file").create(data)
    assert (root / "file").read_bytes() == b"first"


@pytest.mark.parametrize("link", [False, True])
def test_a_copy_outlives_its_source(root, link, tmp_path):
    (root / "from").write_bytes(NOISE)
    targets = [root / "deep/to", locate(tmp_path / "elsewhere")]
    for target in targets:
        (root / "from").copy_to(target, link=link)
    (root / "from").delete()
    assert [target.read_bytes() for target in targets] == [NOISE, NOISE]


def test_a_lease_keeps_others_out_until_it_ends(root, monkeypatch):
    monkeypatch.setattr(lease, "TERM_SECONDS", 10.0)
    lock = root / "lock"
    with lock.lease("the first build") as held:
        with pytest.raises(EnvironmentFailure, match="the first build"), lock.lease("another"):
            pass
        held.confirm()
    with lock.lease("the next build") as held:
        held.confirm()
