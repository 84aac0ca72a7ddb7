"""What a rebuild costs beside the first build: with no change, and with 1% of the photos edited.

python -m benchmarks.nightly PHOTOS [--count 40000]
"""

import json
import os
import random
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.command import build_command, parser_for
from benchmarks.measure import measure
from benchmarks.workloads import WORK, make_workload


def edit(photo: Path) -> None:
    with Image.open(photo) as opened:
        changed = ImageOps.solarize(opened)
    photo.unlink()  # it is a link to the workload's file, which must stay as it is
    changed.save(photo, quality=90)


def main() -> None:
    args = parser_for(__doc__).parse_args()
    workload = make_workload(args.photos, args.count)
    with tempfile.TemporaryDirectory(dir=WORK) as work:
        source = shutil.copytree(workload, Path(work, "source"), copy_function=os.link)
        photos = sorted(source.glob("*/*.jpg"))
        for photo in photos:
            photo.read_bytes()  # so that the first build is not slowed by a cold cache
        command = [*build_command(source, Path(work, "out")), "--json"]
        first = 0.0
        nights = {"first build": len(photos), "no change": 0, "1% edited": len(photos) // 100}
        for night, expected in nights.items():
            for photo in random.Random(0).sample(photos, expected) if first else ():
                edit(photo)
            os.sync()
            taken = measure(command)
            decoded = json.loads(taken.stdout)["decoded"]
            if decoded != expected:
                raise SystemExit(f"{night}: {decoded:,} images were decoded, not {expected:,}")
            first = first or taken.wall
            print(
                f"{night:<12} {taken.wall:6.1f} s ({taken.wall / first:4.0%}), "
                f"{taken.cpu:6.1f} s of CPU, {taken.peak_memory / 1e9:.2f} GB, {decoded:,} decoded"
            )


if __name__ == "__main__":
    main()
