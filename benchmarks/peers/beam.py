"""Beam with the stock `WriteToTFRecord(num_shards=N)`, a worker process for each core.

In this mode Beam listens on every interface without authentication. Run it only through
`benchmarks.compare`, which gives it a network namespace that has nothing but loopback.
"""

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfrecord import TFRecordWriter

from benchmarks.peers.job import Job, to_features


def to_example(row: tuple[str, int], size: int) -> bytes:
    return TFRecordWriter.serialize_tf_example(to_features(row, size))


def main(job: Job) -> None:
    options = PipelineOptions(
        [], direct_running_mode="multi_processing", direct_num_workers=job.cores
    )
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        (
            pipeline
            | beam.Create(job.rows())
            | beam.Map(to_example, job.size)
            | beam.io.WriteToTFRecord(
                f"{job.output}/train", file_name_suffix=".tfrecord", num_shards=2 * job.cores
            )
        )


if __name__ == "__main__":
    main(Job.from_arguments())
