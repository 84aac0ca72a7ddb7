"""Dataset health's share of the CPU time of a build with three splits.

python -m benchmarks.health PHOTOS [--count 40000]

Health cannot be switched off, so this times a whole build, and then each part of health again by
itself, on the same photos and shards.
"""

import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.command import build_command, parser_for
from benchmarks.measure import measure, new_processes
from benchmarks.workloads import make_workload
from shardmill.health.duplicates import Scope, find_copies
from shardmill.health.pixels import mean_and_std
from shardmill.health.quality import find_poor_images
from shardmill.health.statistics import summarize
from shardmill.imaging.decode import decode
from shardmill.imaging.measures import measure as measure_lines
from shardmill.imaging.measures import take_lines
from shardmill.imaging.perceptual import is_blank, perceptual_hashes, small_picture
from shardmill.imaging.prepare import content_hash
from shardmill.imaging.resample import resample
from shardmill.imaging.sums import pixel_sums
from shardmill.options import ImageOptions
from shardmill.processes.allocation import tune_allocation
from shardmill.processes.workers import Workers
from shardmill.report import write_report
from shardmill.storage import locate
from shardmill.versions.version import open_version

_SAMPLE = 2000
_BATCH = 32  # as many as wait for their hashes and measures
_SPLIT = "--split=train=0.8,validation=0.1,test=0.1"


def cpu(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def sample_of(source: Path, count: int) -> list[Path]:
    return random.Random(0).sample(sorted(source.glob("*/*.jpg")), min(_SAMPLE, count))


def while_decoding(source: Path, count: int) -> dict[str, float]:
    """Times what a decoder does for health, in its order, and scales that up to all photos."""
    options, sample = ImageOptions(size=224).resolved(), sample_of(source, count)
    hashes = measures = sums = 0.0
    for start in range(0, len(sample), _BATCH):
        small, lines = [], []
        for photo in sample[start : start + _BATCH]:
            picture = decode(data := photo.read_bytes(), options)
            hashes += cpu(small.extend, map(small_picture, [picture]))
            measures += cpu(lines.extend, take_lines([picture]))
            sums += cpu(pixel_sums, resample(picture))
            hashes += cpu(content_hash, data) + cpu(is_blank, picture, small[-1])
        hashes += cpu(perceptual_hashes, small, [1] * len(small))
        measures += cpu(measure_lines, lines)
    seconds = {"hashes": hashes, "measures of quality": measures, "sums of pixels": sums}
    return {name: own * count / len(sample) for name, own in seconds.items()}


def time_parts(source: Path, count: int, output: str) -> dict[str, float]:
    tune_allocation()  # as in the build's processes
    version = open_version(output)
    index = [(version.index_file(shard), shard.records) for shard in version.metadata.shards]
    workers, runs = Workers(), locate(output) / "runs"
    scope = Scope.of("leaks", version.metadata.splits)
    return while_decoding(source, count) | {
        "search for copies": cpu(find_copies, index, "off", 0, workers, runs, runs / "l", scope),
        "list of poor images": cpu(find_poor_images, version, workers, runs / "poor"),
        "statistics": cpu(summarize, version, workers),
        "pixel mean and std": cpu(mean_and_std, version, workers),
        "report": cpu(write_report, version, output, workers),
    }


def main() -> None:
    args = parser_for(__doc__).parse_args()
    source = make_workload(args.photos, args.count)
    with tempfile.TemporaryDirectory() as output:
        whole = measure(build_command(source, output, 224, _SPLIT))
        with new_processes() as pool:
            parts = pool.submit(time_parts, source, args.count, output).result()
    for name, seconds in parts.items():
        print(f"{name:<22}{seconds:6.1f} s")
    health = sum(parts.values())
    print(f"{health:.1f} s of the build's {whole.cpu:.1f} s of CPU: {health / whole.cpu:.1%}")


if __name__ == "__main__":
    main()
