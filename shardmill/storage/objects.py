"""Locations in an object store, where a folder is only what some keys begin with."""

from __future__ import annotations

import errno
import gzip
import io
import logging
import os
import posixpath
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, Self, cast

from shardmill.model.errors import UsageError
from shardmill.model.text import printable
from shardmill.storage.bucket import Bucket
from shardmill.storage.client import CHUNK, Download, Stat
from shardmill.storage.connections import connect
from shardmill.storage.lease import hold
from shardmill.storage.location import Child, FileInfo, Lease, Location
from shardmill.storage.ranges import RangeReader
from shardmill.storage.scratch import scratch_folder
from shardmill.storage.secrets import without_secrets

_log = logging.getLogger(__name__)

_BUCKET = re.compile(r"[A-Za-z0-9]([\w.-]{0,253}[A-Za-z0-9])?", re.ASCII)


def _info(stat: Stat) -> FileInfo:
    return FileInfo(stat.size, f"{stat.size}:{stat.tag}")


def _without_dots(key: str) -> str:
    """Resolves `.` and `..`, which a manifest may hold and an object store takes literally."""
    if {".", ".."}.isdisjoint(key.split("/")):
        return key
    return posixpath.normpath("/" + key).lstrip("/")


class ObjectLocation(Location):
    """An `s3://` or `gs://` URL. The key is taken as written: `%`, `?` and `#` mean themselves."""

    @classmethod
    def parse(cls, scheme: str, rest: str) -> Self:
        bucket, _, key = rest.partition("/")
        if ":" in bucket or "@" in bucket:
            raise UsageError(
                f"A {scheme}:// URL starts with the bucket's name, and holds no server and no "
                "credentials, which would end up in the dataset. Give those in the environment."
            )
        if not _BUCKET.fullmatch(bucket):
            raise UsageError(
                f"{without_secrets(f'{scheme}://{bucket}')} names no bucket. "
                f"Write {scheme}://BUCKET/FOLDER."
            )
        return cls(f"{scheme}://{bucket}/{_without_dots(key)}".rstrip("/"))

    @property
    def _scheme(self) -> str:
        return self.path.partition(":")[0]

    @property
    def _bucket(self) -> Bucket:
        return connect(self._scheme, self.path.split("/", 3)[2])

    @property
    def _key(self) -> str:
        return _without_dots("".join(self.path.split("/", 3)[3:])).rstrip("/")

    @property
    def _prefix(self) -> str:
        return f"{self._key}/" if self._key else ""

    def info(self) -> FileInfo | None:
        stat = self._bucket.find(self._key)
        return None if stat is None else _info(stat)

    def is_dir(self) -> bool:
        pages = self._bucket.pages(self._prefix, deep=True, most=1)
        try:
            return any(page.objects for page in pages) or not self._key
        except PermissionError:  # as on a disk
            return False

    def children(self) -> Iterator[Child]:
        prefix = self._prefix
        for page in self._bucket.pages(prefix, deep=False):
            for stat in page.objects:
                if not stat.key.endswith("/"):  # the marker that a console makes for a folder
                    yield Child(stat.key.removeprefix(prefix), False, _info(stat))
            for folder in page.folders:
                name = folder.removeprefix(prefix).removesuffix("/")
                if name in ("", ".", ".."):  # Whoever descended into it would go round for ever.
                    url = printable(self._bucket.url(folder))
                    _log.warning("Skipping %s, because no folder can have that name.", url)
                else:
                    yield Child(name, True)

    def walk(self) -> Iterator[tuple[str, FileInfo]]:
        prefix = self._prefix
        for page in self._bucket.pages(prefix, deep=True):
            for stat in page.objects:
                if not stat.key.endswith("/"):
                    yield stat.key.removeprefix(prefix), _info(stat)

    def open(self) -> BinaryIO:
        bucket = self._bucket
        stat = bucket.head(self._key)
        file = io.BufferedReader(RangeReader(bucket, stat))
        return cast(BinaryIO, gzip.GzipFile(fileobj=file)) if stat.packed else file

    def read_bytes(self, limit: int | None = None) -> bytes:
        def check(size: int) -> None:
            if limit is not None and size > limit:
                raise OSError(errno.EFBIG, f"{size:,} bytes", self.path)

        def consume(download: Download) -> bytes:
            check(download.size or 0)
            data = bytearray()
            for chunk in download.chunks:
                data += chunk
                check(len(data))
            if not download.packed:
                return bytes(data)
            try:
                with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
                    unpacked = file.read(-1 if limit is None else limit + 1)
            except (EOFError, zlib.error) as error:
                raise OSError(errno.EINVAL, f"Damaged gzip: {error}", self.path) from None
            check(len(unpacked))
            return unpacked

        return self._bucket.fetch(self._key, consume)

    def read_range(self, start: int, length: int) -> bytes:
        span = range(start, start + length)
        return self._bucket.fetch(self._key, lambda download: b"".join(download.chunks), span)

    @contextmanager
    def _scratch(self) -> Iterator[str]:
        with scratch_folder() as folder:
            # Libraries go by the ending, and a key can be longer than a file's name may be.
            yield os.path.join(folder, self.name[-60:])

    def _download(self, path: str) -> None:
        with self.open() as source, open(path, "wb") as file:
            shutil.copyfileobj(source, file, 8 * CHUNK)

    @contextmanager
    def local_copy(self) -> Iterator[str]:
        with self._scratch() as path:
            self._download(path)
            yield path

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[str]:
        with self._scratch() as path:
            yield path
            self._bucket.upload(self._key, path)

    def create(self, data: bytes) -> None:
        # Looking first is what remains on a server that ignores the condition.
        if self.is_file():
            raise FileExistsError(errno.EEXIST, "File exists", self.path)
        self._bucket.put_if(self._key, data, None)

    def copy_to(self, target: Location, *, link: bool = False) -> None:
        if isinstance(target, ObjectLocation) and target._scheme == self._scheme:
            self._bucket.copy(self._key, target._bucket, target._key)
        else:
            with target.writing() as path:
                self._download(path)

    def delete(self) -> None:
        self._bucket.delete([self._key])

    def delete_tree(self) -> None:
        for page in self._bucket.pages(self._prefix, deep=True):
            self._bucket.delete([stat.key for stat in page.objects])

    def lease(self, holder: str) -> AbstractContextManager[Lease]:
        return hold(self._bucket, self._key, holder)
