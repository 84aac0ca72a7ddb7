"""What the build asks of the tf.Transform process."""

from __future__ import annotations

from dataclasses import dataclass

from shardmill.user_code.file import UserFunction
from shardmill.versions.metadata import Metadata
from shardmill.versions.version import Version

FITTED = "fitted"  # the graph's place in the scratch folder that the two processes share


@dataclass(frozen=True)
class FitRequest:
    """Fit `function`, or the default for None, on `version`. Without a version, only trace it."""

    function: UserFunction | None
    metadata: Metadata
    version: Version | None = None
