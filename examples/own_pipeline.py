"""Shardmill's transforms in a Beam pipeline of one's own, with a step of one's own between them.

python examples/own_pipeline.py SOURCE OUTPUT
"""

import sys

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from shardmill.transforms import PrepareImages, ReadManifest, Rejection, Sample, ToExamples


def is_wanted(element: Sample | Rejection) -> bool:
    """Your own rule. It runs before decoding, so what it leaves out costs nothing."""
    return isinstance(element, Rejection) or "dog" not in element.labels


def main(source: str, output: str) -> None:
    # FnApiRunner is DirectRunner's embedded engine; DirectRunner itself first downloads Prism.
    with beam.Pipeline(FnApiRunner(), PipelineOptions([])) as pipeline:
        prepared = (
            pipeline
            | ReadManifest(source)
            | "Choose" >> beam.Filter(is_wanted)
            | PrepareImages(size=224)
        )
        _ = (
            prepared
            | ToExamples()
            | beam.io.WriteToTFRecord(f"{output}/kept", file_name_suffix=".tfrecord")
        )
        _ = (
            prepared
            | "Rejected" >> beam.Filter(lambda element: isinstance(element, Rejection))
            | "Describe" >> beam.Map(lambda rejection: f"{rejection.id}: {rejection.reason}")
            | beam.io.WriteToText(f"{output}/rejected.txt", shard_name_template="")
        )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
