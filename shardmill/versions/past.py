"""What an OUTPUT remembers apart from its versions, so that deleting one frees no name or id."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from shardmill.model.errors import DataError
from shardmill.model.labels import BACKGROUND, LabelMap
from shardmill.model.progress import Reporter
from shardmill.model.splits import DECIDING_OPTIONS
from shardmill.records.features import Schema
from shardmill.storage import Lease, Location
from shardmill.storage.plain_data import read_json, to_json
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.output import Output
from shardmill.versions.purged_ids import PurgedIds
from shardmill.versions.version import Version, published_versions


@dataclass
class Given:
    """All that has been given out.

    Attributes:
        number: That of the last version, whether or not it is still there.
        classes: The names by id of every class so far, for images and for boxes.
        assigned_in: The version whose `assignments.parquet` lies beside this.
        split_options: Those that it was made with.
    """

    number: int = 0
    classes: dict[str, list[str]] = field(default_factory=dict)
    assigned_in: str = ""
    split_options: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def read(output: Output) -> Given:
        return read_json(output.history / layout.GIVEN, Given) or Given()

    def write(self, output: Output) -> None:
        (output.history / layout.GIVEN).write_bytes(to_json(self, Given))

    def add_classes(self, classes: LabelMap) -> None:
        if classes.ids:
            self.classes[_kind(classes)] = list(self.with_earlier(classes).names)

    def with_earlier(self, classes: LabelMap) -> LabelMap:
        """Returns these classes, and each earlier one whose name and id they leave free."""
        earlier = LabelMap(tuple(self.classes.get(_kind(classes), ())), classes.detection)
        taken = set(classes.ids.values())
        free = {name: number for name, number in earlier.ids.items() if number not in taken}
        return LabelMap.from_ids(free | classes.ids, detection=classes.detection)


def _kind(classes: LabelMap) -> str:
    return "boxes" if classes.detection else "images"


def _split_options(metadata: Metadata) -> dict[str, Any]:
    return {name: metadata.options.get(name) for name in DECIDING_OPTIONS}


def _number(name: str) -> int:
    return layout.version_number(name) or 0


def remember(version: Version, output: Output, lease: Lease) -> None:
    """Notes a version that has just been published. After a crash, `recall` does."""
    given, metadata, name = Given.read(output), version.metadata, version.folder.name
    assignments, options = version.folder / layout.ASSIGNMENTS, _split_options(metadata)
    lease.confirm()
    # After a rollback, the rows of the versions in between must still find their splits.
    if assignments.is_file() and not (metadata.restored_from and options == given.split_options):
        assignments.copy_to(output.history / layout.ASSIGNMENTS)
        given.assigned_in, given.split_options = name, options
    (output.history / layout.NEWEST).write_bytes(metadata.to_bytes())
    given.add_classes(metadata.label_map)
    given.number = max(given.number, _number(name))
    given.write(output)


def newest_known(output: Output) -> Metadata | None:
    """Returns the copy that is kept of the newest version's `dataset.json`."""
    with suppress(FileNotFoundError, DataError):
        return Metadata.read(output.history / layout.NEWEST)
    return None


def unlisted_folders(output: Output) -> list[Location]:
    """Returns, oldest first, the folders of versions that have lost their `dataset.json`."""
    claimed = {child.name for child in output.claims.children()}
    names = (c.name for c in output.folder.children() if c.is_dir and _number(c.name))
    folders = (output.folder / name for name in sorted(names, key=_number) if name not in claimed)
    return [
        folder
        for folder in folders
        if not (folder / layout.METADATA).is_file()
        and any(layout.is_of_a_version(child.name) for child in folder.children())
    ]


def purged_ids(output: Output) -> PurgedIds:
    """Returns all that were ever purged. The newest version lists them too, should one be lost."""
    newest = published_versions(output.folder)[-1:]
    files = [folder / layout.PURGED for folder in (output.history, *newest)]
    found, damage = PurgedIds(), None
    for file in files:
        try:
            found |= PurgedIds.read(file)
        except DataError as error:
            damage = error
    if damage and not found:
        raise damage
    return found


@dataclass(frozen=True)
class Past:
    """What a new version goes on from.

    Attributes:
        previous: The newest version that is left.
        last: Its metadata, or else what is known of one that is gone.
    """

    output: Output
    given: Given
    previous: Version | None
    last: Metadata | None

    def for_deciding(self) -> Version | None:
        """Returns the last version as it would be had it kept every row's split so far."""
        last, previous, given = self.last, self.previous, self.given
        if last is None:
            return None
        folder = previous.folder if previous else self.output.history
        if (
            given.split_options == _split_options(last)
            and given.assigned_in != folder.name
            and (self.output.history / layout.ASSIGNMENTS).is_file()
        ):
            folder = self.output.history
        return Version(folder, last)


def recall(output: Output, lease: Lease | None, reporter: Reporter) -> Past:
    """Says what has been lost, and repairs what can be. Without a `lease` nothing is written."""
    number = Given.read(output).number
    for folder in published_versions(output.folder):
        if lease is not None and _number(folder.name) > number:
            with suppress(DataError):  # of the newest, `last_version` says so
                remember(Version(folder, Metadata.read(folder / layout.METADATA)), output, lease)
    given, previous = Given.read(output), output.last_version() or _restore(output, lease, reporter)
    last = previous.metadata if previous else newest_known(output)
    newest, is_known = _number(previous.folder.name) if previous else 0, True
    known = max(given.number, newest)
    if _latest_link(output) > known:
        given.number, is_known = _latest_link(output), False
    for folder in unlisted_folders(output):
        if _number(folder.name) > known or last is None:
            described = _describe(folder, is_needed=previous is None)
            given.add_classes(described.label_map)
            given.number = max(given.number, _number(folder.name))
            last, is_known = last if previous else described, bool(described.classes)
    if given.number > newest:
        _warn_of_loss(output, given, previous, reporter, is_known=is_known)
    if lease is not None and given.number > known:
        lease.confirm()
        given.write(output)
    return Past(output, given, previous, last)


def _latest_link(output: Output) -> int:
    """Release 0.1 kept no history, but its link outlasts the version that it names."""
    link = (output.folder / layout.LATEST).path
    return _number(os.readlink(link)) if output.folder.is_local and os.path.islink(link) else 0


def _restore(output: Output, lease: Lease | None, reporter: Reporter) -> Version | None:
    """Gives the only version its `dataset.json` back, if all its shards are there."""
    if (metadata := newest_known(output)) is None:
        return None
    folder = output.folder / metadata.version
    sizes = {name: info.size for name, info in folder.walk()}
    if not sizes or any(sizes.get(shard.name) != shard.bytes for shard in metadata.shards):
        return None
    if lease is not None:
        lease.confirm()
        (folder / layout.METADATA).create(metadata.to_bytes())
    done = "A build restores it" if lease is None else "It was restored"
    reporter.warn(f"{folder / layout.METADATA} was missing. {done} from {output.history}.")
    return Version(folder, metadata)


def _describe(folder: Location, *, is_needed: bool) -> Metadata:
    """Returns what the other files of a version tell: its classes."""
    labels = folder / layout.LABELS
    if is_needed and ((folder / layout.ASSIGNMENTS).is_file() or not labels.is_file()):
        keeping = f", with --labels naming its {layout.LABELS} to keep the class ids"
        raise DataError(
            f"{folder / layout.METADATA} is missing, and the other files cannot tell how its "
            "classes and splits were chosen. Restore it. Or move the folder out of OUTPUT and "
            f"build again{keeping * labels.is_file()}; --stratify then splits all rows anew."
        )
    text = labels.read_bytes().decode(errors="replace") if labels.is_file() else ""
    names = tuple(text.splitlines())
    return Metadata(
        Schema(()),
        classes=names,
        task="detect" if names[:1] == (BACKGROUND,) else "classify",
        version=folder.name,
        numbered_classes=all(name.isdecimal() for name in LabelMap(names).ids),
    )


def _warn_of_loss(
    output: Output, given: Given, previous: Version | None, reporter: Reporter, *, is_known: bool
) -> None:
    lost = output.folder / layout.version_name(given.number)
    what = f"has no {layout.METADATA}" if lost.is_dir() else "has been deleted"
    then = f"this goes on from {previous.folder.name}" if previous else "no version is left"
    ids = (
        "Its name and its class ids are not used again."
        if is_known
        else "Its name is not used again. The class ids that it added are not known."
    )
    reporter.warn(f"{lost} {what}, so {then}. {ids}")
