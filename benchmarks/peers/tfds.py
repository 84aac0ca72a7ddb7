"""A TFDS builder. TFDS runs its generator on one core, so a pool of processes feeds that."""

import multiprocessing
from collections.abc import Iterable
from functools import partial

from benchmarks.peers.job import Job, to_jpeg


def to_example(row: tuple[str, int], size: int) -> dict[str, bytes | int]:
    return {"image": to_jpeg(row[0], size), "label": row[1]}


def build(job: Job, examples: Iterable[dict[str, bytes | int]]) -> None:
    # Imported once the pool is at work, and so never in its processes.
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.disable_progress_bar()

    class Photos(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "image": tfds.features.Image(encoding_format="jpeg"),  # stores given bytes as such
                "label": tfds.features.ClassLabel(names=job.classes()),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from enumerate(examples)

    Photos(data_dir=job.output, file_format="tfrecord").download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )


def main(job: Job) -> None:
    rows = job.rows()
    chunk = max(1, min(64, len(rows) // (8 * job.cores)))
    with multiprocessing.Pool(job.cores) as pool:
        build(job, pool.imap_unordered(partial(to_example, size=job.size), rows, chunk))


if __name__ == "__main__":
    main(Job.from_arguments())
