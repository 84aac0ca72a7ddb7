"""Whether records from several places mean the same by their keys and class ids."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from shardmill.inspecting.foreign.files import RecordFile
from shardmill.model.text import printable
from shardmill.records import features as keys
from shardmill.storage import Location
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata

_HEAD = 256  # of a dataset.json, whose first key tells ours from other programs'


def disagreement(files: Sequence[RecordFile]) -> str | None:
    """Says why the Shardmill datasets that these files belong to cannot be read as one, if so."""
    folders = dict.fromkeys(file.location.parent for file in files)
    datasets = {
        folder: Metadata.read(folder / layout.METADATA)
        for folder in folders
        if len(folders) > 1 and _is_a_version(folder)
    }
    for (here, one), (there, other) in combinations(datasets.items(), 2):
        for difference, option in _differences(one, other):
            return printable(
                f"{here} and {there} cannot be loaded as one: {difference}. Build them with the "
                f"same {option}, or load each by itself."
            )
    return None


def _is_a_version(folder: Location) -> bool:
    if not (folder / layout.METADATA).is_file():
        return False
    with (folder / layout.METADATA).open() as file:
        return b'"format_version"' in file.read(_HEAD)


def _differences(one: Metadata, other: Metadata) -> Iterator[tuple[str, str]]:
    """Yields each difference that would change a value's meaning, with the option that sets it."""

    def both(what: str, first: object, second: object) -> str:
        return f"{what} is {first!r} in the first and {second!r} in the second"

    if one.task != other.task:
        yield both("the task", one.task, other.task), "--task"
    ids = other.label_map.ids
    names = {number: name for name, number in ids.items()}
    for name, number in one.label_map.ids.items():
        if names.get(number, name) != name:
            yield both(f"class {number}", name, names[number]), "--labels FILE"
        if ids.get(name, number) != number:
            yield both(f"the id of {name!r}", number, ids[name]), "--labels FILE"
    stored = {(feature.name, feature.is_column): feature.key for feature in other.features}
    for feature in one.features:
        if (key := stored.get((feature.name, feature.is_column), feature.key)) != feature.key:
            yield both(f"the key of {feature.name}", feature.key, key), "--rename"
    if one.image and other.image and keys.MASK in one.features and keys.MASK in other.features:
        ignored = one.image.mask_ignore, other.image.mask_ignore
        if ignored[0] != ignored[1]:
            yield both("the ignore value of masks", *ignored), "--mask-ignore"
