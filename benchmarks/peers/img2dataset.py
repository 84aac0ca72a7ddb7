"""img2dataset on `file://` URLs, with its optional work switched off."""

import csv
import math
from pathlib import Path

from img2dataset import download

from benchmarks.peers.job import QUALITY, Job


def main(job: Job) -> None:
    rows = job.rows()
    urls = Path(job.output, "urls.csv")
    with urls.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["url", "label"])
        writer.writerows((Path(path).as_uri(), label) for path, label in rows)
    download(
        str(urls),
        input_format="csv",
        save_additional_columns=["label"],
        output_folder=f"{job.output}/shards",
        output_format="tfrecord",
        resize_mode="center_crop" if job.size else "no",
        image_size=job.size or 256,
        encode_quality=QUALITY,
        processes_count=job.cores,
        thread_count=1,  # more only help to wait for a network
        # One shard a process: none idles, and none is replaced and imports TensorFlow again.
        number_sample_per_shard=math.ceil(len(rows) / job.cores),
        extract_exif=False,
        compute_hash=None,
        enable_wandb=False,
    )


if __name__ == "__main__":
    main(Job.from_arguments())
