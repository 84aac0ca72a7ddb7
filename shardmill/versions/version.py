"""Finding a version, and reading what lies in it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardmill.model.errors import DataError, UsageError
from shardmill.storage import Location, locate, locate_given, real
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata, ShardInfo

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Version:
    """A version's folder and metadata. While `staged`, it is complete but not yet published."""

    folder: Location
    metadata: Metadata
    staged: bool = False

    def shard_file(self, name: str) -> Location:
        return self.folder / (layout.staged_name(name) if self.staged else name)

    def index_file(self, shard: ShardInfo) -> Location:
        return self.folder / layout.index_name(shard.name)

    def tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Streams some columns of the index, as one table for each shard."""
        from shardmill.versions.index import read_table

        for shard in self.metadata.shards:
            yield read_table(self.index_file(shard), columns)

    def lines(self, name: str) -> Iterator[dict[str, Any]]:
        """Streams one of the version's JSON Lines files. One that is absent has no lines."""
        if (self.folder / name).is_file():
            with (self.folder / name).open() as file:
                try:
                    yield from (json.loads(line) for line in file if line.strip())
                except ValueError:
                    raise DataError(
                        f"{self.folder / name} is damaged. Build the dataset again."
                    ) from None


def published_versions(output: Location) -> list[Location]:
    """Returns the folders of an OUTPUT's versions, oldest first."""
    numbered = sorted(
        (number, child.name)
        for child in output.children()
        if child.is_dir and (number := layout.version_number(child.name)) is not None
    )
    return [output / name for _, name in numbered if (output / name / layout.METADATA).is_file()]


def find_version(path: str | os.PathLike[str] | Location) -> Version | None:
    """Returns the version at `path`, or the newest one in it; None if it is no dataset.

    The result names the version's own folder, so that a later build does not change what it reads.
    """
    folder = locate_given(path)
    if folder.name == layout.METADATA and folder.is_file():
        folder = folder.parent
    folder = real(folder)
    if not (folder / layout.METADATA).is_file():
        output = folder.parent if folder.name == layout.LATEST else folder
        versions = published_versions(output)
        if not versions:
            return None
        folder = versions[-1]
    return Version(folder, Metadata.read(folder / layout.METADATA))


def open_version(path: str | os.PathLike[str] | Location) -> Version:
    """Like `find_version`, but raises `UsageError` where there is no dataset."""
    version = find_version(path)
    if version is None:
        raise UsageError(
            f"There is no published dataset at {locate(path)}. Give the OUTPUT of a build that "
            "finished, or one of its version folders."
        )
    return version
