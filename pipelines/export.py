"""An export: one Beam stage that rewrites each shard, and then the files that describe them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from shardmill.inspecting.dataset import Dataset
from shardmill.inspecting.exporting.cells import CellMaker
from shardmill.inspecting.exporting.destination import DESCRIPTION, destination
from shardmill.inspecting.exporting.formats import FORMATS
from shardmill.inspecting.exporting.shard import ExportJob, export_shard
from shardmill.model.box_formats import STORED_FORMAT, check_box_format, is_in_pixels
from shardmill.model.errors import UsageError
from shardmill.model.exports import ExportResult
from shardmill.model.progress import Reporter
from shardmill.model.splits import split_order
from shardmill.model.text import did_you_mean, printable
from shardmill.options import BuildOptions
from shardmill.pipelines.runners.runner import Runner
from shardmill.pipelines.workers import beam_workers
from shardmill.processes.pools import PoolsKey
from shardmill.records.features import XMIN
from shardmill.storage import Location
from shardmill.versions.metadata import ShardInfo
from shardmill.versions.version import Version


def run_export(
    version: Version,
    folder: Location,
    format: str,
    splits: Sequence[str],
    box_format: str,
    options: BuildOptions,
    runner: Runner,
) -> ExportResult:
    """Exports the `splits` of a version, or all if there are none."""
    _check(version, folder, format, box_format)
    shards = _shards(version, splits)
    counts: dict[str, int] = {}
    for shard in shards:
        counts[shard.split] = counts.get(shard.split, 0) + shard.records
    reporter, key = Reporter(quiet=options.run.quiet), PoolsKey(options.run.workers)
    runner.check(options, version.folder.path, folder, reporter)

    with destination(folder) as target:
        # Workers need neither the list of every shard nor the statistics.
        cells = CellMaker(replace(version.metadata, shards=(), statistics={}), box_format)
        job = ExportJob(version.folder, target.staging, format, cells)
        with beam_workers(runner, key, target.scratch, reporter) as workers:
            while True:
                done = workers.map(
                    "Exporting", partial(export_shard, job), shards, sum(counts.values())
                )
                if not done.binary:
                    break
                # A column has one type in all files, so those that are written are written again.
                job = replace(job, cells=replace(job.cells, binary=job.cells.binary | done.binary))
        files = {split: [job.file_name(s) for s in shards if s.split == split] for split in counts}
        result = ExportResult(str(folder), format, str(version.folder), done.records, counts, files)
        description = _description(result, job.cells)
        content = description + "".join(shard.sha256 for shard in shards).encode()
        beside = FORMATS[format].beside(files, hashlib.sha256(content).hexdigest())
        for name, data in (beside | {DESCRIPTION: description}).items():
            (target.staging / name).write_bytes(data)
        target.publish([*map(job.file_name, shards), *beside])
    return result


def _check(version: Version, folder: Location, format: str, box_format: str) -> None:
    if format not in FORMATS:
        raise UsageError(
            printable(
                f"There is no format {format!r}.{did_you_mean(str(format), FORMATS)} "
                f"Choose from {', '.join(FORMATS)}."
            )
        )
    FORMATS[format].check()
    check_box_format(box_format)
    metadata = version.metadata
    if box_format != STORED_FORMAT and not FORMATS[format].has_cells:
        raise UsageError(f"{format} holds each record as it is stored. Drop --box-format.")
    if box_format != STORED_FORMAT and XMIN not in metadata.features:
        raise UsageError(f"There are no boxes in {version.folder}. Drop --box-format.")
    if is_in_pixels(box_format) and metadata.image is None:
        raise UsageError(f"There are no images in {version.folder}. Use rel_{box_format}.")
    if f"{folder.path}/".startswith(f"{version.folder.path}/"):
        raise UsageError(f"{folder} lies in a version, which never changes. Export elsewhere.")


def _shards(version: Version, splits: Sequence[str]) -> list[ShardInfo]:
    """Returns those that hold records, since not every reader takes an empty file."""
    dataset = Dataset(version)
    wanted = {split for name in splits for split in dataset.split(name).counts} or dataset.counts
    shards = [shard for shard in version.metadata.shards if shard.split in wanted and shard.records]
    if not shards:
        raise UsageError(f"There is no record in {', '.join(wanted)} of {version.folder}.")
    return sorted(shards, key=lambda shard: split_order(shard.split))


def _description(result: ExportResult, cells: CellMaker) -> bytes:
    metadata = cells.metadata
    described = {
        "format": result.format,
        "version": metadata.version,
        "records": result.records,
        "splits": result.splits,
        "files": result.files,
        "classes": metadata.classes,
        "pixel_mean": metadata.pixel_mean,
        "pixel_std": metadata.pixel_std,
        "mask_ignore": metadata.image and metadata.image.mask_ignore,
    }
    if FORMATS[result.format].has_cells:
        described["box_format"] = cells.box_format if XMIN in metadata.features else None
        described["columns"] = {c.name: {"kind": c.kind, "list": c.is_list} for c in cells.columns}
    else:
        described["features"] = metadata.features.to_json()
    return json.dumps(described, indent=1).encode() + b"\n"
