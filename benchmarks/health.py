"""Dataset health's share of the CPU time of a build with three splits.

python -m benchmarks.health PHOTOS [--count 40000]

Health cannot be switched off, so this times a whole build, and then each part of health again by
itself, on the same photos and shards.
"""

import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.command import build_command, parser_for
from benchmarks.measure import measure, new_processes
from benchmarks.workloads import make_workload
from shardmill.health.duplicates import Scope, find_copies
from shardmill.health.quality import find_poor_images
from shardmill.health.statistics import summarize
from shardmill.imaging.decode import decode
from shardmill.imaging.measures import add_measures, take_lines
from shardmill.imaging.perceptual import is_blank, perceptual_hashes
from shardmill.imaging.prepare import accept, content_hash, prepare_images
from shardmill.imaging.resample import resample
from shardmill.options import ImageOptions
from shardmill.processes.allocation import tune_allocation
from shardmill.processes.workers import Workers
from shardmill.report import write_report
from shardmill.storage import locate
from shardmill.validation.expectations import Expectations
from shardmill.validation.shard import validate_shard
from shardmill.versions.version import Version, open_version

_SAMPLE = 2000
_BATCH = 70  # about as many web photos as a decoder is given
_SPLIT = "--split=train=0.8,validation=0.1,test=0.1"


def cpu(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def sample_of(source: Path, count: int) -> list[Path]:
    return random.Random(0).sample(sorted(source.glob("*/*.jpg")), min(_SAMPLE, count))


def hashing(source: Path, count: int) -> float:
    options, seconds = ImageOptions(size=224).resolved(), 0.0
    sample = sample_of(source, count)
    for photo in sample:
        data = photo.read_bytes()
        picture = decode(data, options)
        resample(picture)  # which makes the copy that the resizer needs anyway
        seconds += cpu(content_hash, data)
        seconds += cpu(lambda p: is_blank(p, *perceptual_hashes([p])), picture)
    return seconds * count / len(sample)


def measuring(source: Path, count: int) -> float:
    options, seconds, lines = ImageOptions(size=224).resolved(), 0.0, []
    for photo in sample_of(source, count):
        accepted = accept(photo.read_bytes(), options)
        (image,) = prepare_images([accepted], options)
        start = time.process_time()
        lines.append((image.facts, take_lines(accepted.picture.pixels)))
        seconds += time.process_time() - start
    batches = (lines[start : start + _BATCH] for start in range(0, len(lines), _BATCH))
    return (seconds + sum(cpu(add_measures, batch) for batch in batches)) * count / len(lines)


def pixel_sums(version: Version) -> float:
    """Validation of the first shard with the sums, less without, scaled to all records."""
    metadata, shard = version.metadata, version.metadata.shards[0]
    expected = Expectations(metadata.features, metadata.image, len(metadata.classes), "none")
    validate = partial(validate_shard, version.shard_file(shard.name).path, shard, expected)
    _, _, without, with_sums = (cpu(partial(validate, measure=on)) for on in (False, True) * 2)
    return (with_sums - without) * metadata.written / shard.records


def time_parts(source: Path, count: int, output: str) -> dict[str, float]:
    tune_allocation()  # as in the build's processes
    version = open_version(output)
    index = [(version.index_file(shard), shard.records) for shard in version.metadata.shards]
    workers, runs = Workers(), locate(output) / "runs"
    scope = Scope.of("leaks", version.metadata.splits)
    return {
        "hashes": hashing(source, count),
        "search for copies": cpu(find_copies, index, "off", 0, workers, runs, runs / "l", scope),
        "measures of quality": measuring(source, count),
        "list of poor images": cpu(find_poor_images, version, workers, runs / "poor"),
        "statistics": cpu(summarize, version, workers),
        "report": cpu(write_report, version, output, workers),
        "pixel mean and std": pixel_sums(version),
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
