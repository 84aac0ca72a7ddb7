import errno
import io
import os
import random
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile

import pyarrow as pa
import pytest

from shardmill.model.errors import UsageError
from shardmill.storage import locate
from shardmill.storage.access import access_settings
from shardmill.storage.archives import members, opened, zips
from shardmill.storage.archives.opened import close_archives, open_archive
from tests.sources.packing import pack

FILES = {
    "a/one.jpg": random.Random(1).randbytes(3000),
    "a/deep/é ü.txt": b"text " * 5000,
    "empty": b"",
    f"{'long' * 40}/name.png": b"x",
}
KINDS = ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz"]


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    close_archives()


def contents(archive):
    open_archive(str(archive), anew=True)
    root = locate(f"{archive}!")
    return {name: (root / name).read_bytes() for name, _ in root.walk()}


def warnings(archive):
    return " ".join(open_archive(str(archive)).index.warnings())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("in_memory", [10, 1 << 20])
def test_an_archive_is_the_folder_that_it_holds(tmp_path, kind, in_memory, monkeypatch):
    monkeypatch.setattr(opened, "_MOST_IN_MEMORY", in_memory)
    archive = pack(tmp_path / f"x.{kind}", FILES)
    assert contents(archive) == FILES
    root, data = locate(f"{archive}!/"), FILES["a/one.jpg"]
    assert (root.name, root.parent, root.is_dir()) == ("x", locate(tmp_path), True)
    assert [child[:2] for child in (root / "a").children()] == [("deep", True), ("one.jpg", False)]
    file = locate(f"{archive}!/a/deep/../one.jpg")
    assert (file.read_range(2990, 50), file.parent.parent) == (data[2990:], root)
    with file.open() as stream:
        assert (stream.seek(-5, os.SEEK_END), stream.read()) == (2995, data[-5:])
    with file.local_copy() as path, open(path, "rb") as copy:
        assert copy.read() == data
    with pytest.raises(OSError, match="3,000 bytes") as error:
        file.read_bytes(100)
    assert error.value.errno == errno.EFBIG
    with pytest.raises(FileNotFoundError):
        (root / "a/two.jpg").read_bytes()
    with pytest.raises(UsageError, match="never written"):
        (root / "new").write_bytes(b"")
    assert locate(f"{archive}!/../beside.jpg") == locate(tmp_path / "beside.jpg")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_each_method_of_a_zip(tmp_path, method):
    assert contents(pack(tmp_path / "x.zip", FILES, method)) == FILES


def test_zip64_a_comment_a_prefix_and_members_of_many_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    monkeypatch.setattr(zips, "_CHUNK", 10)
    archive = pack(tmp_path / "x.zip", FILES)
    with zipfile.ZipFile(archive, "a") as packed:
        packed.comment = b"a comment"
    assert b"PK\6\6" in archive.read_bytes()
    archive.write_bytes(b"#!/bin/sh\n" + archive.read_bytes())
    assert contents(archive) == FILES


def test_zstandard_joined_tars_a_wrong_suffix_and_one_archive_in_another(tmp_path):
    plain = pack(tmp_path / "x.tar", FILES).read_bytes()
    (tmp_path / "x.tar.zst").write_bytes(pa.compress(plain, "zstd", asbytes=True))
    assert contents(tmp_path / "x.tar.zst") == FILES
    (tmp_path / "both.tar").write_bytes(plain + pack(tmp_path / "y.tar", {"b": b"2"}).read_bytes())
    assert contents(tmp_path / "both.tar") == FILES | {"b": b"2"}
    assert contents(pack(tmp_path / "x.tgz", FILES).rename(tmp_path / "gzipped.tar")) == FILES
    outer = pack(tmp_path / "outer.zip", {"in.zip": pack(tmp_path / "x.zip", FILES).read_bytes()})
    assert contents(f"{outer}!/in.zip") == FILES


def test_names_as_windows_and_macos_write_them(tmp_path):
    archive = tmp_path / "x.zip"
    with zipfile.ZipFile(archive, "w") as packed:
        for name in ("cat\\1.jpg", "QQ.jpg", "Z.jpg"):
            header = zipfile.ZipInfo(name)
            header.create_system = 0
            packed.writestr(header, b"1")
    data = archive.read_bytes().replace(b"QQ.", "é.".encode()).replace(b"Z.jpg", b"\x81.jpg")
    archive.write_bytes(data)
    assert set(contents(archive)) == {"cat/1.jpg", "é.jpg", "ü.jpg"}
    assert "code page 437: 1 member, such as 'ü.jpg'" in warnings(archive)


def test_a_fingerprint_is_of_the_content_alone(tmp_path):
    def fingerprint(name, data):
        contents(archive := pack(tmp_path / name, {"other": name.encode(), "a": data}))
        return locate(f"{archive}!/a").info().fingerprint

    assert len({fingerprint(f"x.{kind}", b"same") for kind in KINDS}) == 1
    assert fingerprint("x.tar", b"same") != fingerprint("x.tar", b"sane")


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_is_refused_wherever_it_is_cut(tmp_path, kind):
    whole = pack(tmp_path / f"x.{kind}", FILES).read_bytes()
    end = len(whole.rstrip(b"\0")) + 511 if kind == "tar" else len(whole)
    for length in {*range(512, end + 1, 1536), *range(7, end, end // 9), end - 1} - {len(whole)}:
        (cut := tmp_path / f"{length}.{kind}").write_bytes(whole[:length])
        with pytest.raises(UsageError, match=r"cut short or damaged.*download it again"):
            contents(cut)


def test_a_tar_with_a_broken_header_does_not_just_end(tmp_path):
    data = bytearray(pack(tmp_path / "x.tar", {"a": b"1", "b": b"2"}).read_bytes())
    data[1024] ^= 1
    (tmp_path / "x.tar").write_bytes(data)
    with pytest.raises(UsageError, match="bad checksum at byte 1,024"):
        contents(tmp_path / "x.tar")


def changed_entry(archive, at, new):
    data = bytearray(archive.read_bytes())
    start = data.index(b"PK\1\2") + at
    data[start : start + len(new)] = new
    archive.write_bytes(data)
    return archive


@pytest.mark.parametrize(
    ("at", "new", "cause"),
    [(8, b"\1", "encrypted.*password"), (10, b"\x09", "Deflate64"), (42, b"\0\0\0\x7f", "past")],
)
def test_a_zip_that_cannot_be_unpacked(tmp_path, at, new, cause):
    with pytest.raises(UsageError, match=cause):
        contents(changed_entry(pack(tmp_path / "x.zip", FILES), at, new))


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b"<!DOCTYPE html>", "web page")])
def test_a_failed_download(tmp_path, data, cause):
    (tmp_path / "x.zip").write_bytes(data)
    with pytest.raises(UsageError, match=cause):
        contents(tmp_path / "x.zip")


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_that_is_larger_than_stated_is_that_files_fault(tmp_path, method):
    archive = pack(tmp_path / "x.zip", {"a": bytes(100_000), "b": b"sound"}, method)
    root = locate(f"{changed_entry(archive, 24, struct.pack('<L', 10))}!")
    with pytest.raises(OSError, match="Damaged in its archive"):
        (root / "a").read_bytes()
    assert (root / "b").read_bytes() == b"sound"


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_a_bomb_is_refused_and_leaves_nothing(tmp_path, kind, temporary, monkeypatch):
    monkeypatch.setattr(members, "ALWAYS_ALLOWED", 1_000_000)
    with pytest.raises(UsageError, match=r"expands to over 1,000,000. The limit is 100 times"):
        contents(pack(tmp_path / f"x.{kind}", {str(n): bytes(600_000) for n in range(3)}))
    assert not list(temporary.iterdir())


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_a_name_is_never_a_path(tmp_path, kind):
    names = [("../up", b"1"), (f"{tmp_path}/root", b"2"), ("./a//b", b"3"), ("a/b", b"4")]
    archive = pack(tmp_path / "in" / f"x.{kind}", names)
    assert contents(archive) == {"up": b"1", f"{tmp_path}/root"[1:]: b"2", "a/b": b"4"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "tmp"]
    assert "2 members, such as '../up'" in warnings(archive)
    assert "replaces 1 member, such as 'a/b'" in warnings(archive)
    for files in ({"a": b"", "a/b": b""}, {"a/b": b"", "a": b""}, {"y.zip!/a": b""}):
        with pytest.raises(UsageError, match=r"has (both )?a file"):
            contents(pack(archive, files))


def test_links_lead_only_to_files_of_the_archive(tmp_path):
    (tmp_path / "secret").write_text("outside")
    links = {
        "b/soft": (tarfile.SYMTYPE, "../a/file"),
        "a/file": b"1",
        "hard": (tarfile.LNKTYPE, "a/file"),
        "out": (tarfile.SYMTYPE, str(tmp_path / "secret")),
        "up": (tarfile.SYMTYPE, "../secret"),
        "loop": (tarfile.SYMTYPE, "loop"),
    }
    archive = pack(tmp_path / "x.tar", links)
    assert contents(archive) == dict.fromkeys(("a/file", "b/soft", "hard"), b"1")
    assert "3 members" in warnings(archive)
    with pytest.raises(UsageError, match="a link to a folder, c"):
        contents(pack(archive, links | {"c": (tarfile.SYMTYPE, "a")}))
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as packed:
        link = zipfile.ZipInfo("link")
        link.external_attr = 0o120777 << 16
        packed.writestr(link, "file")
        packed.writestr("file", "content")
    assert contents(tmp_path / "x.zip") == {"file": b"content", "link": b"content"}


@pytest.mark.parametrize("kind", ["tar", "tar.gz"])
def test_links_among_repeated_names_give_what_unpacking_gives(tmp_path, kind):
    entries = [
        ("edited", b"old"),
        ("hard", (tarfile.LNKTYPE, "./edited")),
        ("soft", (tarfile.SYMTYPE, "edited")),
        ("soft", (tarfile.LNKTYPE, "soft")),  # as `tar` stores what it is given twice
        ("twice", b"same"),
        ("twice", (tarfile.LNKTYPE, "twice")),
        ("now soft", b"gone"),
        ("now hard", b"gone"),
        # What `tar --append` might add:
        ("edited", b"new"),
        ("now soft", (tarfile.SYMTYPE, "twice")),
        ("now hard", (tarfile.LNKTYPE, "twice")),
    ]
    archive = pack(tmp_path / f"x.{kind}", entries)
    assert contents(archive) == {
        "hard": b"old",
        **dict.fromkeys(("edited", "soft"), b"new"),
        **dict.fromkeys(("twice", "now soft", "now hard"), b"same"),
    }
    assert "same name replaces 3 members" in warnings(archive)


def test_a_folder_that_is_named_like_an_archive_stays_one(tmp_path):
    (tmp_path / "x.zip!").mkdir()
    (tmp_path / "x.zip!" / "a").write_bytes(b"1")
    assert locate(f"{tmp_path}/x.zip!/a").read_bytes() == b"1"


def read_elsewhere(archive, **environment):
    """Reads a member in another process, which ends if it opens the archive."""
    code = (
        "import os, sys; from shardmill.storage import locate;"
        f"sys.addaudithook(lambda e, on: e == 'open' and on[0] == '{archive}' and os._exit(1));"
        f"print(locate('{archive}!/a').read_bytes())"
    )
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def test_a_machine_unpacks_once_and_the_last_process_cleans_up(tmp_path, temporary):
    contents(archive := pack(tmp_path / "x.tgz", {"a": b"1"}))
    assert read_elsewhere(archive) == "b'1'"
    assert len(list(temporary.iterdir())) == 1
    close_archives()
    assert not list(temporary.iterdir())


def test_another_machine_takes_what_the_driver_shared(tmp_path):
    archive = pack(tmp_path / "x.tgz", {"a": b"1"})
    open_archive(str(archive)).share(locate(tmp_path / "work"))
    settings, elsewhere = access_settings(), tmp_path / "elsewhere"
    close_archives()
    elsewhere.mkdir()
    assert read_elsewhere(archive, **settings, TMPDIR=str(elsewhere)) == "b'1'"
    assert not any(access_settings().values())


def test_a_header_cannot_ask_for_memory(tmp_path):
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    (tmp_path / "x.tar").write_bytes(
        header.tobuf(tarfile.GNU_FORMAT) + bytes(io.DEFAULT_BUFFER_SIZE)
    )
    with pytest.raises(UsageError, match="a header claims"):
        contents(tmp_path / "x.tar")


@pytest.mark.parametrize("in_memory", [10, 1 << 20])
def test_a_stored_member_with_a_wrong_byte_cannot_be_opened(tmp_path, in_memory, monkeypatch):
    monkeypatch.setattr(opened, "_MOST_IN_MEMORY", in_memory)
    files = {"a.csv": b"1.jpg,dog\n" * 9, "b.csv": b"1.jpg,dog\n" * 9 + b"2.jpg,cat\n"}
    archive = pack(tmp_path / "x.zip", files, zipfile.ZIP_STORED)
    archive.write_bytes(archive.read_bytes().replace(b",cat", b",bat"))
    for _ in range(2):
        with locate(f"{archive}!/a.csv").open() as sound:
            assert sound.read() == files["a.csv"]
        with pytest.raises(OSError, match="wrong checksum"):
            locate(f"{archive}!/b.csv").open()
