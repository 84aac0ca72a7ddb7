"""What a rebuild costs beside the first build: with no change, and with 1% of the photos edited.

python -m benchmarks.nightly PHOTOS [--count 100000] [--runs 3]
"""

import json
import os
import random
import shutil
import tempfile
from pathlib import Path
from statistics import median

from PIL import Image, ImageOps

from benchmarks.command import build_command, parser_for
from benchmarks.measure import Measurement, measure
from benchmarks.workloads import WORK, make_workload


def edit(photo: Path) -> None:
    with Image.open(photo) as opened:
        changed = ImageOps.solarize(opened)
    photo.unlink()  # it is a link to the workload's file, which must stay as it is
    changed.save(photo, quality=90)


def three_nights(workload: Path) -> dict[str, Measurement]:
    taken = {}
    with tempfile.TemporaryDirectory(dir=WORK) as work:
        source = shutil.copytree(workload, Path(work, "source"), copy_function=os.link)
        photos = sorted(source.glob("*/*.jpg"))
        for photo in photos:
            photo.read_bytes()  # so that the first build is not slowed by a cold cache
        command = [*build_command(source, Path(work, "out")), "--json"]
        nights = {"first build": len(photos), "no change": 0, "1% edited": len(photos) // 100}
        for night, expected in nights.items():
            for photo in random.Random(0).sample(photos, expected) if taken else ():
                edit(photo)
            os.sync()
            taken[night] = measure(command)
            decoded = json.loads(taken[night].stdout)["decoded"]
            if decoded != expected:
                raise SystemExit(f"{night}: {decoded:,} images were decoded, not {expected:,}")
    return taken


def main() -> None:
    parser = parser_for(__doc__, 100_000)
    parser.add_argument("--runs", type=int, default=3, help="(default: 3)")
    args = parser.parse_args()
    workload = make_workload(args.photos, args.count)
    runs = [three_nights(workload) for _ in range(args.runs)]
    first = median(run["first build"].wall for run in runs)
    for night in runs[0]:
        walls, taken = [run[night].wall for run in runs], [run[night] for run in runs]
        print(
            f"{night:<12} {median(walls):6.1f} s ({min(walls):.1f} to {max(walls):.1f}), "
            f"{median(walls) / first:6.1%} of the first, {median(t.cpu for t in taken):6.1f} s of "
            f"CPU, {max(t.peak_memory for t in taken) / 1e9:.2f} GB"
        )


if __name__ == "__main__":
    main()
