"""Listing an OUTPUT's versions, from their `dataset.json` alone."""

from __future__ import annotations

from typing import Any

from shardmill.model.errors import DataError, UsageError
from shardmill.model.history import History, VersionSummary
from shardmill.model.progress import Reporter
from shardmill.options import BuildOptions
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.output import Output
from shardmill.versions.past import Given, unlisted_folders
from shardmill.versions.version import published_versions


def require_dataset(output: Output) -> None:
    """Raises `UsageError` unless this is the OUTPUT of a build. Writes nothing."""
    folder = output.folder
    if (folder / layout.METADATA).is_file() or folder.name == layout.LATEST:
        raise UsageError(f"{folder} is one version. Give the folder above it, {folder.parent}.")
    if not (published_versions(folder) or output.private.is_dir()):
        raise UsageError(f"There is no dataset at {folder}. Give the OUTPUT of a build.")


def list_versions(output: Output, reporter: Reporter) -> History:
    versions, before = [], None
    for folder in published_versions(output.folder):
        try:
            metadata = Metadata.read(folder / layout.METADATA)
        except FileNotFoundError:  # without the lock, --keep may have just removed it
            continue
        except DataError as damage:
            versions.append(VersionSummary(folder.name, str(folder), error=str(damage)))
            reporter.warn(str(damage))
            continue
        versions.append(
            VersionSummary(
                version=folder.name,
                path=str(folder),
                created=metadata.created,
                rows=metadata.rows,
                written=metadata.written,
                rejected=metadata.rejected,
                splits=metadata.splits,
                classes=len(metadata.label_map.ids),
                bytes=sum(shard.bytes for shard in metadata.shards),
                changes=metadata.changes,
                options_changed=_options_changed(before, metadata) if before else {},
                restored_from=metadata.restored_from,
                purged=metadata.purged,
            )
        )
        before = metadata
    for folder in unlisted_folders(output):
        reporter.warn(f"{folder} has no {layout.METADATA}, so it is no version.")
    last = output.folder / layout.version_name(number := Given.read(output).number)
    if number and not last.is_dir():
        reporter.warn(f"{last} has been deleted. Its name is not used again.")
    if (output.history / layout.PURGING).is_file():
        reporter.warn("A purge has not finished. The next purge, rollback or build finishes it.")
    return History(str(output.folder), versions, reporter.warnings)


def _options_changed(before: Metadata, after: Metadata) -> dict[str, dict[str, Any]]:
    """An option that an earlier release lacked counts as having had its default."""
    usual = BuildOptions().to_flat()
    old, new = ({**usual, **m.options, "source": m.source.get("path")} for m in (before, after))
    return {
        name: {"old": old.get(name), "new": new.get(name)}
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    }
