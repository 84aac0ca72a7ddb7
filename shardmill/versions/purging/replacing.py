"""Changing the files of a published version, so that it is whole whenever it can be seen.

The new files are staged, and then the list of them is written. From then on the change will happen:
`dataset.json` goes, the files are replaced, and the new `dataset.json` comes. Each of those steps
can be done again, and the next holder of the lock does so.
"""

from __future__ import annotations

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from shardmill.storage import Lease, Location
from shardmill.storage.local import is_temporary, sync
from shardmill.storage.plain_data import read_json, to_json
from shardmill.versions import layout
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.output import Output
from shardmill.versions.version import Version

_PREFIX = "replacing-"
_LIST = "list.json"
_COPIES_AT_ONCE = 16


@dataclass(frozen=True, kw_only=True)
class Amended(Version):
    """A version as it will be. Its `folder` holds only the files that differ from the `original`'s.

    Attributes:
        shards: The names of the shards that are there.
        indexes: Those of the shards whose index is.
    """

    original: Version
    shards: frozenset[str]
    indexes: frozenset[str]

    def shard_file(self, name: str) -> Location:
        if name in self.shards:
            return self.folder / layout.staged_name(name)
        return self.original.shard_file(name)

    def index_file(self, shard: ShardInfo) -> Location:
        if shard.name in self.indexes:
            return super().index_file(shard)
        return self.original.index_file(shard)


@dataclass
class _Replacement:
    """`files` has the name in the version of each staged file."""

    version: str
    metadata: str
    files: dict[str, str]
    removed: list[str]


def new_staging(output: Output) -> Location:
    return output.private / f"{_PREFIX}{uuid.uuid4().hex}" / "version"


def replace_files(amended: Amended, removed: list[str], output: Output, lease: Lease) -> None:
    """Puts the staged files in place, and deletes those that are `removed`."""
    names = {layout.staged_name(name): name for name in amended.shards}
    staged = (name for name, _ in amended.folder.walk() if not is_temporary(name))
    files = {name: to for name in staged if (to := names.get(name, name)) not in removed}
    text, folder = amended.metadata.to_bytes().decode(), amended.folder.parent
    replacement = _Replacement(amended.original.folder.name, text, files, removed)
    _sync(folder)
    lease.confirm()
    (folder / _LIST).write_bytes(to_json(replacement, _Replacement))
    _sync(folder)
    _finish(folder, output, lease)


def finish_replacing(output: Output, lease: Lease) -> None:
    """Finishes each change that had begun, and clears away those that had not."""
    for name in [c.name for c in output.private.children() if c.name.startswith(_PREFIX)]:
        _finish(output.private / name, output, lease)


def _finish(folder: Location, output: Output, lease: Lease) -> None:
    replacement = read_json(folder / _LIST, _Replacement)
    if replacement and (target := output.folder / replacement.version).is_dir():
        lease.confirm()
        (target / layout.METADATA).delete()
        _sync(target)
        with ThreadPoolExecutor(_COPIES_AT_ONCE) as threads:
            copies = [
                threads.submit((folder / "version" / name).copy_to, target / to, link=True)
                for name, to in replacement.files.items()
            ]
        for copy in copies:
            copy.result()
        for name in [*replacement.removed, *(n for n, _ in target.walk() if is_temporary(n))]:
            (target / name).delete()
        _sync(target)
        lease.confirm()
        (target / layout.METADATA).write_bytes(replacement.metadata.encode())
        _sync(target)
    lease.confirm()
    (folder / _LIST).delete()
    folder.delete_tree()


def _sync(folder: Location) -> None:
    for path, _, _ in os.walk(folder.path) if folder.is_local else ():
        sync(path)
