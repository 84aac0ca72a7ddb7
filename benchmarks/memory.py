"""Peak memory of a build's whole process tree, as the photos multiply.

python -m benchmarks.memory PHOTOS [COUNT ...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import measure
from benchmarks.workloads import make_workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("counts", type=int, nargs="*", default=[10_000, 40_000])
    args = parser.parse_args()
    first = 0
    for count in args.counts:
        source = make_workload(args.photos, count)
        with tempfile.TemporaryDirectory() as output:
            taken = measure(
                [sys.executable, "-m", "shardmill", "build", source, output, "--size=224"]
            )
        first = first or taken.peak_memory
        print(
            f"{count:>9,} photos: {taken.peak_memory / 1e9:.2f} GB "
            f"({taken.peak_memory / first - 1:+.0%}), {taken.wall:.1f} s"
        )


if __name__ == "__main__":
    main()
