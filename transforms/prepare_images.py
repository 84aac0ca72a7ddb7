"""`PrepareImages`: decoding, resizing and encoding on every core."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam

from shardmill.model.rejections import Rejection
from shardmill.options import ImageOptions
from shardmill.processes.pools import PoolsKey
from shardmill.transforms.failures import marked_failures
from shardmill.transforms.sample import Sample, options_for, sample_batches
from shardmill.transforms.stage import PooledDoFn, Stage, count_rows
from shardmill.writing.dispatch import Decoders

_ROWS_AT_ONCE = 1024  # rows, not pixels: images are passed on as they are done


class PrepareImages(beam.PTransform):
    """Gives each `Sample` its image, or turns it into a `Rejection`. Rejections pass through.

    Takes the image options of `shardmill.build`, and `workers`. Decoding runs in supervised
    processes, so an image that crashes or hangs its decoder is only a rejection.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        given = options_for("PrepareImages", options, {*ImageOptions.declarations(), "workers"})
        self._prepare = _Prepare(given.image, Stage(PoolsKey(given.run.workers)))

    @classmethod
    def in_build(cls, image: ImageOptions, stage: Stage) -> PrepareImages:
        transform = cls()
        transform._prepare = _Prepare(image, stage)
        return transform

    def expand(self, samples: Any) -> Any:
        return (
            samples
            | "Batch" >> beam.BatchElements(_ROWS_AT_ONCE, _ROWS_AT_ONCE)
            | "Prepare" >> beam.ParDo(self._prepare)
        )


class _Prepare(PooledDoFn):
    def __init__(self, image: ImageOptions, stage: Stage) -> None:
        super().__init__(stage)
        self._image = image

    def process(self, element: list[Sample | Rejection], windowed: Any = None) -> Iterator[Any]:
        pending = (e for e in element if isinstance(e, Sample) and not e.is_ready)
        chunks = Decoders(self.pools, "images").chunks(sample_batches(pending, self._image))
        outcomes = (outcome for chunk in chunks for outcome in chunk.images)
        with marked_failures():
            for item in element:
                self.pools.progress(self.stage.title, 1)
                if isinstance(item, Rejection) or item.is_ready:
                    yield item
                elif isinstance(outcome := next(outcomes), Rejection):
                    count_rows({"rows_rejected": 1})
                    yield outcome
                else:
                    yield replace(item, spec=item.spec_with(self._image), decoded=outcome)
