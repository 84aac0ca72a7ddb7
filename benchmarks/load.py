"""`shardmill.load` against TFDS's `as_dataset`, on the same shards.

    python -m benchmarks.load DATASET [--split train] [--batch-size 32] [--runs 5]

DATASET is a built classification dataset, uncompressed and with images of one size. Both readers
shuffle files and records (through buffers of one size), parse only the image and its label, batch
and prefetch, and neither caches. They take turns, after a pass each that warms the page cache.
TFDS is also timed as `load` runs, without tf.data's autotuner, whose thread can hold up the end of
a pass. Exits with 1 if `load` is not the fastest.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import shardmill
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records.features import ENCODED, LABEL
from shardmill.versions.version import Version, open_version

SHUFFLE_BUFFER = 1000


def ours(version: Version, split: str, batch_size: int) -> Any:
    return shardmill.load(
        version.folder.path,
        split,
        batch_size=batch_size,
        shuffle=True,
        shuffle_buffer=SHUFFLE_BUFFER,
        as_supervised=True,
    )


def theirs(version: Version, split: str, batch_size: int) -> Any:
    """The pipeline that TFDS's guide to Keras recommends, told to skip the other features."""
    import tensorflow_datasets as tfds

    wanted = {"image": {"encoded": True, "class": {"label": True}}}
    records = tfds.builder_from_directory(version.folder.path).as_dataset(
        split,
        shuffle_files=True,
        decoders=tfds.decode.PartialDecoding(wanted),
        read_config=tfds.ReadConfig(try_autocache=False, skip_prefetch=True),
    )
    batches = records.shuffle(SHUFFLE_BUFFER).batch(batch_size)
    pairs = batches.map(lambda b: (b["image"]["encoded"], b["image"]["class"]["label"]))
    return pairs.prefetch(import_tensorflow().data.AUTOTUNE)


def theirs_untuned(version: Version, split: str, batch_size: int) -> Any:
    options = import_tensorflow().data.Options()
    options.autotune.enabled = False
    return theirs(version, split, batch_size).with_options(options)


def epoch(batches: Any) -> tuple[float, float, tuple[int, int]]:
    """Returns a pass's wall and CPU seconds, and the number and sum of the labels that it saw."""
    wall, cpu = time.perf_counter(), time.process_time()
    labels = [labels.numpy() for _, labels in batches]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return wall, cpu, (sum(map(len, labels)), sum(int(batch.sum()) for batch in labels))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset")
    parser.add_argument("--split", default="train")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    version = open_version(arguments.dataset)
    metadata, image = version.metadata, version.metadata.image
    schema = metadata.features
    if not (image and image.height and image.width and schema.label_kind == "class"):
        parser.error("give a dataset with one class for each image, built with --size")
    if metadata.compression != "none" or any(schema[n].key != n for n in (ENCODED, LABEL)):
        parser.error("give a dataset built without --compression and --rename")
    if arguments.runs < 3:
        parser.error("a comparison needs at least 3 runs")

    readers: dict[str, Callable[..., Any]] = {
        "shardmill.load": ours,
        "tfds as_dataset": theirs,
        "tfds as_dataset, autotune off": theirs_untuned,
    }
    datasets = {n: r(version, arguments.split, arguments.batch_size) for n, r in readers.items()}
    expected = epoch(datasets["shardmill.load"])[2]
    for batches in list(datasets.values())[1:]:
        epoch(batches)
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in datasets}
    for _ in range(arguments.runs):
        for name, batches in datasets.items():
            wall, cpu, seen = epoch(batches)
            if seen != expected:
                sys.exit(f"{name} read (records, sum of labels) {seen}, not {expected}.")
            runs[name].append((wall, cpu))

    records = expected[0]
    print(f"{records:,} {image.encoding} images of {image.width}x{image.height}, ", end="")
    print(f"in batches of {arguments.batch_size}; medians of {arguments.runs} runs\n")
    print("| Reader | Images a second | Range | CPU ms an image |\n|---|--:|--:|--:|")
    speeds = []
    for name, timed in runs.items():
        rates = [records / wall for wall, _ in timed]
        cpu_ms = statistics.median(cpu for _, cpu in timed) * 1000 / records
        speeds.append(statistics.median(rates))
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        print(f"| {name} | {speeds[-1]:,.0f} | {spread} | {cpu_ms:.3f} |")
    print(f"\nload is {speeds[0] / max(speeds[1:]):.2f} times as fast as the faster of the others.")
    return int(speeds[0] < max(speeds[1:]))


if __name__ == "__main__":
    sys.exit(main())
