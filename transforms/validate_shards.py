"""`ValidateShards`: reading shards back through tf.data, on the workers."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam

from shardmill.model.errors import DataError, UsageError
from shardmill.model.findings import listed
from shardmill.model.rejections import Rejection
from shardmill.storage import locate
from shardmill.transforms.stage import PooledDoFn, Stage
from shardmill.transforms.write_shards import WrittenShard
from shardmill.validation.process import VALIDATING, await_validation, start_validation

_SHARDS_AHEAD = 64


class ValidateShards(beam.PTransform):
    """Reads every record of each `WrittenShard` back through tf.data, as a training job would.

    Give it the output of `WriteShards`, which it passes on. A finding fails the pipeline.
    """

    def __init__(self) -> None:
        super().__init__()
        self._validate = _Validate(Stage(), strict=True)

    @classmethod
    def in_build(cls, stage: Stage) -> ValidateShards:
        """Returns one that passes findings on too, for the driver to act on."""
        transform = cls()
        transform._validate = _Validate(stage, strict=False)
        return transform

    def expand(self, shards: Any) -> Any:
        return shards | "ReadBack" >> beam.ParDo(self._validate)


class _Validate(PooledDoFn):
    """Does not wait for a shard until its bundle ends, so the next is written meanwhile."""

    def __init__(self, stage: Stage, *, strict: bool) -> None:
        super().__init__(stage)
        self._strict = strict

    def at_once(self) -> int:
        return _SHARDS_AHEAD

    def process(self, element: Any, windowed: Any = beam.DoFn.WindowedValueParam) -> Iterator[Any]:
        passes = isinstance(element, Rejection)
        yield from [element] if passes else super().process(element, windowed)

    def start(self, element: Any) -> Future[Any]:
        if not (isinstance(element, WrittenShard) and element.receipt and element.expected):
            raise UsageError(
                f"ValidateShards takes the output of WriteShards, not {type(element).__name__}. "
                "For other files, use shardmill.validate."
            )
        return start_validation(
            self.pools.validator(),
            locate(element.path),
            element.receipt,
            element.expected,
            partial(self.pools.progress, VALIDATING),
        )

    def outputs(self, element: Any, future: Future[Any]) -> Iterator[Any]:
        validation = await_validation(future, element.receipt.shard)
        if validation.findings and self._strict:
            raise DataError(f"{element.path} failed validation:{listed(validation.findings)}")
        yield replace(element, validation=validation)
