"""Finding TFRecord files by their bytes, and opening them whatever their compression."""

from __future__ import annotations

import glob
import io
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, BinaryIO, Literal, TypeAlias

from shardmill.model.errors import UsageError
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.records.framing import open_shard, starts_a_record
from shardmill.storage import Location, locate_given, real
from shardmill.versions import layout
from shardmill.versions.version import published_versions

Compression = Literal["none", "gzip", "zlib"]
OnePath: TypeAlias = str | os.PathLike[str] | Location
Paths: TypeAlias = OnePath | Sequence[OnePath]

_HEAD = 4096  # holds any ordinary gzip header and the start of its first block
_PACKED = r"(\.(gz|gzip|z|zz|zlib))?$"
_RECORD_NAME = re.compile(rf"\.(tfrecords?|tfrecs?|tfr|records?)(-\d+(-of-\d+)?)?{_PACKED}", re.I)
_SERIES = re.compile(r"(?P<stem>.*-)(?P<number>\d+)(?P<rest>-of-(?P<count>\d{1,6})(?!\d).*)")
# Not worth opening in a folder: pictures, and TensorBoard's logs, which are TFRecords of events.
_OTHER = re.compile(r"\.(jpe?g|png|gif|bmp|webp|tiff?|xml)$|\.tfevents\.", re.I)


@dataclass(frozen=True)
class RecordFile:
    """One TFRecord file.

    Attributes:
        name: Its path below the folder that was asked for, or else its own name.
        split: What that name shows, in its canonical spelling, if anything.
    """

    location: Location
    name: str
    compression: Compression
    split: str | None


@contextmanager
def open_records(location: Location, compression: str) -> Iterator[BinaryIO]:
    """Like `open_shard`, but also for zlib, which only other programs write."""
    if compression != "zlib":
        with open_shard(location, compression) as file:
            yield file
    else:
        with location.open() as packed:
            yield io.BufferedReader(_Inflated(packed))


class _Inflated(io.RawIOBase):
    """A zlib stream, which fails as `gzip.GzipFile` does."""

    def __init__(self, packed: BinaryIO) -> None:
        self._packed = packed
        self._inflater = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._packed.read(2**16)
            if data := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise EOFError
        if self._inflater.unused_data or self._packed.read(1):
            raise zlib.error("other bytes follow the end of the stream")
        return 0


def find_files(paths: Paths) -> list[RecordFile]:
    """Returns the TFRecord files at a file, folder or glob, or at several, in order of name.

    A file whose start is damaged is included if its name, or those of its neighbours, shows that it
    is meant to hold records. Raises `UsageError` where a path has none.
    """
    files: dict[Location, RecordFile] = {}
    for path in as_locations(paths):
        found = _records_among(_candidates(path))
        if not found:
            exists = path.is_file() or path.is_dir()
            raise UsageError(
                f"There is no dataset and no TFRecord file at {path}"
                f"{'' if exists else ': nothing matches that path'}. Give the OUTPUT of a build "
                "that finished, a TFRecord file, a folder of them, or a glob in quotes."
            )
        files |= {real(file.location.parent) / file.location.name: file for file in found}
    return list(files.values())


def as_locations(paths: Paths) -> list[Location]:
    several = [paths] if isinstance(paths, str | os.PathLike | Location) else paths
    if not several:
        raise UsageError("Give at least one path.")
    return [locate_given(path) for path in several]


def missing_shards(files: Sequence[RecordFile]) -> Iterator[str]:
    """Yields the names that a series such as `train-00002-of-00004` promises and lacks."""
    series = defaultdict(list)
    for file in files:
        if match := _SERIES.fullmatch(file.name):
            series[match["stem"], match["rest"], int(match["count"])].append(match["number"])
    for (stem, rest, count), found in series.items():
        numbers = set(map(int, found))
        first = 1 if count in numbers else 0  # some tools count from 1
        if len(numbers) < count:
            for number in sorted(set(range(first, first + count)) - numbers):
                yield f"{stem}{number:0{len(found[0])}d}{rest}"


def _candidates(path: Location) -> dict[str, Location]:
    if path.is_file():
        return {path.name: path}
    if path.is_dir():
        # An OUTPUT stands for its newest version, since the older ones hold the same records.
        folder = (published_versions(path) or [path])[-1]
        return _newest_only({name: folder / name for name in _below(folder)})
    base, parts = path, list[str]()
    while glob.has_magic(base.path) and not base.is_dir() and base.parent != base:
        base, parts = base.parent, [base.name, *parts]
    return _newest_only({name: base / name for name in _matches(base, parts)}) if parts else {}


def _newest_only(found: dict[str, Location]) -> dict[str, Location]:
    """Keeps, of each OUTPUT that a search went through, the newest published version it found."""
    by_parent = defaultdict(set)
    for folder in {file.parent for name, file in found.items() if "/" in name}:
        if folder.name == layout.LATEST or layout.version_number(folder.name) is not None:
            by_parent[folder.parent].add(folder)
    left_out: set[Location] = set()
    for parent, folders in by_parent.items():
        published = published_versions(parent)
        if published or (parent / layout.PRIVATE).is_dir():
            known = [folder for folder in (parent / layout.LATEST, *published) if folder in folders]
            left_out |= folders - {*known[-1:]}
    return {name: file for name, file in found.items() if file.parent not in left_out}


def _below(folder: Location) -> Iterator[str]:
    for name, _ in folder.walk():
        if "/." not in f"/{name}" and not _OTHER.search(name):
            yield name


def _matches(folder: Location, parts: Sequence[str]) -> Iterator[str]:
    """Yields the files below `folder` that match a glob. `**` is any number of folders."""
    if not parts:
        yield from _below(folder)
        return
    pattern, *rest = parts
    if pattern == "**":
        yield from _matches(folder, rest)
        if not rest:
            return
    for child in folder.children():
        hidden = child.name.startswith(".") and not pattern.startswith(".")
        if hidden or not fnmatchcase(child.name, pattern):
            continue
        if not child.is_dir:
            yield from () if rest else (child.name,)
        # Links are not followed by `**`: they can loop, and `latest` would double a version.
        elif not (pattern == "**" and folder.is_local and os.path.islink(str(folder / child.name))):
            deeper = _matches(folder / child.name, parts if pattern == "**" else rest)
            yield from (f"{child.name}/{name}" for name in deeper)


def _records_among(candidates: dict[str, Location]) -> list[RecordFile]:
    looks = {
        name: sniff(file)
        for name, file in sorted(candidates.items())
        if not file.is_local or file.is_file()  # no pipes, and no links that lead nowhere
    }
    sound_series = {_series(name) for name, (_, sound) in looks.items() if sound} - {None}
    return [
        RecordFile(candidates[name], name, compression, _split(name))
        for name, (compression, sound) in looks.items()
        if sound or _RECORD_NAME.search(name) or _series(name) in sound_series
    ]


def _series(name: str) -> tuple[str, str] | None:
    match = _SERIES.fullmatch(name)
    return (match["stem"], match["rest"]) if match else None


def sniff(file: Location) -> tuple[Compression, bool]:
    """Returns a file's compression, and whether a record starts it."""
    try:
        with file.open() as opened:
            head = opened.read(_HEAD)
    except OSError as error:
        raise UsageError(
            f"Cannot read {file}: {error.strerror or error}. Make it readable, or give a glob "
            "that leaves it out."
        ) from None
    # First, because a record's length can begin with the bytes that mark gzip or zlib.
    if starts_a_record(head):
        return "none", True
    compression: Compression
    if head.startswith(b"\x1f\x8b"):
        compression = "gzip"
    elif len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        compression = "zlib"
    else:
        return "none", False
    try:
        # 32 asks zlib to take either header.
        return compression, starts_a_record(zlib.decompressobj(32 + 15).decompress(head, 12))
    except zlib.error:
        return compression, False


def _split(name: str) -> str | None:
    words = reversed(re.findall(r"[a-z]+", name.lower()))
    return next((STANDARD_SPLITS[word] for word in words if word in STANDARD_SPLITS), None)
