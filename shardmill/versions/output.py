"""An OUTPUT folder: making sure that it is ours, locking it, and tidying it."""

from __future__ import annotations

import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from shardmill.model.errors import DataError, UsageError
from shardmill.model.text import listing
from shardmill.storage import Lease, Location
from shardmill.storage.local import is_temporary
from shardmill.storage.mounts import require_renames
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version, published_versions
from shardmill.versions.work_folder import WorkFolder

_SCRATCH = "scratch-"
# What operating systems and version control leave in a folder that its user takes for empty.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitignore", ".gitkeep"}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class Output:
    """The folder that holds a dataset's versions."""

    folder: Location

    @property
    def private(self) -> Location:
        return self.folder / layout.PRIVATE

    @property
    def history(self) -> Location:
        return self.private / layout.HISTORY

    @property
    def claims(self) -> Location:
        return self.private / "claims"

    def check(self) -> None:
        """Raises `UsageError` unless the folder is absent, empty or a dataset of ours."""
        remedy = "Give a new or empty folder as OUTPUT."
        if self.folder.path != self.folder.path.encode(errors="replace").decode():
            raise UsageError(
                f"TensorFlow needs paths in UTF-8, which {self.folder} is not. {remedy}"
            )
        if self.folder.is_local:
            existing = self.folder
            while not os.path.lexists(existing.path):
                existing = existing.parent
            if not existing.is_dir():
                raise UsageError(f"{existing} is not a folder. {remedy}")
        names = {child.name for child in self.folder.children()} - _LITTER
        if layout.METADATA in names and _is_version(self.folder):
            raise UsageError(
                f"{self.folder} is a published version, which never changes. "
                f"Give the folder above it, {self.folder.parent}, as OUTPUT."
            )
        if names and layout.PRIVATE not in names:
            versions = published_versions(self.folder)
            if not (versions and _is_version(versions[-1])):
                raise UsageError(
                    f"{self.folder} holds files that Shardmill did not write: "
                    f"{listing(sorted(names), 4)}. {remedy}"
                )
        latest = (self.folder / layout.LATEST).path
        if self.folder.is_local and layout.LATEST in names and not os.path.islink(latest):
            raise UsageError(
                f"{latest} is not Shardmill's link to the newest version. Move it away."
            )

    @contextmanager
    def locked(self) -> Iterator[Lease]:
        """Keeps other builds out. Raises `EnvironmentFailure` if one is in already."""
        if self.folder.is_local:
            require_renames(self.new_scratch().path)
        holder = f"process {os.getpid()} on {socket.gethostname()}, since {now()}"
        with (self.private / "lock").lease(holder) as lease:
            yield lease

    def last_version(self) -> Version | None:
        versions = published_versions(self.folder)
        if not versions:
            return None
        return Version(versions[-1], Metadata.read(versions[-1] / layout.METADATA))

    def new_scratch(self) -> Location:
        """Returns a folder for rows between stages, which no later build reads."""
        return self.private / f"{_SCRATCH}{uuid.uuid4().hex}"

    def work_folders(self) -> list[WorkFolder]:
        return WorkFolder.all_in(self.private)

    def prune(self, lease: Lease) -> None:
        """Frees what earlier builds left, other than complete shards."""
        folders = [w.folder for w in self.work_folders() if next(w.receipts(), None) is None]
        folders += [self.private / c.name for c in self.private.children() if _SCRATCH in c.name]
        lease.confirm()
        for folder in folders:
            folder.delete_tree()

    def discard_work(self, lease: Lease, but: WorkFolder | None = None) -> None:
        """Removes unpublished work, and the temporary files of builds that were killed."""
        # Listed first, so that a build which stalls here cannot remove its successor's work.
        folders, children = self.work_folders(), list(self.private.children())
        lease.confirm()
        for work in folders:
            if work != but:
                work.folder.delete_tree()
        for child in children:
            if not child.is_dir and child.name != "lock":
                (self.private / child.name).delete()
        for name in [child.name for child in self.history.children() if is_temporary(child.name)]:
            (self.history / name).delete()


def _is_version(folder: Location) -> bool:
    try:
        Metadata.read(folder / layout.METADATA)
    except DataError:
        return False
    return True
