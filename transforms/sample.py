"""The element that the public transforms pass on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pyarrow as pa

from shardmill.model.errors import UsageError
from shardmill.model.rows import Row
from shardmill.options import BuildOptions, ImageOptions
from shardmill.planning.shard_count import SplitSize
from shardmill.records.columns import to_rows
from shardmill.records.planned import RecordSpec
from shardmill.storage.sorted_runs import KEY
from shardmill.writing.batches import Batch, batches_of, planned_table
from shardmill.writing.decode import Decoded


@dataclass(frozen=True)
class Sample:
    """A row of the source. Programs may rely on its properties; its fields are internal."""

    row: Row
    spec: RecordSpec
    key: int
    split_size: SplitSize
    decoded: Decoded | None = None

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def split(self) -> str:
        return str(self.row.split)

    @property
    def labels(self) -> tuple[str, ...]:
        """The class names of the image."""
        return self.row.labels

    @property
    def columns(self) -> Mapping[str, Sequence[Any]]:
        """The other columns, each as the list of values that the record stores."""
        return self.row.columns

    @property
    def image(self) -> bytes | None:
        """The image as stored, once `PrepareImages` has made it."""
        return self.decoded.image.encoded if self.decoded else None

    @property
    def is_ready(self) -> bool:
        return self.decoded is not None or self.row.image is None

    def spec_with(self, image: ImageOptions) -> RecordSpec:
        """Returns the spec that it is prepared by: this source's defaults fill in for `image`."""
        if self.is_ready:
            return self.spec
        own = self.spec.image
        image = replace(image, fit=image.fit or own.fit, encoding=image.encoding or own.encoding)
        return replace(self.spec, image=image)


def options_for(transform: str, given: Mapping[str, Any], allowed: set[str]) -> BuildOptions:
    """Returns build options, refusing those that `transform` would not act on."""
    options = BuildOptions.from_flat(given)
    if others := sorted(given.keys() - allowed):
        raise UsageError(
            f"{transform} does not take {others[0]}=. It takes {', '.join(sorted(allowed))}."
        )
    return options


def samples_of(tables: Iterable[pa.Table], spec: RecordSpec, size: SplitSize) -> Iterator[Sample]:
    """Yields the planned rows of one split."""
    for table in tables:
        for key, row in zip(table[KEY].to_pylist(), to_rows(table), strict=True):
            yield Sample(row, spec, key, size)


def sample_batches(samples: Iterable[Sample], image: ImageOptions) -> Iterator[Batch]:
    for _, same in groupby(samples, lambda sample: (sample.spec, sample.is_ready)):
        some = list(same)
        table = planned_table([s.key for s in some], [s.row for s in some], None)
        yield from batches_of([table], some[0].spec_with(image), (s.decoded for s in some))
