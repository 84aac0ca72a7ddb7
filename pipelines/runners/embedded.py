"""Running a pipeline on Beam's embedded engine, in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.worker import statesampler

from shardmill.pipelines.runners.blank import blank_pipeline
from shardmill.pipelines.runners.flags import IN_PROCESS

_MILLISECONDS_BETWEEN_SAMPLES = 10
_BeamsSampler = statesampler.StateSampler


class _QuickSampler(statesampler.StateSampler):
    """A bundle ends only when its sampler wakes. Beam's sleeps 0.2 s, and has no option for it."""

    def __init__(
        self, prefix: str, counters: Any, sampling_period_ms: int = _MILLISECONDS_BETWEEN_SAMPLES
    ) -> None:
        super().__init__(prefix, counters, sampling_period_ms)


def run_embedded(expand: Callable[[Any], object], arguments: Sequence[str]) -> None:
    options = PipelineOptions(list(arguments), pipeline_type_check=False, **IN_PROCESS)
    # FnApiRunner itself, since DirectRunner would first try to download Prism.
    pipeline = blank_pipeline(FnApiRunner(), options)
    expand(pipeline)
    statesampler.StateSampler = _QuickSampler
    try:
        pipeline.run().wait_until_finish()
    finally:
        statesampler.StateSampler = _BeamsSampler
