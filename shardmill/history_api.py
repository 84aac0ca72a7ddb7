"""The one-call functions that list, restore and purge a dataset's versions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from shardmill.api import Path
from shardmill.model.errors import EnvironmentFailure, UsageError, explained_os_errors
from shardmill.model.history import History, PurgeResult, RollbackResult
from shardmill.model.installed import require
from shardmill.model.progress import Reporter
from shardmill.options import BuildOptions
from shardmill.options.declare import checked, words
from shardmill.processes.pools import PoolsKey
from shardmill.storage import locate, locate_given

if TYPE_CHECKING:
    from shardmill.pipelines.runners.runner import Runner
    from shardmill.versions.output import Output


def history(output: Path, *, lock: bool = True) -> History:
    """Returns the versions of a dataset, oldest first, with their counts and changes.

    Args:
        output: The OUTPUT of a build.
        lock: False lists them while a build runs, or where this user may only read.
    """
    from shardmill.versions.history import list_versions
    from shardmill.versions.publish import settle

    with explained_os_errors():
        dataset = _dataset(output)
        try:
            with dataset.locked() if lock else nullcontext() as lease:
                if lease is not None:
                    settle(dataset, lease)
                return list_versions(dataset, Reporter())
        except (EnvironmentFailure, OSError) as error:
            if not lock:
                raise
            raise EnvironmentFailure(
                f"{error}\n--no-lock lists the versions as they are."
            ) from None


def rollback(
    output: Path,
    version: str | int,
    *,
    workers: int | None = None,
    quiet: bool = False,
    beam_options: Sequence[str] = (),
) -> RollbackResult:
    """Publishes an earlier version's content, byte for byte, as the next version.

    Args:
        output: The OUTPUT of a build.
        version: Such as `"v0002"` or `2`.
        workers: Processes on this machine. By default one for each core.
        quiet: Whether to show no progress.
        beam_options: Beam's own flags, such as `["--runner=DaskRunner"]`.

    Raises:
        DataError: That version is damaged, and nothing was published.
        UsageError: There is no such dataset or version.
        EnvironmentFailure: A disk, store, lock or runner failed. Call again.
    """
    require("Rolling back", "apache_beam")
    from shardmill.pipelines.rollback import run_rollback

    with explained_os_errors():
        dataset = _dataset(output)
        name = _version_name(version, dataset)
        return run_rollback(dataset, name, *_running(dataset, workers, quiet, beam_options))


def purge(
    output: Path,
    *,
    ids: Path | Iterable[str] | None = None,
    where: str | None = None,
    yes: bool = False,
    workers: int | None = None,
    quiet: bool = False,
    beam_options: Sequence[str] = (),
) -> PurgeResult:
    """Removes rows from every kept version, and keeps them out of later builds. It has no undo.

    Args:
        output: The OUTPUT of a build.
        ids: The rows' ids, or a file with one on each line.
        where: In place of `ids`, a condition on the columns, `label`, `split` and `id`.
        yes: Without this, the result says what would be removed, and nothing is.
        workers: Processes on this machine. By default one for each core.
        quiet: Whether to show no progress.
        beam_options: Beam's own flags, such as `["--runner=DaskRunner"]`.

    Raises:
        DataError: A version is too damaged to be purged.
        UsageError: There is no such dataset, or the ids or the condition cannot be read.
        EnvironmentFailure: A disk, store, lock or runner failed. Calling again finishes the purge.
    """
    if (ids is None) == (where is None):
        raise UsageError("Name the rows to purge with either --ids FILE or --where CONDITION.")
    if not isinstance(yes, bool):
        raise UsageError(f"Give yes as True or False, not as {yes!r}.")
    if not isinstance(where, str | None):
        raise UsageError("Give where as text, such as \"person == 'A'\".")
    require("Purging", "apache_beam", "tensorflow")
    from shardmill.model.condition import Condition
    from shardmill.pipelines.purge import run_purge

    with explained_os_errors():
        dataset, chosen = _dataset(output), Condition(str(where)) if ids is None else _ids(ids)
        return run_purge(dataset, chosen, *_running(dataset, workers, quiet, beam_options), yes=yes)


def _dataset(output: Path) -> Output:
    from shardmill.versions.history import require_dataset
    from shardmill.versions.output import Output

    require_dataset(dataset := Output(locate_given(output)))
    return dataset


def _running(
    dataset: Output, workers: int | None, quiet: bool, beam_options: Sequence[str]
) -> tuple[Runner, PoolsKey, Reporter]:
    from shardmill.pipelines.runners.runner import Runner

    options = BuildOptions.from_flat({"workers": workers, "quiet": quiet})
    checked("beam_options", words, beam_options)
    runner, reporter = Runner(beam_options), Reporter(quiet=options.run.quiet)
    runner.check(options, None, dataset.folder, reporter)
    return runner, PoolsKey(options.run.workers), reporter


def _version_name(version: str | int, dataset: Output) -> str:
    from shardmill.versions.layout import version_name

    text = str(version).rstrip("/")
    if "/" in text and (folder := locate(text)).parent == dataset.folder:
        text = folder.name
    digits = text.removeprefix("v")
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 20):
        raise UsageError(
            f"{text[:200]!r} is no version of {dataset.folder}. Give a name such as v0002, as "
            "`shardmill history` lists them."
        )
    return version_name(int(digits))


def _ids(given: Path | Iterable[str]) -> set[str]:
    from shardmill.planning.exclusions import ids_in_file

    if isinstance(given, str | os.PathLike):
        ids = list(ids_in_file(locate_given(given), None, "--ids"))
    else:
        ids = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(row_id, str) and row_id for row_id in ids):
        raise UsageError("Give ids as a list of texts, or as a file with one on each line.")
    if not ids:
        raise UsageError("--ids names no row. Give a file with an id on each line.")
    return set(ids)
