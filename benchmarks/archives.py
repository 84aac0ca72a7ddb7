"""How much longer a build takes from an archive than from its unpacked folder.

    python -m benchmarks.archives ARCHIVE [--runs 5] [BUILD_OPTIONS]

The two take turns, and must give the same bytes.
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.command import build_command
from benchmarks.measure import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("archive", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, output = Path(scratch, "unpacked"), Path(scratch, "out")
        shutil.unpack_archive(arguments.archive, folder)
        seconds, shards = {folder: [], arguments.archive: []}, set()
        for _ in range(arguments.runs):
            for source, own in seconds.items():
                own.append(measure(build_command(source, output, 0, *flags)).wall)
                files = sorted(output.glob("latest/*.tfrecord*"))
                shards.add(tuple(file.read_bytes() for file in files))
                shutil.rmtree(output)
    if len(shards) > 1 or shards == {()}:
        raise SystemExit("The builds gave different shards, or none.")
    print("| Source | Seconds (median) | Range |\n|---|--:|--:|")
    for name, own in zip(("Folder", arguments.archive.name), seconds.values(), strict=True):
        print(f"| {name} | {statistics.median(own):.1f} | {min(own):.1f} to {max(own):.1f} |")
    unpacked, packed = map(statistics.median, seconds.values())
    print(f"\nThe archive takes {packed / unpacked:.2f} times as long, and gives the same bytes.")


if __name__ == "__main__":
    main()
