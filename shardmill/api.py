"""The one-call functions. The command line is a thin layer over them."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardmill.model.box_formats import STORED_FORMAT
from shardmill.model.errors import ShardmillError, explained_os_errors
from shardmill.model.installed import require
from shardmill.model.progress import Reporter
from shardmill.model.results import BuildResult
from shardmill.options import BuildOptions
from shardmill.options.declare import checked, words
from shardmill.processes.pools import PoolsKey
from shardmill.storage import locate, locate_given

if TYPE_CHECKING:
    from shardmill.model.exports import ExportResult
    from shardmill.model.findings import ValidationResult
    from shardmill.versions.diff import Diff

Path = str | os.PathLike[str]


def build(
    source: object, output: Path, *, beam_options: Sequence[str] = (), **options: Any
) -> BuildResult:
    """Builds the next version of the dataset in `output`, unless nothing has changed.

    Args:
        source: A folder, manifest or glob; a DataFrame; `(images, labels)` arrays; or dicts.
            Or several of those, as a list of `shardmill.Source`.
        output: A folder that is new, empty, or the output of an earlier build.
        beam_options: Beam's own flags, such as `["--runner=DaskRunner"]`.
        **options: Those of `shardmill build`, with `_` for `-`: `size=224`, `max_rejects="1%"`,
            `split={"train": 0.9, "test": 0.1}`.

    Raises:
        DataError: The data failed a check, and nothing was published.
        UsageError: An option is wrong, or the source cannot be understood.
        EnvironmentFailure: A disk, store, lock or runner failed. Calling again resumes.
    """
    started = time.monotonic()
    parsed = BuildOptions.from_flat(options)
    checked("beam_options", words, beam_options)
    require("Building", "apache_beam", "tensorflow")

    reporter, key = Reporter(quiet=parsed.run.quiet), PoolsKey(parsed.run.workers)
    result = BuildResult(warnings=reporter.warnings)
    try:
        with explained_os_errors(), key.own() as pools:
            folder = locate_given(output)
            if folder.is_local and not (parsed.run.dry_run or beam_options):
                # While this process imports, another core starts what is likely to be needed first.
                (pools.general() if folder.is_dir() else pools.validator()).submit(int)

            from shardmill.pipelines.build import run_build
            from shardmill.pipelines.runners.runner import Runner
            from shardmill.sources.records.defaults import with_stored_options
            from shardmill.versions.output import Output

            parsed = BuildOptions.from_flat(with_stored_options(source, options))
            run_build(source, Output(folder), parsed, Runner(beam_options), key, reporter, result)
    except ShardmillError as error:
        result.status, result.error, error.result = "failed", str(error), result
        raise
    finally:
        from shardmill.storage.archives.opened import close_archives

        close_archives()
        result.seconds = round(time.monotonic() - started, 2)
    return result


def export(
    path: Path,
    folder: Path,
    format: str,
    *,
    split: str | Sequence[str] | None = None,
    box_format: str = STORED_FORMAT,
    workers: int | None = None,
    quiet: bool = False,
    beam_options: Sequence[str] = (),
) -> ExportResult:
    """Writes a version's records for other readers, and reads them back. No image is decoded.

    Args:
        path: A dataset (its newest version is exported), or a version.
        folder: New or empty. It gets all of the files, or none.
        format: `parquet`, `webdataset` or `arrayrecord`.
        split: The splits to export. By default all.
        box_format: As in `load`.
        workers: Processes on this machine. By default one for each core.
        quiet: Whether to show no progress.
        beam_options: Beam's own flags, such as `["--runner=DaskRunner"]`.

    Raises:
        DataError: A shard is missing or damaged.
        UsageError: An argument is wrong, or the folder is not empty.
        EnvironmentFailure: A disk, store, lock or runner failed.
    """
    options = BuildOptions.from_flat({"workers": workers, "quiet": quiet})
    checked("beam_options", words, beam_options)
    require("Exporting", "apache_beam")
    splits = split.split(",") if isinstance(split, str) else list(split or ())

    from shardmill.pipelines.export import run_export
    from shardmill.pipelines.runners.runner import Runner
    from shardmill.versions.version import open_version

    with explained_os_errors():
        version, runner = open_version(path), Runner(beam_options)
        return run_export(
            version, locate_given(folder), format, splits, box_format, options, runner
        )


def validate(
    path: Path | Sequence[Path], *, shape: str | Sequence[int] | None = None, quiet: bool = True
) -> ValidationResult:
    """Reads every record back, and returns what is wrong. The result is true if nothing is.

    Args:
        path: A dataset (its newest version is read), a version, or any TFRecord files or glob.
        shape: Height, width and channels of raw pixels in records that do not store them.
        quiet: Whether to show no progress.
    """
    from shardmill.versions.version import find_version

    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    with explained_os_errors():
        version = find_version(paths[0]) if len(paths) == 1 else None
        if version is None:
            from shardmill.inspecting.foreign import validate_records

            return validate_records(paths, shape=shape)
        require("Validating a dataset", "tensorflow")
        from shardmill.validation.version import validate_version

        return validate_version(version, Reporter(quiet=quiet))


def diff(old: Path, new: Path) -> Diff:
    """Returns what differs between two versions. A dataset's folder means its newest version."""
    from shardmill.processes.workers import Workers
    from shardmill.storage.scratch import scratch_folder
    from shardmill.versions.diff import describe_changes, find_changes
    from shardmill.versions.version import open_version

    with explained_os_errors(), scratch_folder() as folder:
        versions = open_version(old), open_version(new)
        return describe_changes(*versions, find_changes(*versions, Workers(), locate(folder)))
