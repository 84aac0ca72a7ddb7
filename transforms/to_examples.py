"""`ToExamples`: serialized `tf.train.Example`s, ready for `WriteToTFRecord`."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from shardmill.model.errors import UsageError
from shardmill.model.rejections import Rejection
from shardmill.transforms.sample import Sample

_LOG = logging.getLogger("shardmill")


class ToExamples(beam.PTransform):
    """Turns each prepared `Sample` into bytes, without importing TensorFlow.

    A `Rejection` has no Example: it is logged as a warning and left out. To keep rejections, filter
    them from the output of `PrepareImages`.
    """

    def expand(self, samples: Any) -> Any:
        return samples | "Serialize" >> beam.FlatMap(to_example).with_output_types(bytes)


def to_example(element: Any) -> Iterator[bytes]:
    if isinstance(element, Rejection):
        _LOG.warning("Rejected %r (%s): %r", element.id, element.reason, element.detail)
        return
    if not (isinstance(element, Sample) and element.is_ready):
        raise UsageError("ToExamples takes prepared samples. Put PrepareImages before it.")
    spec, image = element.spec, element.decoded.image if element.decoded else None
    boxes, problems = spec.boxes(element.row, image.facts if image else None)
    for problem in problems:
        _LOG.warning("In %r, %s: %r", problem.id, problem.problem, problem.detail)
    yield from spec.serialize([element.row], [image] if image else [], [boxes])
