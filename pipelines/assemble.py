"""Making a staged version of complete shards: its metadata, and the files beside them."""

from __future__ import annotations

import importlib.metadata
import platform
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial

from shardmill.health.pixels import mean_and_std
from shardmill.health.quality import find_poor_images
from shardmill.health.statistics import summarize
from shardmill.imaging.recipe import library_versions
from shardmill.model.errors import DataError
from shardmill.model.findings import listed
from shardmill.model.release import VERSION
from shardmill.model.text import count, listing
from shardmill.pipelines.cautions import warn_of_new_labels, warn_of_surprises
from shardmill.pipelines.context import Context
from shardmill.pipelines.write import Finished
from shardmill.processes.shuffle import ranges_of
from shardmill.report import write_report
from shardmill.versions import layout
from shardmill.versions.dali import write_dali_index
from shardmill.versions.diff import Changes, as_stored, find_changes
from shardmill.versions.ledger import Ledger, most_common
from shardmill.versions.output import now
from shardmill.versions.publish import next_version_name
from shardmill.versions.purged_ids import PurgedIds
from shardmill.versions.purging.texts import hidden_in_metadata
from shardmill.versions.sidecars import write_label_files
from shardmill.versions.tfds import write_tfds_files
from shardmill.versions.version import Version
from shardmill.writing.copies import LeftOut, join_entries, reject_copies


def assemble(done: Finished) -> tuple[Version, Changes | DataError | None]:
    """Returns the staged version and its changes: all that the gates look at."""
    context, work, written = done.context, done.work, done.written
    _refuse_findings(done)
    ledger, rows = _account(done), context.plan.rows
    shards = [receipt.shard for receipt in written.receipts]
    splits: Counter[str] = Counter()
    for shard in shards:
        splits[shard.split] += shard.records
    if rows != splits.total() + ledger.rejected:
        raise RuntimeError(
            f"{rows} rows, but {splits.total()} written and {ledger.rejected} rejected"
        )
    for shard in shards:
        if not splits[shard.split]:
            work.shard_file(shard.name).delete()
            work.index_file(shard.name).delete()
    ledger.write(work.version_folder, context.workers)
    metadata = replace(
        context.planned_metadata,
        shards=tuple(shard for shard in shards if splits[shard.split]),
        splits=dict(+splits),
        rows=rows,
        written=splits.total(),
        rejected=ledger.rejected,
        rejections=most_common(ledger.rejections),
        excluded=context.plan.choices.by_cause(ledger),
        annotation_problems=most_common(ledger.problems),
        duplicates=done.copies.counts,
        version=next_version_name(context.output),
        created=now(),
        libraries=_libraries(),
    )
    staged = Version(work.version_folder, metadata, staged=True)
    statistics, height, width = summarize(staged, context.workers)
    mean, std = mean_and_std(staged, context.workers)
    image = metadata.image and replace(metadata.image, height=height, width=width)
    quality = find_poor_images(staged, context.workers, context.workers.scratch / "poor")
    metadata = replace(metadata, image=image, statistics=statistics, quality=quality)
    staged = replace(staged, metadata=replace(metadata, pixel_mean=mean, pixel_std=std))
    staged, changes = _with_changes(context, staged)
    warn_of_surprises(context, staged)
    warn_of_new_labels(context, changes)
    return staged, changes


def finish(context: Context, staged: Version) -> Version:
    """Fits the preprocessing, and writes every remaining file but `dataset.json`."""
    metadata = staged.metadata
    if context.preprocessing:
        from shardmill.pipelines.tf_transform import fit_preprocessing

        context.reporter.say("Fitting the preprocessing with tf.Transform")
        metadata = replace(metadata, transform=fit_preprocessing(context.options.transform, staged))
    metadata = replace(metadata, warnings=list(context.reporter.warnings))
    if purged := PurgedIds.read(context.decided.purged):
        metadata = hidden_in_metadata(metadata, purged)
        (staged.folder / layout.PURGED).write_bytes(purged.to_bytes())
    staged = replace(staged, metadata=metadata)
    write_label_files(staged.folder, metadata.label_map)
    if assignments := context.decided.splitter.assignments:
        assignments.copy_to(staged.folder / layout.ASSIGNMENTS)
    write_tfds_files(staged)
    if context.options.shards.dali_index:
        write_dali_index(staged, context.workers)
    write_report(staged, str(context.output.folder), context.workers)
    return staged


def _refuse_findings(done: Finished) -> None:
    validations = done.written.validations
    if len(validations) != len(done.written.receipts):
        raise RuntimeError("a shard has not been validated")
    if findings := sorted((f for v in validations for f in v.findings), key=lambda f: f.file):
        done.work.folder.delete_tree()  # so that nothing of it is reused
        raise DataError(
            f"The shards failed validation, so nothing was published:{listed(findings)}\n"
            "Check the disk, and build again with --full."
        )


def _account(done: Finished) -> Ledger:
    """Returns every rejection and problem, and counts the records that were reused."""
    context, receipts, dropped = done.context, done.written.receipts, done.copies.dropped
    workers, runs, left_out = context.workers, context.plan.all_runs, LeftOut()
    if dropped:
        folder = workers.scratch / "left out"
        reject = partial(reject_copies, runs, done.copies.drops, done.decoded, folder)
        left_out = workers.map(
            "Listing the copies", reject, ranges_of(runs, workers), context.plan.planned
        )
        names = sorted(receipt.shard.name for receipt in receipts if receipt.copies)
        join = partial(join_entries, done.work.version_folder / layout.DROPPED)
        workers.map(
            "Keeping their hashes", join, [list(map(done.work.dropped_file, names))], dropped
        )
    if context.format.image_key and context.options.shards.sharding != "runner":
        records = sum(receipt.shard.records for receipt in receipts)
        context.result.reused = max(0, records - context.result.decoded + left_out.decoded)
    ledgers = (receipt.ledger for receipt in receipts)
    return context.plan.ledger.plus(done.written.ledger, left_out.ledger, *ledgers)


def _with_changes(context: Context, staged: Version) -> tuple[Version, Changes | DataError | None]:
    if (old := context.previous) is None:
        return staged, None
    since, workers = old.folder.name, context.workers
    rejects = context.options.gates.max_new_rejects is not None
    try:
        changes = find_changes(old, staged, workers, workers.scratch / "changes", rejects=rejects)
    except DataError as damage:
        context.reporter.warn(f"The changes since {since} are not known. {damage}")
        return staged, damage
    if moved := changes.counts["moved"]:
        context.reporter.warn(
            f"{count(moved, 'row')} moved to another split since {since}, such as "
            f"{listing(changes.ids['moved'][:3])}. Scores of models trained on {since} may be too "
            "high on this version. `shardmill diff` lists the rows."
        )
    described = as_stored(old, staged, changes)
    return replace(staged, metadata=replace(staged.metadata, changes=described)), changes


def _libraries() -> dict[str, str]:
    versions = {"shardmill": VERSION, "python": platform.python_version(), **library_versions()}
    for name in ("apache-beam", "tensorflow"):
        # Under another name where a build such as tensorflow-cpu stands in for it.
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
