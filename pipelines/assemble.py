"""Making a staged version of complete shards: its metadata, and the files beside them."""

from __future__ import annotations

import importlib.metadata
import platform
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from shardmill.imaging.recipe import library_versions
from shardmill.model.errors import DataError, EnvironmentFailure
from shardmill.model.rejections import Reason, Rejection
from shardmill.model.release import VERSION
from shardmill.model.splits import split_order
from shardmill.model.text import count, listing
from shardmill.pipelines.cautions import warn_of_surprises
from shardmill.pipelines.context import Context
from shardmill.pipelines.passes import Written
from shardmill.validation.verdict import Verdict, mean_and_std
from shardmill.versions import layout
from shardmill.versions.dali import write_dali_index
from shardmill.versions.diff import KINDS, compare
from shardmill.versions.index import read_entries, write_entries
from shardmill.versions.metadata import ShardInfo, StoredImage
from shardmill.versions.output import now
from shardmill.versions.publish import next_version_name
from shardmill.versions.sidecars import write_label_files, write_lines
from shardmill.versions.tfds import write_tfds_files
from shardmill.versions.version import Version


def assemble(context: Context, written: Written) -> Version:
    """Returns the staged version, with all that the gates look at. Raises if validation failed."""
    from shardmill.health.statistics import summarize

    folder, ledger = written.attempt.version_folder, context.plan.ledger
    rows = context.plan.rows
    shards = _account(context, written)
    splits: Counter[str] = Counter()
    for shard in shards:
        splits[shard.split] += shard.records
    if rows != splits.total() + ledger.rejected:
        raise RuntimeError(
            f"{rows} rows, but {splits.total()} written and {ledger.rejected} rejected"
        )
    mean, std = mean_and_std(_verdicts(written)) or (None, None)
    for shard in shards:
        if not splits[shard.split]:
            written.attempt.shard_file(shard.name).delete()
            written.attempt.index_file(shard.name).delete()
    ledger.write(folder)
    write_lines(folder / layout.DUPLICATES, written.duplicates.lines())
    metadata = replace(
        context.planned_metadata,
        shards=tuple(shard for shard in shards if splits[shard.split]),
        splits=dict(+splits),
        rows=rows,
        written=splits.total(),
        rejected=ledger.rejected,
        rejections=dict(ledger.rejections.most_common()),
        annotation_problems=dict(ledger.problems.most_common()),
        duplicates=written.duplicates.counts,
        pixel_mean=mean,
        pixel_std=std,
        version=next_version_name(context.output),
        created=now(),
        libraries=_libraries(),
    )
    staged = Version(folder, metadata, staged=True)
    metadata = replace(metadata, image=_with_common_sides(staged), statistics=summarize(staged))
    staged = _with_changes(context, replace(staged, metadata=metadata))
    warn_of_surprises(context, staged)
    return staged


def finish(context: Context, staged: Version) -> Version:
    """Fits the preprocessing, and writes every remaining file but `dataset.json`."""
    from shardmill.report import write_report

    metadata = staged.metadata
    if context.preprocessing:
        from shardmill.pipelines.tf_transform import fit_preprocessing

        context.reporter.say("Fitting the preprocessing with tf.Transform")
        metadata = replace(metadata, transform=fit_preprocessing(context.options.transform, staged))
    staged = replace(staged, metadata=replace(metadata, warnings=list(context.reporter.warnings)))
    write_label_files(staged.folder, metadata.label_map)
    context.plan.splitter.save(staged.folder)
    write_tfds_files(staged)
    if context.options.shards.dali_index:
        write_dali_index(staged)
    write_report(staged, str(context.output.folder))
    return staged


def _account(context: Context, written: Written) -> list[ShardInfo]:
    """Adds what the shards' receipts say to the plan's ledger, and returns the shards."""
    attempt, ledger = written.attempt, context.plan.ledger
    shards, dropped_files = [], []
    for receipt in attempt.receipts():
        shards.append(receipt.shard)
        for line in receipt.rejections + receipt.problems:
            ledger.add_line(line)
        for row_id, row in receipt.dropped.items():
            detail = f"a copy of {written.duplicates.drops[row_id]}, which was kept"
            ledger.add(Rejection(row_id, row, Reason.DUPLICATE, detail))
        if receipt.dropped:
            dropped_files.append(attempt.dropped_file(receipt.shard.name))
    if dropped_files:
        entries = chain.from_iterable(map(read_entries, dropped_files))
        write_entries(attempt.version_folder / layout.DROPPED, entries)
    return sorted(shards, key=lambda shard: (split_order(shard.split), shard.name))


def _verdicts(written: Written) -> list[Verdict]:
    try:
        verdicts = [Verdict.read(written.attempt.verdict_file(name)) for name in written.names]
    except FileNotFoundError as error:
        raise EnvironmentFailure(
            f"The runner finished without validating every shard ({error.filename} is missing). "
            "Run the same command again."
        ) from None
    if findings := [finding for verdict in verdicts for finding in verdict.findings]:
        written.attempt.folder.delete_tree()  # so that nothing of it is reused
        lines = "".join(f"\n  {finding}" for finding in findings[:10])
        raise DataError(
            f"The shards failed validation, so nothing was published:{lines}\n"
            "Check the disk, and build again with --full."
        )
    return verdicts


def _with_common_sides(staged: Version) -> StoredImage | None:
    """Fills in a height or width that no option fixed, but that every image happens to have."""
    image = staged.metadata.image
    if image is None or (image.height and image.width):
        return image
    seen: dict[str, set[int]] = {"height": set(), "width": set()}
    for table in staged.tables(list(seen)):
        for side, values in seen.items():
            values.update(table[side].unique().to_pylist())
    height, width = (min(values) if len(values) == 1 else None for values in seen.values())
    return replace(image, height=height, width=width)


def _with_changes(context: Context, staged: Version) -> Version:
    if context.previous is None:
        return staged
    since = context.previous.folder.name
    try:
        diff = compare(context.previous, staged)
    except DataError:
        context.reporter.warn(f"The index of {since} is damaged, so the changes are not known.")
        return staged
    if diff.moved:
        context.reporter.warn(
            f"{count(diff.moved, 'row')} moved to another split since {since}, such as "
            f"{listing(diff.ids['moved'][:3])}. Scores of models trained on {since} may be too "
            "high on this version. `shardmill diff` lists the rows."
        )
    changes = {"since": since, **{kind: getattr(diff, kind) for kind in KINDS}}
    changes["classes_added"] = diff.classes_added
    return replace(staged, metadata=replace(staged.metadata, changes=changes))


def _libraries() -> dict[str, str]:
    versions = {"shardmill": VERSION, "python": platform.python_version(), **library_versions()}
    for name in ("apache-beam", "tensorflow"):
        # Under another name where a build such as tensorflow-cpu stands in for it.
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
