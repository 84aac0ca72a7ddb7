"""The folder of an export, which gets all of its files or none."""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from shardmill.model.errors import EnvironmentFailure, UsageError
from shardmill.storage import Lease, Location, real

DESCRIPTION = "export.json"  # An export is complete once this exists.

_WORK = ".shardmill-export"
_LOCK = "lock"
_MOVING = "moving.json"  # the files that may have reached the folder
_COPIES_AT_ONCE = 8


@dataclass(frozen=True)
class Destination:
    """Files are written to `staging`, and a stage keeps its own in `scratch`."""

    folder: Location
    work: Location
    lease: Lease

    @property
    def staging(self) -> Location:
        return self.work / "files"

    @property
    def scratch(self) -> Location:
        return self.work / "scratch"

    def publish(self, names: Sequence[str]) -> None:
        """Moves these files, and then the description, from `staging` to the folder."""
        self.lease.confirm()
        if self.work.parent != self.folder:
            for child in list(self.staging.children()):
                if child.name not in (*names, DESCRIPTION):  # left by a worker that was ended
                    (self.staging / child.name).delete()
            os.rename(self.staging.path, self.folder.path)
            return

        def move(name: str) -> None:
            (self.staging / name).copy_to(self.folder / name, link=True)

        (self.work / _MOVING).write_bytes(json.dumps(names).encode())
        threads = ThreadPoolExecutor(_COPIES_AT_ONCE)
        try:
            list(threads.map(move, names))
        finally:
            threads.shutdown(cancel_futures=True)
        self.lease.confirm()
        move(DESCRIPTION)

    def clear(self) -> None:
        """Removes all that an unfinished export has left, be it this one or one that was killed."""
        if (self.work / _MOVING).is_file():
            if not (self.folder / DESCRIPTION).is_file():
                for name in json.loads((self.work / _MOVING).read_bytes()):
                    (self.folder / os.path.basename(name)).delete()
            (self.work / _MOVING).delete()
        self.staging.delete_tree()
        self.scratch.delete_tree()


@contextmanager
def destination(folder: Location) -> Iterator[Destination]:
    """Locks a new or empty folder. A block that ends without publishing leaves nothing behind."""
    folder = real(folder)
    # A new folder appears by one rename. One that exists may be a mount, or somebody's workplace.
    is_new = folder.is_local and not folder.is_dir()
    work = folder.parent / f".{folder.name}{_WORK}" if is_new else folder / _WORK
    if not (work / _MOVING).is_file():
        _check_empty(folder)
    is_ours = False
    try:
        with (work / _LOCK).lease(f"an export to {folder}, in process {os.getpid()}") as lease:
            is_ours, target = True, Destination(folder, work, lease)
            target.clear()
            _check_empty(folder)
            try:
                yield target
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise EnvironmentFailure(
                    f"There is no room for the export in {folder}, and none of it was kept. It "
                    "takes about as much as the dataset: free some space, or give another folder."
                ) from error
            finally:
                is_ours = False
                with suppress(OSError, EnvironmentFailure):  # the next export does
                    lease.confirm()
                    target.clear()
                    is_ours = True
    finally:
        if is_ours:
            with suppress(OSError, EnvironmentFailure):
                work.delete_tree()


def _check_empty(folder: Location) -> None:
    if folder.is_file() or any(child.name != _WORK for child in folder.children()):
        raise UsageError(f"{folder} is not empty. Give a new or empty folder to export to.")
