"""A purge, as its steps in order.

The ids' hashes are written first, with a mark that stays until every version has been purged. The
hashes are all that the rest needs, so whichever command next takes the lock can finish.
"""

from __future__ import annotations

from contextlib import ExitStack, suppress
from functools import partial

from shardmill.model.condition import Condition
from shardmill.model.errors import DataError
from shardmill.model.history import PurgeResult
from shardmill.model.progress import Reporter
from shardmill.model.text import count, listing
from shardmill.pipelines.locked import start_work
from shardmill.pipelines.runners.runner import Runner
from shardmill.pipelines.workers import BeamWorkers
from shardmill.processes.pools import PoolsKey
from shardmill.stepping.outcomes import outcome_files, related_ids
from shardmill.storage import Lease, Location
from shardmill.versions import layout
from shardmill.versions.diff import MOST_IDS
from shardmill.versions.metadata import Metadata
from shardmill.versions.output import Output
from shardmill.versions.past import newest_known, purged_ids, recall, unlisted_folders
from shardmill.versions.purged_ids import PurgedIds
from shardmill.versions.purging.replacing import finish_replacing
from shardmill.versions.purging.search import Found, find_rows, matching_ids
from shardmill.versions.purging.texts import hidden_in_metadata
from shardmill.versions.tidy import strangers_in
from shardmill.versions.version import Version, published_versions


def run_purge(
    output: Output,
    chosen: set[str] | Condition,
    runner: Runner,
    key: PoolsKey,
    reporter: Reporter,
    *,
    yes: bool,
) -> PurgeResult:
    """Without `yes` it takes no lock, and writes nothing in the OUTPUT."""
    result = PurgeResult("dry-run", str(output.folder), warnings=reporter.warnings)
    with ExitStack() as stack:
        lease, workers = start_work(output, runner, key, reporter, stack, dry_run=not yes)
        was_unfinished = (output.history / layout.PURGING).is_file()
        recall(output, lease, reporter)
        versions, before = _versions(output, reporter), purged_ids(output)
        if isinstance(chosen, Condition):
            chosen = matching_ids(chosen, versions, workers, reporter)
            if not (chosen or was_unfinished):
                reporter.warn("--where holds of no row.")
        chosen = _with_examples(chosen, versions, workers)
        _describe(result, chosen, before, find_rows(chosen, versions, workers), reporter)
        purged = before | PurgedIds.of(chosen)
        is_due = was_unfinished or purged != before
        is_due |= not all(is_purged(folder, purged) for folder in published_versions(output.folder))
        if is_due:
            folders = [*unlisted_folders(output), *(w.folder for w in output.work_folders())]
            result.removed = list(map(str, folders))
            _warn_of_what_stays(output, versions, reporter)
        if lease is None:
            return result
        result.status = "ok" if is_due else "unchanged"
        if is_due:
            lease.confirm()
            (output.history / layout.PURGING).write_bytes(b"")
            (output.history / layout.PURGED).write_bytes(purged.to_bytes())
            if faults := _purge_everything(output, lease, workers):
                raise DataError(faults)
    return result


def finish_purge(output: Output, lease: Lease, workers: BeamWorkers) -> None:
    """Finishes a purge that was interrupted, before anything else is done with its versions."""
    if (output.history / layout.PURGING).is_file():
        workers.reporter.say("Finishing a purge that was interrupted")
        if faults := _purge_everything(output, lease, workers):
            workers.reporter.warn(faults)


def is_purged(folder: Location, purged: PurgedIds) -> bool:
    """Whether the version in this folder is free of all these ids."""
    with suppress(DataError):
        return purged <= PurgedIds.read(folder / layout.PURGED)
    return False


def _versions(output: Output, reporter: Reporter) -> list[Version]:
    versions = []
    for folder in published_versions(output.folder):
        try:
            versions.append(Version(folder, Metadata.read(folder / layout.METADATA)))
        except DataError:
            reporter.warn(f"{folder / layout.METADATA} is damaged. Its rows are not counted.")
    return versions


def _with_examples(ids: set[str], versions: list[Version], workers: BeamWorkers) -> set[str]:
    """A row and all that a step made of it are purged together, as they show one picture."""
    files = [file for version in versions for file in outcome_files(version.folder)]
    rows = sum(version.metadata.rows for version in versions)
    return ids | workers.map("Searching the examples", partial(related_ids, ids), files, rows)


def _purge_everything(output: Output, lease: Lease, workers: BeamWorkers) -> str:
    """Returns what to tell the user, if some version is too damaged to be purged."""
    from shardmill.pipelines.purge_version import purge_version

    purged, faults = purged_ids(output), []
    output.discard_work(lease)
    for folder in unlisted_folders(output):
        for child in [child for child in folder.children() if layout.is_of_a_version(child.name)]:
            lease.confirm()
            (folder / child.name).delete_tree() if child.is_dir else (folder / child.name).delete()
    for folder in published_versions(output.folder):
        try:
            if not is_purged(folder, purged):
                version = Version(folder, Metadata.read(folder / layout.METADATA))
                purge_version(version, purged, output, lease, workers)
        except DataError as damage:
            faults.append(
                f"{folder.name} could not be purged, and may still hold the rows. {damage}"
            )
            finish_replacing(output, lease)
    if newest := newest_known(output):
        with suppress(FileNotFoundError, DataError):
            newest = Metadata.read(output.folder / newest.version / layout.METADATA)
        (output.history / layout.NEWEST).write_bytes(hidden_in_metadata(newest, purged).to_bytes())
    lease.confirm()
    (output.history / layout.PURGING).delete()
    remedy = "All else was purged. Delete that version, or restore its files and purge again."
    return "\n".join([*faults, remedy]) if faults else ""


def _describe(
    result: PurgeResult,
    ids: set[str],
    before: PurgedIds,
    found: dict[str, Found],
    reporter: Reporter,
) -> None:
    held = set().union(*(own.ids for own in found.values()))
    unknown = sorted(row_id for row_id in ids - held if row_id not in before)
    copies = sorted(set().union(*(own.copies for own in found.values())))
    result.rows, result.versions = len(held), {name: own.records for name, own in found.items()}
    result.ids, result.unknown, result.copies = (
        some[:MOST_IDS] for some in (sorted(held), unknown, copies)
    )
    for fault in (min(own.faults) for own in found.values() if own.faults):
        reporter.warn(f"{fault} Its rows are not counted.")
    if unknown:
        reporter.warn(
            f"No version has {count(len(unknown), 'id')} that you gave: "
            f"{listing(map(repr, unknown), 3)}. Spell each as the index does. Once purged, such "
            "an id is still kept out of later builds."
        )
    if copies:
        reporter.warn(
            f"The same picture is also in {count(len(copies), 'row')} that this purge leaves: "
            f"{listing(map(repr, copies), 5)}. Purge those too if the picture is to go."
        )


def _warn_of_what_stays(output: Output, versions: list[Version], reporter: Reporter) -> None:
    names = {child.name for child in output.folder.children()} - {layout.PRIVATE, layout.LATEST}
    others = {output.folder: sorted(n for n in names if layout.version_number(n) is None)}
    others |= {version.folder: strangers_in(version.folder) for version in versions}
    for folder, strangers in others.items():
        if strangers:
            reporter.warn(
                f"A purge leaves {listing(strangers, 3)} in {folder}, as Shardmill did not "
                "write that. Look through it yourself."
            )
    if fitted := [version.folder.name for version in versions if version.metadata.transform]:
        reporter.warn(
            f"What tf.Transform fitted for {listing(fitted)} stays, and its vocabularies may hold "
            "values of the purged rows. A new build fits it without them."
        )
