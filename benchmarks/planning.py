"""Time and peak memory of planning a CSV manifest: all that a build does before it reads an image.

python -m benchmarks.planning [ROWS ...] [--stratify]

Every row has an id of its own, a label among 1,000, a column, and the path of a file that exists.
"""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from PIL import Image

from benchmarks.measure import measure

_FILES = 1000


def plan(folder: Path, rows: int, stratify: bool) -> None:
    """The steps of a build, from opening the source to the last shard's plan file."""
    from shardmill.model.progress import Reporter
    from shardmill.options import BuildOptions
    from shardmill.planning.plan import make_plan
    from shardmill.planning.reuse import Stock
    from shardmill.planning.schedule import make_schedule
    from shardmill.sources import open_source
    from shardmill.storage import locate
    from shardmill.versions.attempt import Attempt, Origin

    given = {"size": 224, "id_column": "id", "split": "train=0.9,test=0.1", "stratify": stratify}
    options, reporter = BuildOptions.from_flat(given), Reporter(quiet=True)
    source = open_source(folder / "manifest.csv", options.source)
    with closing(make_plan(source, options, None, reporter)) as planned:
        attempt = Attempt.start(locate(folder), Origin.of(planned.spec.schema, "", "none"))
        matches = Stock("", 0, reporter).match(planned, checksum=False)
        shards = make_schedule(planned, matches, lambda match: False, attempt, "none").shards
    if sum(shard.rows for shard in shards) != rows:
        raise SystemExit(f"{rows:,} rows were not all planned")
    print(len(shards))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--stratify", action="store_true")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        plan(args.child, args.rows[0], args.stratify)
        return
    for rows in args.rows:
        with tempfile.TemporaryDirectory() as name:
            for number in range(_FILES):
                Image.new("RGB", (8, 8)).save(Path(name, f"photo-{number:04d}.jpg"))
            with open(Path(name, "manifest.csv"), "w") as manifest:
                manifest.write("id,path,label,price\n")
                manifest.writelines(
                    f"item-{n:09d},photo-{n % _FILES:04d}.jpg,class {n * 7 % 1000},{n % 997}.5\n"
                    for n in range(rows)
                )
            command = [sys.executable, "-m", "benchmarks.planning", str(rows), "--child", name]
            taken = measure(command + ["--stratify"] * args.stratify)
        print(
            f"{rows:>11,} rows, {int(taken.stdout):,} shards: {taken.peak_memory / 1e9:.2f} GB, "
            f"{taken.wall:.0f} s, {taken.cpu:.0f} s of CPU"
        )


if __name__ == "__main__":
    main()
