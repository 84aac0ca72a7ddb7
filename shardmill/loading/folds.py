"""Folds for cross-validation. A record's fold follows from its id or group alone."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.loading import source as keys
from shardmill.loading.files import file_records, index_columns
from shardmill.loading.options import whole_number
from shardmill.loading.source import ShardFile, StoredSplit
from shardmill.model.errors import UsageError
from shardmill.model.example import MADE_FROM
from shardmill.model.hashes import split_hash
from shardmill.model.text import count, did_you_mean, listing, printable
from shardmill.records import features as f
from shardmill.records.example import parse_example


@dataclass(frozen=True)
class Fold:
    """The fold `number` of `folds`, or with `all_but` the others."""

    number: int
    folds: int
    all_but: bool
    group_by: str | None

    def __str__(self) -> str:
        return f"{'all but ' * self.all_but}fold {self.number} of {self.folds}"

    @staticmethod
    def parse(fold: Any, all_but_fold: Any, group_by: str | None) -> Fold | None:
        """Takes the arguments of `load`. Returns None where they ask for no fold."""
        if fold is None and all_but_fold is None:
            if group_by is not None:
                raise UsageError("group_by= says what a fold keeps whole. Give fold= too.")
            return None
        if fold is not None and all_but_fold is not None:
            raise UsageError("Give fold= to evaluate or all_but_fold= to train, not both.")
        name, pair = ("all_but_fold", all_but_fold) if fold is None else ("fold", fold)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(f"{name} cannot be {pair!r}: give (0, 5) for the first of five folds.")
        number = whole_number("The number of a fold", pair[0], 0)
        folds = whole_number("The count of folds", pair[1], 2)
        if number >= folds:
            raise UsageError(
                f"{name}={pair!r} is not one of {folds} folds. They are numbered from 0 to "
                f"{folds - 1}."
            )
        return Fold(number, folds, fold is None, group_by)


def in_fold(source: StoredSplit, fold: Fold | None) -> StoredSplit:
    """Returns the records of `source` that `fold` names."""
    if fold is None:
        return source
    if source.version is None:
        raise UsageError(
            f"Folds need a dataset's index, and {source.name} has none. Use slices such as "
            "'train[:20%]', or write the records out with `shardmill inspect --export` and build."
        )
    group = _group_feature(source, fold.group_by)
    contents = {shard.name: shard.sha256 for shard in source.metadata.shards}
    files = []
    for file in filter(lambda file: file.records, source.files):
        if group is None:
            hashes = _hashes(index_columns(file, "id")[0].to_pylist())
        else:
            ids = source.metadata.features[f.ID].key
            hashes = _group_hashes(
                replace(file, chosen=None), contents[file.location.name], group, ids
            )
        numbers = np.asarray(file.numbers)
        chosen = numbers[(hashes[numbers] % fold.folds == fold.number) != fold.all_but]
        if len(chosen):
            files.append(replace(file, chosen=chosen))
    if not files:
        raise UsageError(
            f"None of the {count(source.records or 0, 'record')} of {source.name} is in {fold}. "
            f"There are too few {'groups' if group else 'records'}: use fewer folds."
        )
    return replace(source, name=f"{fold} of {source.name}", files=tuple(files))


def _hashes(units: list[str]) -> NDArray[np.uint64]:
    """It is frozen. The prefix makes it independent of the hash that chose the split."""
    return np.array([split_hash(f"fold:{unit}", 0) for unit in units], np.uint64)


@lru_cache(maxsize=4096)
def _group_hashes(file: ShardFile, sha256: str, group: str, ids: str) -> NDArray[np.uint64]:
    """The index has no groups, so the shard is read: once for all folds, while it is unchanged."""
    examples = map(parse_example, file_records(file))
    return _hashes([_as_text(e.get(group, ())) or e[ids][0].decode() for e in examples])


def _as_text(values: Any) -> str:
    """Spells a group in one way, whichever type its column has in this version."""
    if not values:
        return ""
    (value,) = values
    if isinstance(value, bytes):
        return unicodedata.normalize("NFC", value.decode(errors="backslashreplace").strip())
    return str(int(value)) if float(value).is_integer() else str(np.float32(value))


def _group_feature(source: StoredSplit, asked: str | None) -> str | None:
    """Returns the stored key that holds each record's group; None if each is its own."""
    schema, built = source.metadata.features, source.metadata.options
    grouped_by = source.metadata.source.get("group_by", built.get("group_by"))
    name = grouped_by if asked is None else asked
    if name is None:  # what a step made of one row stays together
        made = (column.key for column in schema.columns if column.name == MADE_FROM)
        return next(made, None) if built.get("step") else None
    choices: dict[str, f.Feature | None] = {keys.ID: None}
    if label := schema.standard.get(f.LABEL_TEXT) or schema.standard.get(f.LABEL):
        choices[keys.LABEL] = label
    choices |= source.columns
    # The names that the source had. As in a build, they may differ in case and spacing.
    roles = {
        "id_column": f.ID,
        "path_column": f.FILENAME,
        "label_column": label.name if label else None,
    }
    by_source = {
        str(built[option]): None if stored == f.ID else schema.standard[stored]
        for option, stored in roles.items()
        if built.get(option) and stored and stored in schema
    } | {column.name: column for column in schema.columns}
    known = choices | by_source if asked is None else by_source | choices
    found = [name] if name in known else [k for k in known if _plain(k) == _plain(str(name))]
    if not found:
        fault = f"There is no column {name!r} in {source.name}.{did_you_mean(str(name), choices)}"
        if asked is None:
            fault = (
                f"{source.name[0].upper()}{source.name[1:]} was built with --group-by {name}, and "
                "stores no column of that name, so a fold could cut a group. Build it with that "
                "column among --columns."
            )
        raise UsageError(
            printable(f"{fault} group_by= can name what stays whole: {listing(choices, 20)}.")
        )
    feature = known[found[0]]
    if feature and feature.arity == "list":
        raise UsageError(printable(f"{name!r} holds lists, so it names no group. Give another."))
    return feature.key if feature else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
