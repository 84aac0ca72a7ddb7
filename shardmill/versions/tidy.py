"""What follows a publish: pointing `latest` at it, and removing old work and old versions."""

from __future__ import annotations

import errno
import os

from shardmill.model.errors import DataError
from shardmill.model.progress import Reporter
from shardmill.model.text import listing
from shardmill.storage import Lease, Location
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.output import Output
from shardmill.versions.publish import is_link, settle, withdraw
from shardmill.versions.version import published_versions

# How file systems without links refuse one: FAT, Windows shares, and buckets mounted with FUSE.
_NO_LINKS = {errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS}


def tidy(output: Output, lease: Lease, keep: int | None, reporter: Reporter) -> None:
    """Finishes whatever follows a publish. It is safe to run again, as after a crash."""
    versions = published_versions(output.folder)
    if output.folder.is_local:
        _point_latest(output, versions[-1].name)
    output.discard_work(lease)
    for folder in versions[:-keep] if keep else []:
        if is_link(folder):
            reporter.warn(f"--keep leaves {folder}, which is a link. Remove it yourself.")
            continue
        if strangers := strangers_in(folder):
            reporter.warn(
                f"--keep leaves {folder}, as Shardmill cannot tell that it wrote "
                f"{listing(strangers, 3)}. Move that away, or remove the folder yourself."
            )
            continue
        withdraw(folder, output, lease)
        reporter.say(f"Removed {folder.name} (--keep {keep})")
    settle(output, lease)


def _point_latest(output: Output, name: str) -> None:
    latest, new = output.folder / layout.LATEST, output.private / layout.LATEST
    if os.path.islink(latest.path) and os.readlink(latest.path) == name:
        return
    new.delete()
    try:
        os.symlink(name, new.path)
    except OSError as error:
        if error.errno in _NO_LINKS:
            return  # readers find the newest version by its name
        raise
    os.replace(new.path, latest.path)


def strangers_in(folder: Location) -> list[str]:
    """Returns the files in a version's folder that Shardmill cannot tell that it wrote."""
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
        and not name.startswith((f"{layout.TRANSFORM}/", f"{layout.STEP}/"))
        and not name.endswith(layout.TFDS_LABELS_SUFFIX)
    )
