"""The element that the public transforms pass on, and preparing its image."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejection
from shardmill.options import BuildOptions, ImageOptions
from shardmill.planning.shard_count import SplitSize
from shardmill.processes.crew import Crew
from shardmill.records.planned import PlannedRow, RecordSpec
from shardmill.writing.decode import Decoded
from shardmill.writing.dispatch import decode_in_order


@dataclass(frozen=True)
class Sample:
    """A row of the source. Programs may rely on its properties; its fields are internal."""

    row: PlannedRow
    spec: RecordSpec
    key: bytes
    split_size: SplitSize
    decoded: Decoded | None = None

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def split(self) -> str:
        return self.row.split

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
        """Returns the spec with other image options, and this source's defaults for the rest."""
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


def prepare_samples(
    elements: Sequence[Sample | Rejection], image: ImageOptions, crew: Crew
) -> Iterator[Sample | Rejection]:
    """Yields each element in order, with its image prepared or as a `Rejection`."""

    def pending_spec(element: Sample | Rejection) -> RecordSpec | None:
        return None if isinstance(element, Rejection) or element.is_ready else element.spec

    for spec, run in groupby(elements, pending_spec):
        if spec is None:
            yield from run
            continue
        samples = [element for element in run if isinstance(element, Sample)]
        spec = samples[0].spec_with(image)
        outcomes = decode_in_order((sample.row for sample in samples), spec.image, crew)
        for sample, outcome in zip(samples, outcomes, strict=True):
            if isinstance(outcome, Rejection):
                yield outcome
            else:
                yield replace(sample, spec=spec, decoded=outcome)
