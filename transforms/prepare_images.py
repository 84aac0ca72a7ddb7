"""`PrepareImages`: decoding, resizing and encoding on every core."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardmill.model.rejections import Rejection
from shardmill.options import ImageOptions
from shardmill.processes.crew import join_crew
from shardmill.transforms.failures import marked_failures
from shardmill.transforms.sample import Sample, options_for, prepare_samples
from shardmill.versions.tasks import Job

_ROWS_AT_ONCE = 1024  # rows, not pixels: images are passed on as they are done


class PrepareImages(beam.PTransform):
    """Gives each `Sample` its image, or turns it into a `Rejection`. Rejections pass through.

    Takes the image options of `shardmill.build`, and `workers`. Decoding runs in supervised
    processes, so an image that crashes or hangs its decoder is only a rejection.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        given = options_for("PrepareImages", options, {*ImageOptions.declarations(), "workers"})
        self._prepare = _Prepare(given.image, uuid.uuid4().hex, given.run.workers)

    def expand(self, samples: Any) -> Any:
        return (
            samples
            | "Batch" >> beam.BatchElements(_ROWS_AT_ONCE, _ROWS_AT_ONCE)
            | "Prepare" >> beam.ParDo(self._prepare)
        )


class PrepareJobImages(PrepareImages):
    """`PrepareImages` for a build, with that build's options and processes."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._prepare = _Prepare(job.spec.image, job.crew, job.workers)


class _Prepare(beam.DoFn):
    def __init__(self, image: ImageOptions, crew: str, workers: int | None) -> None:
        self._image, self._crew, self._workers = image, crew, workers

    def process(self, elements: list[Any]) -> Iterator[Any]:
        with marked_failures(), join_crew(self._crew, self._workers) as crew:
            element: Sample | Rejection
            for element in prepare_samples(elements, self._image, crew):
                crew.advance(1)
                yield element
