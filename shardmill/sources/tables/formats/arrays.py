"""NumPy arrays of images, labels and other columns, in memory or in an `.npz` file."""

from __future__ import annotations

import lzma
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejected
from shardmill.model.splits import STANDARD_SPLITS
from shardmill.model.text import listing
from shardmill.options.source import SourceOptions
from shardmill.sources.paths.names import split_in, words
from shardmill.sources.tables import pixels
from shardmill.sources.tables.lines import Span, open_bytes
from shardmill.sources.tables.table import Numbered, Table, sample_of
from shardmill.storage import Location

# NumPy reads a header with Python's own parser, and passes on whatever that or `zipfile` raises.
_DAMAGE = (
    *(ValueError, TypeError, LookupError, OverflowError, SyntaxError, tokenize.TokenError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError),
)
_ROLES = {
    **dict.fromkeys(("x", "images", "imgs", "data", "arr_0"), "image"),
    **dict.fromkeys(("y", "labels", "arr_1"), "label"),
}


def read_npz(file: Location, options: SourceOptions) -> Table:
    import numpy as np

    try:
        with open_bytes(file) as stream:
            loaded = np.load(stream, allow_pickle=False)
            arrays = {"image": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except MemoryError as error:
        raise UsageError(
            f"{file} claims arrays that do not fit in memory ({error}). If it is not damaged, "
            "save it as several files, and give a glob of them."
        ) from None
    except _DAMAGE as error:
        cause = "it holds Python objects" if "pickle" in str(error) else str(error)
        raise UsageError(
            f"{file} cannot be read as NumPy arrays: {cause}. "
            "Save arrays of numbers or strings with numpy.savez."
        ) from None
    table = arrays_table(arrays, options, str(file))
    table.format, table.location = "npz", file
    return table


def arrays_table(arrays: Mapping[str, Any], options: SourceOptions, name: str) -> Table:
    """Returns the table whose columns are `arrays`. Names such as `x_train` give the split."""
    given = {options.path_column, options.label_column, *(key for key, _ in options.column_type)}
    by_split: dict[str | None, dict[str, Any]] = {}
    for key, array in arrays.items():
        split, column = split_in(key), key
        rest = [word for word in words(key) if word not in STANDARD_SPLITS]
        if split and rest != ["is"]:
            column = "_".join(rest) or "image"
        else:
            split = None
        if column not in given and _ROLES.get(column.lower()) not in arrays:
            column = _ROLES.get(column.lower(), column)
        if column in by_split.setdefault(split, {}):
            raise UsageError(f"{name}: two arrays would both be the {column}. Rename {key!r}.")
        by_split[split][column] = array.numpy() if hasattr(array, "numpy") else array
    unsplit = by_split.pop(None, {}) if len(by_split) > 1 else {}
    left_out = list(unsplit)
    for columns in by_split.values():
        _refuse_unsplit_images(unsplit, columns, options, name)
        left_out += _check(columns, options, name)

    def records(_: Span) -> Iterator[Numbered]:
        number = 0
        for split, columns in by_split.items():
            extra = {"split": split} if split else {}
            for values in zip(*columns.values(), strict=True):
                number += 1
                yield number, dict(zip(columns, values, strict=True), **extra)

    found = dict.fromkeys(column for columns in by_split.values() for column in columns)
    names = tuple(found if None in by_split else found | {"split": None})
    table = Table("arrays", name, names, records, sample_of(records(Span())), typed=True)
    if left_out:
        table.notes.append(
            f"Left out arrays that have no value for each image: {listing(left_out)}"
        )
    return table


def _refuse_unsplit_images(
    unsplit: dict[str, Any], of_a_split: dict[str, Any], options: SourceOptions, name: str
) -> None:
    """Beside `x_test`, `x` holds rows too. An array such as `labels` may just name the classes."""
    for column, values in unsplit.items():
        are_images = column in ("image", options.path_column) or getattr(values, "ndim", 0) > 2
        if are_images and column in of_a_split and _length(values):
            raise UsageError(
                f"{name}: one array of {column} has a split in its name, and another has none. "
                "Give each a split, as in x_train and x_test, and their labels too."
            )


def _check(columns: dict[str, Any], options: SourceOptions, name: str) -> list[str]:
    """Refuses arrays that cannot be rows. Removes those that describe the whole, and names them."""
    main = options.path_column if options.path_column in columns else "image"
    if main not in columns:
        main = next(
            (k for k, v in columns.items() if getattr(v, "ndim", 0) > 2), next(iter(columns))
        )
    lengths = {key: _length(values) for key, values in columns.items()}
    odd = [key for key, length in lengths.items() if length != lengths[main] or length is None]
    for key in odd:
        if key in (main, "label", options.label_column) or main != "image":
            raise UsageError(
                f"{name}: {main} has {lengths[main] or 'no'} rows, and {key} has "
                f"{lengths[key] or 'none'}. Give one value for each row."
            )
        del columns[key]
    images = columns[main]
    if not options.no_image and getattr(images, "ndim", 0) > 1 and len(images):
        try:
            pixels.check_batch(images)
        except Rejected as error:
            raise UsageError(f"{name}: {error.detail}.") from None
    return odd


def _length(values: Any) -> int | None:
    is_scalar = isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0
    return len(values) if hasattr(values, "__len__") and not is_scalar else None
