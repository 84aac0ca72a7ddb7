"""Publishing an earlier version's content as the next version."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from shardmill.model.errors import DataError, UsageError
from shardmill.model.history import RollbackResult
from shardmill.model.progress import Reporter
from shardmill.model.text import count, listing
from shardmill.pipelines.locked import start_work
from shardmill.pipelines.purge import finish_purge, is_purged
from shardmill.pipelines.runners.runner import Runner
from shardmill.pipelines.workers import BeamWorkers
from shardmill.processes.pools import PoolsKey
from shardmill.processes.workers import report_progress
from shardmill.report import write_report
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.diff import as_stored, find_changes
from shardmill.versions.index import write_parquet
from shardmill.versions.metadata import Metadata, ShardFormat, ShardInfo
from shardmill.versions.output import Output, now
from shardmill.versions.past import purged_ids, recall
from shardmill.versions.publish import copy_files, next_version_name, publish
from shardmill.versions.purging.search import over_shards
from shardmill.versions.purging.shards import Rewritten, index_of
from shardmill.versions.tfds import write_tfds_files
from shardmill.versions.tidy import strangers_in, tidy
from shardmill.versions.version import Version, published_versions
from shardmill.versions.work_folder import WorkFolder
from shardmill.writing.earlier import is_intact

_MADE_ANEW = {layout.METADATA, layout.REPORT, layout.TFDS_INFO}  # these hold the version's name


def run_rollback(
    output: Output, name: str, runner: Runner, key: PoolsKey, reporter: Reporter
) -> RollbackResult:
    """No gate applies: the user has chosen this content by name."""
    with ExitStack() as stack:
        lease, workers = start_work(output, runner, key, reporter, stack)
        assert lease is not None
        finish_purge(output, lease, workers)
        newest = recall(output, lease, reporter).previous
        wanted = _open(output, name)
        assert newest is not None
        is_there = name in (newest.folder.name, newest.metadata.restored_from)
        if is_there and not over_shards("Checking", damaged_shards, None, newest, workers):
            version = newest
        else:
            try:
                staged = _staged_copy(wanted, newest, output, workers)
            except DataError:
                output.prune(lease)
                raise
            version = publish(staged, output, lease, workers)
        tidy(output, lease, None, reporter)
    published = version is not newest
    return RollbackResult(
        status="ok" if published else "unchanged",
        path=str(version.folder),
        version=version.folder.name,
        restored_from=name,
        published=published,
        written=version.metadata.written,
        changes=version.metadata.changes if published else None,
        warnings=reporter.warnings,
    )


def _open(output: Output, name: str) -> Version:
    folder, folders = output.folder / name, published_versions(output.folder)
    if folder not in folders:
        kept = listing((folder.name for folder in reversed(folders)), 10) or "none"
        raise UsageError(f"{output.folder} has no version {name}. It has {kept}.")
    if not is_purged(folder, purged_ids(output)):
        raise DataError(
            f"{folder} has missed a purge, so it may hold rows that must not come back. Run "
            "`shardmill purge` again, with any of the purged ids, and then roll back."
        )
    return Version(folder, Metadata.read(folder / layout.METADATA))


def _staged_copy(wanted: Version, newest: Version, output: Output, workers: BeamWorkers) -> Version:
    old, name = wanted.metadata, wanted.folder.name
    format = ShardFormat.of(old.features, old.pixel_recipe, old.compression)
    folder = WorkFolder.start(output.private, format).version_folder
    copied = over_shards("Copying", copy_shards, folder, wanted, workers)
    if copied.faults:
        raise DataError(
            f"{min(copied.faults)} Nothing was published. Restore that file, or roll back to "
            "another version."
        )
    if copied.remade:
        workers.reporter.warn(
            f"The index of {name} is damaged, and was made again from its shards. The next build "
            "decodes those images again."
        )
    shards = [shard.name for shard in old.shards]
    others = {file for file, _ in wanted.folder.walk()} - {*shards, *map(layout.index_name, shards)}
    others -= {*_MADE_ANEW, *strangers_in(wanted.folder)}
    copy = partial(copy_files, wanted.folder, folder)
    workers.map("Copying the lists", copy, [{file: file for file in others}], len(others))
    metadata = replace(
        old,
        version=next_version_name(output),
        created=now(),
        restored_from=name,
        remade_index=old.remade_index or bool(copied.remade),
    )
    staged = Version(folder, metadata, staged=True)
    staged = replace(staged, metadata=replace(metadata, changes=_changes(newest, staged, workers)))
    write_tfds_files(staged)
    write_report(staged, str(output.folder), workers)
    return staged


def _changes(newest: Version, staged: Version, workers: BeamWorkers) -> dict[str, object] | None:
    since, warn = newest.folder.name, workers.reporter.warn
    had, has = newest.metadata.label_map.ids, staged.metadata.label_map.ids
    if renumbered := [name for name, number in has.items() if had.get(name, number) != number]:
        warn(f"Models trained on {since} have other ids for {listing(renumbered)}.")
    try:
        changes = find_changes(newest, staged, workers, workers.scratch / "changes")
    except DataError as damage:
        warn(f"The changes since {since} are not known. {damage}")
        return None
    if moved := changes.counts["moved"]:
        warn(
            f"{count(moved, 'row')} moved to another split since {since}. Scores of models "
            f"trained on {since} may be too high on this version."
        )
    return as_stored(newest, staged, changes)


def copy_shards(target: Location, version: Version, shards: list[ShardInfo]) -> Rewritten:
    """A copy with the SHA-256 of a shard that was read back needs no second reading."""
    done = Rewritten()
    for shard in shards:
        file, copy = version.shard_file(shard.name), target / layout.staged_name(shard.name)
        if file.is_file():
            file.copy_to(copy)
        if not is_intact(copy, shard):
            done.faults.append(f"{file} is missing or damaged.")
            break
        entries, is_remade = index_of(version, shard)
        if is_remade:
            write_parquet(target / layout.index_name(shard.name), entries)
            done.remade.append(shard.name)
        else:
            version.index_file(shard).copy_to(target / layout.index_name(shard.name))
        report_progress(shard.records)
    return done


def damaged_shards(_: None, version: Version, shards: list[ShardInfo]) -> int:
    damaged = 0
    for shard in shards:
        damaged += (
            not is_intact(version.shard_file(shard.name), shard) or index_of(version, shard)[1]
        )
        report_progress(shard.records)
    return damaged
