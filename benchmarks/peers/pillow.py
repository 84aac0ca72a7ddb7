"""A plain Pillow loop on each core, with a shard of its own and no TensorFlow."""

from concurrent.futures import ProcessPoolExecutor

from tfrecord import TFRecordWriter

from benchmarks.peers.job import Job, to_features


def write_shard(job: Job, number: int, rows: list[tuple[str, int]]) -> None:
    writer = TFRecordWriter(f"{job.output}/train-{number:05d}-of-{job.cores:05d}.tfrecord")
    for row in rows:
        writer.write(to_features(row, job.size))
    writer.close()


def main(job: Job) -> None:
    rows = job.rows()
    with ProcessPoolExecutor(job.cores) as pool:
        shards = [pool.submit(write_shard, job, n, rows[n :: job.cores]) for n in range(job.cores)]
        for shard in shards:
            shard.result()


if __name__ == "__main__":
    main(Job.from_arguments())
