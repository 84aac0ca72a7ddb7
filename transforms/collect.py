"""`Collect`: the summaries of a stage's parts, merged, in a file for the driver."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import Any

import apache_beam as beam

from shardmill.model.summaries import merged
from shardmill.processes.remote_progress import worker_name
from shardmill.storage import Location
from shardmill.storage.access import access_settings, adopt_access_settings
from shardmill.storage.plain_data import to_json
from shardmill.transforms.failures import marked_failures
from shardmill.transforms.stage import count_rows


class Collect(beam.PTransform):
    """Takes summaries of one `kind`, and saves their number, their workers and their sum.

    `counts` are for Beam's counters, of work that was done outside Beam.
    """

    def __init__(self, kind: Any, file: Location, counts: Mapping[str, int]) -> None:
        super().__init__()
        self._save = partial(_save, kind, file, counts, access_settings())

    def expand(self, summaries: Any) -> Any:
        return (
            summaries
            | "Sign" >> beam.Map(_signed)
            | "Merge" >> beam.CombineGlobally(_MergeSummaries()).without_defaults()
            | "Save" >> beam.Map(self._save)
        )


def _signed(summary: Any) -> Any:
    return 1, {worker_name()}, summary


class _MergeSummaries(beam.CombineFn):
    def create_accumulator(self) -> Any:
        return 0, set(), None

    def add_input(self, accumulator: Any, element: Any) -> Any:
        return tuple(map(merged, accumulator, element))

    def merge_accumulators(self, accumulators: Iterable[Any]) -> Any:
        return reduce(self.add_input, accumulators)

    def extract_output(self, accumulator: Any) -> Any:
        return accumulator


def _save(
    kind: Any, file: Location, counts: Mapping[str, int], settings: Mapping[str, str], total: Any
) -> None:
    adopt_access_settings(settings)  # This worker may have had no part of the stage.
    count_rows(counts)
    with marked_failures(), file.writing(durable=False) as path, open(path, "wb") as sink:
        sink.write(to_json(total, tuple[int, set[str], kind]))
