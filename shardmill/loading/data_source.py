"""`shardmill.data_source`: records by position, for PyTorch, Grain and any other loader."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from shardmill.inspecting.pixels import BadImage
from shardmill.loading.balance import class_labels
from shardmill.loading.elements import Element, ElementMaker
from shardmill.loading.folds import Fold, in_fold
from shardmill.loading.options import LoadOptions, key_names, sides
from shardmill.loading.random_access import RecordReader
from shardmill.loading.source import StoredSplit, split_source
from shardmill.loading.torch_batches import for_default_collate
from shardmill.model.box_formats import STORED_FORMAT
from shardmill.model.errors import DAMAGE_REMEDY, DataError, ShardmillError, explained_os_errors
from shardmill.model.splits import TRAIN
from shardmill.model.text import count
from shardmill.versions.version import open_version

Path = str | os.PathLike[str]

_READ_TOGETHER = 32


@overload
def data_source(path: Path, split: str | None = None, **options: Any) -> DataSource: ...


@overload
def data_source(
    path: Path, split: list[str] | tuple[str, ...], **options: Any
) -> list[DataSource]: ...


def data_source(  # type: ignore[misc]
    path: Path,
    split: str | list[str] | tuple[str, ...] | None = None,
    *,
    size: int | str | None = None,
    width: int | None = None,
    height: int | None = None,
    fit: Literal["crop", "pad", "stretch"] | None = None,
    keys: Iterable[str] | None = None,
    box_format: str = STORED_FORMAT,
    max_boxes: int | None = None,
    fold: tuple[int, int] | None = None,
    all_but_fold: tuple[int, int] | None = None,
    group_by: str | None = None,
    transform: Callable[[Element], Any] | None = None,
) -> DataSource | list[DataSource]:
    """Returns a split as a sequence of dicts, with the keys of `load` as NumPy values.

    It needs neither TensorFlow nor Beam. The version is chosen now, so a later build does not
    change what is read. `transform` is called on each dict, and its result is returned instead.
    The other arguments are those of `load`.

    Raises:
        UsageError: There is no dataset at `path`, or the arguments do not suit it.
    """
    height, width = sides(size, width, height)
    options = LoadOptions(
        keys=key_names(keys),
        height=height,
        width=width,
        fit=fit,
        box_format=box_format,
        max_boxes=max_boxes,
    )
    folds = Fold.parse(fold, all_but_fold, group_by)

    def opened(name: str) -> DataSource:
        source = in_fold(split_source(version, name, check_sizes=False), folds)
        return DataSource(source, options, transform)

    with explained_os_errors():
        version = open_version(path)
        if isinstance(split, list | tuple):
            return [opened(name) for name in split]
        return opened(TRAIN if split is None else split)


class DataSource:
    """The records of a split in stored order. It pickles, and threads and forks can share it.

    Every read checks the record's checksum, and damage raises `DataError`.
    """

    def __init__(
        self, source: StoredSplit, options: LoadOptions, transform: Callable[[Element], Any] | None
    ) -> None:
        assert source.version
        self._source, self._transform = source, transform
        self._folder = source.version.folder
        self._make = ElementMaker(source, options)
        self._reader = RecordReader(source.files)

    def __repr__(self) -> str:
        # Grain compares this with a checkpoint's, so it names the version and holds no address.
        return f"<DataSource of {self._source.name}: {count(len(self), 'record')}>"

    @property
    def path(self) -> str:
        """The version's own folder. Save it in a checkpoint, to resume on the same records."""
        return str(self._folder)

    @property
    def classes(self) -> list[str]:
        """`classes[id]` is the name of class `id`."""
        return list(self._source.metadata.classes)

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """Every record's class id, or -1, from the index alone."""
        return class_labels(self._source, "`labels`")

    def __len__(self) -> int:
        return len(self._reader)

    def __getitem__(self, position: SupportsIndex) -> Any:
        at = self._within(position)
        return self._element(at, self._reader.read(at))

    def __getitems__(self, positions: Sequence[SupportsIndex]) -> list[Any]:
        """What a `DataLoader` calls for a batch."""
        places = [self._within(position) for position in positions]
        return for_default_collate(list(map(self._element, places, self._reader.read_many(places))))

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _READ_TOGETHER):
            places = range(start, min(start + _READ_TOGETHER, len(self)))
            yield from map(self._element, places, self._reader.read_many(places))

    def _within(self, key: SupportsIndex) -> int:
        if isinstance(key, str | slice):
            raise TypeError(
                "A data source takes one position. For a slice give split='train[:100]', and for "
                "an id use shardmill.open."
            )
        position, length = operator.index(key), len(self._reader)
        if not -length <= position < length:
            raise IndexError(f"there is no position {position} among {count(length, 'record')}")
        return position % length

    def _element(self, position: int, serialized: bytes) -> Any:
        try:
            element = self._make(serialized)
        except ShardmillError:
            raise
        except (BadImage, ValueError, LookupError) as fault:
            what = f"a picture {fault}" if isinstance(fault, BadImage) else repr(fault)
            raise DataError(
                f"{self._reader.place(position)} cannot be decoded: {what}. {DAMAGE_REMEDY}"
            ) from None
        return self._transform(element) if self._transform else element
