"""`shardmill.data_source` against Hugging Face `datasets`, in PyTorch's `DataLoader`.

    tests/consumers/run.sh python -m benchmarks.data_source DATASET EXPORT [--workers 2] [--runs 5]

DATASET is a built classification dataset with images of one size, and EXPORT is its Parquet export,
so both readers decode the same files. Both read the train split in one shuffled order, and give
batches of uint8 images and labels. `datasets` reads its own Arrow cache, made beforehand, and is
timed in two of its usual forms. The readers take turns, after a pass each that warms the page
cache. Exits with 1 if `data_source` is not the fastest.
"""

import argparse
import statistics
import sys
import tempfile
import time

import datasets
import numpy as np
from torch.utils.data import DataLoader

import shardmill

OURS = "shardmill.data_source"
KEYS = ["image", "label"]


def as_arrays(batch: dict) -> dict:
    return batch | {"image": [np.array(picture) for picture in batch["image"]]}


def epoch(loader: DataLoader, *, with_pixels: bool = False) -> tuple[float, list[int]]:
    """Returns a pass's seconds, and the count and the sums of what it saw."""
    started, seen = time.perf_counter(), [0, 0, 0]
    for batch in loader:
        seen[0] += len(batch["image"])
        seen[1] += int(batch["label"].sum())
        seen[2] += int(batch["image"].sum()) if with_pixels else 0
    return time.perf_counter() - started, seen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset")
    parser.add_argument("export")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.runs < 3:
        parser.error("a comparison needs at least 3 runs")
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as cache:
        theirs = datasets.load_dataset(arguments.export, split="train", cache_dir=cache)
        sources = {
            OURS: shardmill.data_source(arguments.dataset, keys=KEYS),
            'datasets, with_format("torch")': theirs.select_columns(KEYS).with_format("torch"),
            "datasets, with_transform to arrays": theirs.select_columns(KEYS).with_transform(
                as_arrays
            ),
        }
        order = list(shardmill.EpochSampler(len(theirs)))
        loaders = {
            name: DataLoader(
                source, arguments.batch_size, sampler=order, num_workers=arguments.workers
            )
            for name, source in sources.items()
        }
        seen = {name: epoch(loader, with_pixels=True)[1] for name, loader in loaders.items()}
        if any(sums != seen[OURS] for sums in seen.values()):
            sys.exit(f"The readers differ in their (records, sum of labels, sum of pixels): {seen}")
        rates = {name: [] for name in loaders}
        for _ in range(arguments.runs):
            for name, loader in loaders.items():
                rates[name].append(len(order) / epoch(loader)[0])

    print(f"{len(order):,} images in batches of {arguments.batch_size}, ", end="")
    print(f"with {arguments.workers} workers; medians of {arguments.runs} runs\n")
    print("| Reader | Images a second | Range |\n|---|--:|--:|")
    speeds = {name: statistics.median(timed) for name, timed in rates.items()}
    for name, timed in rates.items():
        print(f"| {name} | {speeds[name]:,.0f} | {min(timed):,.0f} to {max(timed):,.0f} |")
    ratio = speeds.pop(OURS) / max(speeds.values())
    print(f"\ndata_source is {ratio:.2f} times as fast as the faster of the others.")
    return int(ratio < 1)


if __name__ == "__main__":
    sys.exit(main())
