"""An empty Beam pipeline."""

from __future__ import annotations

import os
from typing import Any

import apache_beam as beam


def blank_pipeline(runner: Any, options: Any) -> Any:
    """Returns a pipeline that leaves nothing in TMPDIR if this process is killed."""
    pipeline = beam.Pipeline(runner, options)
    os.rmdir(pipeline.local_tempdir)  # Only cross-language transforms use it.
    return pipeline
