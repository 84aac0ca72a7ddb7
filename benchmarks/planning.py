"""Time and peak memory of planning a CSV manifest: a dry run, on every core.

python -m benchmarks.planning [ROWS ...] [--stratify]
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.command import build_command
from benchmarks.measure import measure
from benchmarks.workloads import make_manifest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--stratify", action="store_true")
    args = parser.parse_args()
    flags = ["--id-column=id", "--split=train=0.9,test=0.1", "--dry-run", "--json"]
    for rows in args.rows:
        with tempfile.TemporaryDirectory() as name:
            command = build_command(make_manifest(Path(name), rows), Path(name, "out"))
            taken = measure(command + flags + ["--stratify"] * args.stratify)
        estimate = json.loads(taken.stdout)["estimate"]
        if estimate["to_decode"] != rows:
            raise SystemExit(f"{rows:,} rows were not all planned")
        print(
            f"{rows:>11,} rows, {estimate['shards']:,} shards: {taken.peak_memory / 1e9:.2f} GB, "
            f"{taken.wall:.0f} s, {taken.cpu:.0f} s of CPU"
        )


if __name__ == "__main__":
    main()
