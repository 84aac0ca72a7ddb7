"""Starting Beam sooner, in a way that is safe only in the command's own process."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence

# Beam imports each of these if it is installed, which is more than half of its start.
_OPTIONAL_TO_BEAM = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.azure.blobstoragefilesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.hadoopfilesystem",
    "apitools",
    "bson",
    "google.cloud.dataflow",
    "pandas",
)


class _Refusing:
    """A finder that refuses those once Beam has begun to load. Sources are read before that."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        if name in _OPTIONAL_TO_BEAM and "apache_beam" in sys.modules:
            raise ModuleNotFoundError(f"The build has no use for {name}", name=name)


def leave_out_beams_connectors() -> None:
    """For a build on the embedded engine, whose sink opens only local files."""
    logging.getLogger("apache_beam.io.mongodbio").disabled = True  # it would miss bson aloud
    sys.meta_path.insert(0, _Refusing())
