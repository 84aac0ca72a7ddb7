"""Times the duplicate search on made-up hashes, and checks what it finds.

    python -m benchmarks.duplicates [--images 20000000] [--dedupe near] [--similar off]

A seventh of the images are in the test split. Of all, 5% are altered copies of others, 1% mirrored
ones, 1% blank, 1% one identical file, 1% near copies of
one picture, and 10% different small things on white. Ids have 60 bytes. Every part of every stage
runs in one new process, so no worker's peak memory, imports included, would be higher than its.
It needs 2.4 kB for each image under TMPDIR.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks.measure import new_processes
from shardmill.health.duplicates import Scope, find_copies
from shardmill.imaging.perceptual import SIDE
from shardmill.imaging.prepared import ImageFacts
from shardmill.processes.workers import Part, S, Workers
from shardmill.storage import Location, locate
from shardmill.versions.entry import Entry
from shardmill.versions.index import write_entries

FILE_ENTRIES = 10_000
# Where each kind of image starts within a hundred. The copies are of the first five, and the
# mirrored one is of the one before it.
MIRRORED, COPY, BLANK, IDENTICAL, CROWD, ON_WHITE = 81, 82, 87, 88, 89, 90


def scenes(count: int, seed: int) -> np.ndarray:
    """Returns grey cells with the spectrum of photos: strong in low frequencies."""
    random = np.random.default_rng(seed)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(SIDE), np.fft.fftfreq(SIDE))) + 0.03
    noise = np.fft.rfft2(random.standard_normal((count, SIDE, SIDE)))
    cells = np.fft.irfft2(noise / frequency**1.5)
    cells -= cells.mean(axis=(1, 2), keepdims=True)
    return 120 + 40 * cells / cells.std(axis=(1, 2), keepdims=True)


def entries(start: int, count: int) -> Iterator[Entry]:
    cells, crowd = scenes(count, start + 1), scenes(1, 0)[0]
    noise = np.random.default_rng(start).normal(0, 0.7, cells.shape)
    for at in range(count):
        number, kind = start + at, at % 100
        picture = cells[at]
        if kind >= ON_WHITE:
            picture = np.pad(picture[5:11, 5:11], 5, constant_values=255)
        elif kind == CROWD:
            picture = crowd + noise[at]
        elif kind in (BLANK, IDENTICAL):
            picture = crowd.T if kind == IDENTICAL else np.zeros_like(picture)
        elif kind >= COPY:
            picture = cells[at - COPY] * 1.1 + noise[at]
        elif kind == MIRRORED:
            picture = cells[at - 1, :, ::-1] + 4 * noise[at]
        hashed = picture.round().clip(0, 255).astype(np.uint8).tobytes() + bytes(12)
        content = hashlib.sha256(b"%d" % (-1 if kind == IDENTICAL else number)).digest()
        facts = ImageFacts(224, 224, content, 400, 533, 1, "jpeg", content, hashed, kind == BLANK)
        split = "test" if number % 7 == 0 else "train"
        name = f"photos/2026/camera-trap-north/class/sequence-a/{number:09}.jpg"
        yield Entry(name, split, 0, ["class"], "shard", 0, 0, "", b"", b"", [], facts)


def write(folder: str, images: int) -> list[tuple[Location, int]]:
    files = []
    for start in range(0, images, FILE_ENTRIES):
        file, rows = locate(folder) / f"{start}.parquet", min(FILE_ENTRIES, images - start)
        write_entries(file, entries(start, rows))
        files.append((file, rows))
    return files


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


class Timed(Workers):
    def map(
        self, title: str, function: Callable[[Part], S], parts: Sequence[Part], rows: int | None
    ) -> S:
        start = time.process_time()
        summary = super().map(title, function, parts, rows)
        took = f"{time.process_time() - start:7.1f} s of CPU, {peak_megabytes():5.0f} MB so far"
        print(f"{title:<20}{len(parts):4} parts {took}", flush=True)
        return summary


def search(files: list[tuple[Location, int]], images: int, dedupe: str, similar: str) -> str:
    folder = files[0][0].parent
    wall, cpu = time.perf_counter(), time.process_time()
    scope, target = Scope.of(similar, {"test": images // 7, "train": images * 6 // 7}), folder / "l"
    copies = find_copies(files, dedupe, 0, Timed(), folder / "runs", target, scope)
    wall, cpu, peak = time.perf_counter() - wall, time.process_time() - cpu, peak_megabytes()
    with target.open() as lines:
        groups = [[int(name[-13:-4]) for name in json.loads(line)["ids"]] for line in lines]
    mirrors = [n for n in range(MIRRORED, images, 100) if similar == "all" or n % 7 < 2]
    seen = sum(len(group) == 2 and max(group) - min(group) == 1 for group in groups)
    scratch = sum(info.size for _, info in (folder / "runs").walk())
    planted = sum(COPY <= number % 100 < BLANK for number in range(images))
    found = sum(len(group) == 2 and max(group) - min(group) == COPY for group in groups)
    crowds = sum({number % 100 for number in group} in ({IDENTICAL}, {CROWD}) for group in groups)
    return (
        f"{images:,} images: {wall:.2f} s, {cpu:.2f} s of CPU, {peak:.0f} MB at peak\n"
        f"{scratch / images:,.0f} bytes of sorted runs for each image\n"
        f"{found:,} of {planted:,} copies found, and {seen:,} of {len(mirrors):,} mirrored\n"
        f"{len(groups) - found - seen - crowds} false groups\n"
        f"{copies.counts}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=20_000_000)
    parser.add_argument("--dedupe", choices=["off", "exact", "near"], default="near")
    parser.add_argument("--similar", choices=["off", "leaks", "all"], default="off")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, new_processes() as pool:
        files = pool.submit(write, folder, arguments.images).result()
        print(
            pool.submit(
                search, files, arguments.images, arguments.dedupe, arguments.similar
            ).result()
        )


if __name__ == "__main__":
    main()
