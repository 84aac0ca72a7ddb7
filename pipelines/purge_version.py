"""Purging one version: its shards, its lists, and all that was made from them."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial

from shardmill.health.statistics import summarize
from shardmill.model.errors import DataError
from shardmill.model.findings import listed
from shardmill.model.rejections import PURGE, Reason
from shardmill.pipelines.workers import BeamWorkers
from shardmill.report import write_report
from shardmill.stepping.outcomes import outcome_files
from shardmill.storage import Lease, Location
from shardmill.validation.expectations import Expectations
from shardmill.validation.process import VALIDATING, await_validation, start_validation
from shardmill.versions import layout
from shardmill.versions.dali import write_offsets
from shardmill.versions.index import read_table, write_parquet
from shardmill.versions.ledger import most_common
from shardmill.versions.metadata import Metadata, ShardInfo
from shardmill.versions.output import Output, now
from shardmill.versions.purged_ids import PurgedIds
from shardmill.versions.purging.replacing import Amended, new_staging, replace_files
from shardmill.versions.purging.search import for_workers, shard_parts
from shardmill.versions.purging.shards import (
    Rewritten,
    ShardJob,
    purge_shards,
    without,
)
from shardmill.versions.purging.texts import Lists, Recount, hidden_in_metadata, purge_lists
from shardmill.versions.tfds import write_tfds_files
from shardmill.versions.version import Version
from shardmill.versions.work_folder import Receipt


def purge_version(
    version: Version, purged: PurgedIds, output: Output, lease: Lease, workers: BeamWorkers
) -> None:
    """Raises `DataError`, and leaves the version as it was, if a shard that matters is damaged."""
    old, name, staging = version.metadata, version.folder.name, new_staging(output)
    function = partial(purge_shards, ShardJob(for_workers(version), purged, staging))
    done = workers.map(f"Purging {name}", function, shard_parts(version, workers), old.written)
    if done.faults:
        raise DataError(min(done.faults))
    dedupe = old.options.get("dedupe", "off")
    lists = Lists(version.folder, staging, purged, done.removed, dedupe)
    recount = workers.map("Purging the lists", purge_lists, [lists], old.rejected)
    changed = frozenset(shard.name for shard in done.shards)
    amended = Amended(
        staging,
        hidden_in_metadata(_recounted(old, done, recount), purged),
        original=version,
        shards=changed,
        indexes=changed.union(done.remade),
    )
    _read_back(amended, done.shards, workers)
    removed = _files_of(set(old.shards) - set(amended.metadata.shards), amended)
    removed += _purge_tables(amended, purged, workers)
    if changed:
        statistics = summarize(amended, workers).statistics
        amended = replace(amended, metadata=replace(amended.metadata, statistics=statistics))
        write_tfds_files(amended)
    if old.options.get("dali_index"):
        write_offsets(staging, sorted(changed))
    (staging / layout.PURGED).write_bytes(purged.to_bytes())
    try:
        write_report(amended, str(output.folder), workers)
    except DataError as damage:
        workers.reporter.warn(f"The report of {name} is removed, as it cannot be made. {damage}")
        removed.append(layout.REPORT)
    replace_files(amended, removed, output, lease)


def _recounted(old: Metadata, done: Rewritten, recount: Recount) -> Metadata:
    """As in a build, a split that has no record left has no shards."""
    new = {shard.name: shard for shard in done.shards}
    shards, splits = [new.get(shard.name, shard) for shard in old.shards], Counter[str]()
    for shard in shards:
        splits[shard.split] += shard.records

    def counts(name: str) -> dict[str, int]:
        had, more = getattr(old, name), getattr(recount, name)
        return {str(key): max(0, had.get(key, 0) + more[key]) for key in (*had, *+more)}

    records, newly = len(done.removed), Counter({PURGE: recount.rejections[Reason.EXCLUDED]})
    return replace(
        old,
        shards=tuple(shard for shard in shards if splits[shard.split]),
        splits=dict(+splits),
        written=old.written - records,
        rejected=old.rejected + records,
        rejections=most_common(+Counter(counts("rejections"))),
        excluded=most_common(Counter(old.excluded) + newly),
        annotation_problems=most_common(+Counter(counts("annotation_problems"))),
        duplicates=counts("duplicates"),
        quality=counts("quality"),
        plan_digest="purged" if +recount.rejections else old.plan_digest,
        purged={"rows": (old.purged or {}).get("rows", 0) + records, "at": now()},
        remade_index=old.remade_index or bool(done.remade),
    )


def _read_back(amended: Amended, shards: list[ShardInfo], workers: BeamWorkers) -> None:
    metadata, rows = amended.metadata, sum(shard.records for shard in shards)
    expected = Expectations.of(metadata)
    with workers.reporter.progress(rows) as progress:
        for shard in shards:
            file, advance = amended.shard_file(shard.name), partial(progress, VALIDATING)
            pool = workers.pools.validator()
            future = start_validation(pool, file, Receipt(shard), expected, advance)
            if findings := await_validation(future, shard).findings:
                raise DataError(f"Its new shards failed validation:{listed(findings)}")


def _files_of(shards: set[ShardInfo], amended: Amended) -> list[str]:
    """Returns the files of those shards that the version no longer has."""
    gone = {shard.name for shard in shards} - {shard.name for shard in amended.metadata.shards}
    return [f for name in gone for f in (name, layout.index_name(name), layout.dali_name(name))]


def _purge_tables(amended: Amended, purged: PurgedIds, workers: BeamWorkers) -> list[str]:
    """Purges the tables that only a later build reads. Returns those that go, being damaged."""
    folder, counts = amended.original.folder, amended.metadata.duplicates
    names = [layout.DROPPED] * (folder / layout.DROPPED).is_file()
    names += [f"{layout.STEP}/{file.name}" for file in outcome_files(folder)]
    function = partial(purge_table, amended.original.folder, amended.folder, purged)
    left = workers.map("Purging the tables", function, names, counts.get("dropped", 0))
    if layout.DROPPED in left:
        counts["dropped"] = left[layout.DROPPED]
    return [name for name in names if name not in left]


def purge_table(folder: Location, target: Location, purged: PurgedIds, name: str) -> dict[str, int]:
    """Returns how many lines the file has left, unless it is damaged."""
    with suppress(DataError):
        write_parquet(target / name, left := without(read_table(folder / name), purged))
        return {name: len(left)}
    return {}
