"""Turning a staged version into a published one.

On a disk, one rename publishes. An object store has no rename, and a build that has stalled may
wake at any step, after another has taken over. So there each step that matters is create-only:

1. The build claims a version's number, which no other build then uses.
2. Workers copy its files into that version's folder.
3. It records the claim's outcome: the text of `dataset.json`.
4. It creates `dataset.json`.

The next holder of the lease settles a claim that is still open by racing for step 3 with an empty
outcome. If it wins, that version can never appear; if it loses, it does step 4 itself.
"""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from shardmill.model.errors import EnvironmentFailure
from shardmill.processes.workers import Workers, dealt, report_progress
from shardmill.storage import Lease, Location
from shardmill.storage.local import is_temporary, sync
from shardmill.storage.mounts import rename
from shardmill.versions import layout
from shardmill.versions.output import Output
from shardmill.versions.past import Given, remember
from shardmill.versions.purging.replacing import finish_replacing
from shardmill.versions.version import Version

_COPIES_AT_ONCE = 16
_COPIES_IN_A_PART = 128
_PUBLISHING = b"publishing"  # An empty claim marks a folder that --keep is removing.


def next_version_name(output: Output) -> str:
    """Returns a name that no version has, has had, or has been promised."""
    children = [*output.folder.children(), *output.claims.children()]
    numbers = (layout.version_number(child.name) or 0 for child in children)
    return layout.version_name(max([*numbers, Given.read(output).number]) + 1)


def publish(staged: Version, output: Output, lease: Lease, workers: Workers) -> Version:
    """Makes `staged` appear, whole and durable, under the name in its metadata."""
    target = output.folder / staged.metadata.version
    lease.confirm()
    if output.folder.is_local:
        _publish_by_rename(staged, target)
    else:
        _publish_by_copy(staged, target, output, lease, workers)
    version = replace(staged, folder=target, staged=False)
    remember(version, output, lease)
    return version


def _staged_files(staged: Version) -> dict[str, str]:
    """Returns the published name of each staged file. Raises unless every shard is whole."""
    sizes = {name: info.size for name, info in staged.folder.walk() if not is_temporary(name)}
    names = {name: name for name in sizes}
    for shard in staged.metadata.shards:
        name = layout.staged_name(shard.name)
        if sizes.get(name) != shard.bytes or layout.index_name(shard.name) not in sizes:
            raise EnvironmentFailure(
                f"{shard.name} changed in {staged.folder} after it was validated, so nothing was "
                "published. Run the same command again."
            )
        names[name] = shard.name
    return names


def _publish_by_rename(staged: Version, target: Location) -> None:
    for name, published in _staged_files(staged).items():
        if name != published:
            os.rename((staged.folder / name).path, (staged.folder / published).path)
    for name, _ in list(staged.folder.walk()):
        if is_temporary(name):
            (staged.folder / name).delete()
    for folder, _, _ in os.walk(staged.folder.path):  # each file was synced as it was written
        sync(folder)
    (staged.folder / layout.METADATA).create(staged.metadata.to_bytes())
    sync(staged.folder.path)
    rename(staged.folder.path, target.path, target.parent.path)  # a mount may limit its size
    sync(target.parent.path)


def _publish_by_copy(
    staged: Version, target: Location, output: Output, lease: Lease, workers: Workers
) -> None:
    names, metadata = list(_staged_files(staged).items()), staged.metadata.to_bytes()
    parts = list(map(dict, dealt(names, max(workers.machines, len(names) // _COPIES_IN_A_PART))))
    try:
        (output.claims / target.name).create(_PUBLISHING)
        lease.confirm()  # So every later holder finds the claim, and takes a higher number.
        try:
            workers.map("Publishing", partial(copy_files, staged.folder, target), parts, len(names))
        except (FileNotFoundError, EnvironmentFailure):
            lease.confirm()  # says why, if a successor has cleared the staged files away
            raise
        lease.confirm()
        _outcome(output, target.name).create(metadata)
    except FileExistsError:
        raise EnvironmentFailure(
            f"Another build took over while this one was publishing {target}. "
            "Run the same command again when it has finished."
        ) from None
    _reveal(target, metadata)


def copy_files(source: Location, target: Location, names: dict[str, str]) -> int:
    """Copies files within an object store, each under its new name."""
    threads = ThreadPoolExecutor(_COPIES_AT_ONCE)
    try:
        for _ in threads.map(lambda name: (source / name).copy_to(target / names[name]), names):
            report_progress(1)
    finally:
        threads.shutdown(cancel_futures=True)
    return len(names)


def _outcome(output: Output, name: str) -> Location:
    return output.claims / f"{name}.outcome"


def _reveal(folder: Location, metadata: bytes) -> None:
    with suppress(FileExistsError):  # A successor has done it, with the same bytes.
        (folder / layout.METADATA).create(metadata)
    if all(name == layout.METADATA for name, _ in folder.walk()):
        (folder / layout.METADATA).delete()
        raise EnvironmentFailure(
            f"This build stalled for so long that others have published {folder} and removed it "
            "again. Run the same command again."
        )


def settle(output: Output, lease: Lease) -> None:
    """Finishes or undoes what earlier builds left half published, removed or purged.

    Once it returns, no earlier build can publish, so the newest version stays the newest.
    """
    finish_replacing(output, lease)
    # Listed before the lease is confirmed, so that none of these claims can be a successor's.
    names = [c.name for c in output.claims.children() if layout.version_number(c.name)]
    for name in names:
        folder, claim, outcome = (
            output.folder / name,
            output.claims / name,
            _outcome(output, name),
        )
        lease.confirm()
        if not (folder / layout.METADATA).is_file() and not is_link(folder):
            publishing = claim.read_bytes() == _PUBLISHING
            if publishing:
                with suppress(FileExistsError):
                    outcome.create(b"")
            if publishing and (metadata := outcome.read_bytes()):
                _reveal(folder, metadata)
            else:
                lease.confirm()
                folder.delete_tree()
                if publishing:
                    continue  # The claim stays for good, as its build may yet wake and copy.
        claim.delete()
        outcome.delete()


def withdraw(folder: Location, output: Output, lease: Lease) -> None:
    """Makes a version vanish for readers, in one step. The next `settle` removes its files."""
    lease.confirm()
    (output.claims / folder.name).write_bytes(b"")
    (folder / layout.METADATA).delete()


def is_link(folder: Location) -> bool:
    """Whether somebody has moved a version elsewhere and linked it back, which makes it theirs."""
    return folder.is_local and os.path.islink(folder.path)
