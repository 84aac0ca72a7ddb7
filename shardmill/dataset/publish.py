"""Turning a staged version into a published one, and removing old ones.

On a disk, one rename publishes. An object store has no rename, so there a build first claims a
number that no other build will use, copies into that folder, and creates `dataset.json` last.
A claim also marks a version's folder as ours to clear away if it has no `dataset.json`.
"""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from shardmill.dataset import layout
from shardmill.dataset.metadata import Metadata
from shardmill.dataset.output import Output
from shardmill.dataset.version import Version, published_versions
from shardmill.errors import DataError, EnvironmentFailure
from shardmill.progress import Reporter
from shardmill.storage import Lease, Location
from shardmill.storage.local import sync
from shardmill.text import listing

_COPIES_AT_ONCE = 16


def _claims(output: Output) -> Location:
    return output.private / "claims"


def next_version_name(output: Output) -> str:
    """Returns a name that no version has, or has been promised."""
    children = [*output.folder.children(), *_claims(output).children()]
    numbers = (layout.version_number(child.name) or 0 for child in children)
    return layout.version_name(max(numbers, default=0) + 1)


def publish(staged: Version, output: Output, lease: Lease) -> Version:
    """Makes `staged` appear, whole and durable, under the name in its metadata."""
    target = output.folder / staged.metadata.version
    lease.confirm()
    if output.folder.is_local:
        _publish_by_rename(staged, target)
    else:
        _publish_by_copy(staged, target, output, lease)
    return replace(staged, folder=target, staged=False)


def _publish_by_rename(staged: Version, target: Location) -> None:
    for shard in staged.metadata.shards:
        os.rename(staged.shard_file(shard.name).path, (staged.folder / shard.name).path)
    for folder, _, _ in os.walk(staged.folder.path):  # each file was synced as it was written
        sync(folder)
    (staged.folder / layout.METADATA).create(staged.metadata.to_bytes())
    sync(staged.folder.path)
    os.rename(staged.folder.path, target.path)
    sync(target.parent.path)


def _publish_by_copy(staged: Version, target: Location, output: Output, lease: Lease) -> None:
    try:
        (_claims(output) / target.name).create(b"")
    except FileExistsError:
        raise EnvironmentFailure(
            f"Another build is publishing {target}. Run this one again when it has finished."
        ) from None
    names = {layout.staged_name(shard.name): shard.name for shard in staged.metadata.shards}

    def copy(name: str) -> None:
        (staged.folder / name).copy_to(target / names.get(name, name))

    with ThreadPoolExecutor(_COPIES_AT_ONCE) as threads:
        list(threads.map(copy, [name for name, _ in staged.folder.walk()]))
    lease.confirm()
    (target / layout.METADATA).create(staged.metadata.to_bytes())


def tidy(output: Output, lease: Lease, keep: int | None, reporter: Reporter) -> None:
    """Finishes whatever follows a publish. It is safe to run again, as after a crash."""
    versions = published_versions(output.folder)
    if output.folder.is_local:
        _point_latest(output, versions[-1].name)
    output.discard_attempts(lease)
    for folder in versions[:-keep] if keep else []:
        if strangers := _strangers(folder):
            reporter.warn(
                f"--keep leaves {folder}, as Shardmill cannot tell that it wrote "
                f"{listing(strangers, 3)}. Move that away, or remove the folder yourself."
            )
            continue
        lease.confirm()
        (_claims(output) / folder.name).write_bytes(b"")
        (folder / layout.METADATA).delete()
        reporter.say(f"Removed {folder.name} (--keep {keep})")
    for claim in list(_claims(output).children()):
        folder = output.folder / claim.name
        if layout.version_number(claim.name) and not (folder / layout.METADATA).is_file():
            lease.confirm()
            folder.delete_tree()
        (_claims(output) / claim.name).delete()


def _point_latest(output: Output, name: str) -> None:
    latest, new = output.folder / layout.LATEST, output.private / layout.LATEST
    if os.path.islink(latest.path) and os.readlink(latest.path) == name:
        return
    new.delete()
    try:
        os.symlink(name, new.path)
    except (PermissionError, NotImplementedError):
        return  # a file system without links: readers find the newest version by its name
    os.replace(new.path, latest.path)


def _strangers(folder: Location) -> list[str]:
    try:
        shards = [shard.name for shard in Metadata.read(folder / layout.METADATA).shards]
    except DataError:
        return [layout.METADATA]
    ours = {*shards, *map(layout.index_name, shards), *map(layout.dali_name, shards)}
    ours |= layout.VERSION_FILES | {".DS_Store"}
    names = (name for name, _ in folder.walk())
    return sorted(
        name
        for name in names
        if name not in ours
        and not name.startswith(f"{layout.TRANSFORM}/")
        and not name.endswith(layout.TFDS_LABELS_SUFFIX)
    )
