"""How many similar and poor images are found, beside imagededup's hashes and CleanVision.

    python -m benchmarks.findings PHOTOS CIFAR [--peers]

PHOTOS must all differ. CIFAR is a folder with `images.zip`, of `SPLIT/CLASS/NAME`, and with
`copies.csv`, whose `test` and `train` images have the `judgment` "same shot" in ciFAIR.
"""

import argparse
import csv
import json
import tempfile
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from benchmarks.command import build_command
from benchmarks.measure import measure
from benchmarks.planted import COPIES, FAULTS
from benchmarks.tools import Tool
from benchmarks.workloads import WORK, find_photos

CHOSEN_ON = ("airplane", "cat", "truck")  # the classes with which the thresholds were chosen
HASHES = ("PHash", "DHash", "WHash", "AHash")
Pair = tuple[str, str]


class Found(NamedTuple):
    """`groups` are of paths below the source. `poor` is None for a tool that does not look."""

    tool: str
    seconds: float
    groups: list[list[str]]
    poor: list[str] | None = None

    def leaks(self) -> set[Pair]:
        return {
            (one, other)
            for group in self.groups
            for one, other in product(group, group)
            if one.startswith("test/") and other.startswith("train/")
        }


def run_tools(source: Path, size: int, *, peers: bool, copies: bool = True) -> Iterator[Found]:
    with tempfile.TemporaryDirectory() as output:
        taken = measure(build_command(source, output, size))
        groups, poor = (
            [
                json.loads(line)[key]
                for line in Path(output, "v0001", file).read_bytes().splitlines()
            ]
            for file, key in (("duplicates.jsonl", "ids"), ("quality.jsonl", "id"))
        )
    yield Found("Shardmill, a whole build", taken.wall, groups, poor)
    others = [(f"imagededup, {name}", "imagededup", [name]) for name in HASHES if copies]
    for title, name, arguments in [*others, ("CleanVision", "cleanvision", [])] if peers else ():
        (tool := Tool(name, title, name)).install(WORK)
        taken = measure(tool.peer_command(WORK, str(source), *arguments), tool.environment(WORK))
        yield Found(title, taken.wall, **json.loads(taken.stdout.splitlines()[-1]))


def save(image: Image.Image, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file, quality=90)


def heading(*cells: str) -> None:
    print(f"\n| {' | '.join(cells)} |\n|---{'|--:' * (len(cells) - 1)}|")


def row(found: Found, *cells: str) -> None:
    print(f"| {found.tool} | {' | '.join(cells)} | {found.seconds:.0f} |", flush=True)


def real_copies(cifar: Path, source: Path, *, peers: bool) -> None:
    with zipfile.ZipFile(cifar / "images.zip") as images, (cifar / "copies.csv").open() as file:
        images.extractall(source)
        known = {
            (r["test"], r["train"]) for r in csv.DictReader(file) if r["judgment"] == "same shot"
        }
    tuned = {pair for pair in known if pair[0].split("/")[1] in CHOSEN_ON}
    recall = f"Of {len(tuned)} in {', '.join(CHOSEN_ON)}", f"Of {len(known - tuned)} in the others"
    heading("Tool", *recall, "Pairs listed", "Of two classes", "Largest group", "Seconds")
    for found in run_tools(source, 0, peers=peers):
        pairs = found.leaks()
        mixed = sum(one.split("/")[1] != other.split("/")[1] for one, other in pairs)
        largest = max(map(len, found.groups), default=0)
        counts = len(pairs & tuned), len(pairs & known - tuned), len(pairs), mixed, largest
        row(found, *(f"{count:,}" for count in counts))


def planted_copies(photos: list[Image.Image], source: Path, *, peers: bool) -> None:
    for number, photo in enumerate(photos):
        save(photo, source / f"train/0/{number}.jpg")
        for way, change in enumerate(COPIES.values()):
            save(change(photo), source / f"test/{way}/{number}.jpg")
    heading("Tool", *COPIES, "Other pairs", "Seconds")
    for found in run_tools(source, 224, peers=peers):
        pairs = found.leaks()
        right = [one for one, other in pairs if Path(one).name == Path(other).name]
        counts = (
            sum(one.startswith(f"test/{way}/") for one in right) for way in range(len(COPIES))
        )
        row(found, *(f"{n / len(photos):.0%}" for n in counts), f"{len(pairs) - len(right):,}")


def planted_faults(photos: list[Image.Image], source: Path, *, peers: bool) -> None:
    """Beside all the photos, every fifth once more with each fault."""
    ways = [(Image.Image.copy, photos)]
    ways += [(change, photos[n::5]) for n, (_, change) in enumerate(FAULTS.values())]
    for way, (change, own) in enumerate(ways):
        for number, photo in enumerate(own):
            save(change(photo), source / f"{way}/{number}.jpg")
    heading("Tool", "Untouched", *FAULTS, "Seconds")
    for found in run_tools(source, 224, peers=peers, copies=False):
        folders = [Path(name).parent.name for name in set(found.poor or ())]
        row(found, *(f"{folders.count(str(n)) / len(own):.1%}" for n, (_, own) in enumerate(ways)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("cifar", type=Path)
    parser.add_argument("--peers", action="store_true", help="install and run the other tools too")
    args = parser.parse_args()
    photos = [Image.open(path).convert("RGB") for path in find_photos(args.photos)]
    with tempfile.TemporaryDirectory() as folder:
        real_copies(args.cifar, Path(folder, "real"), peers=args.peers)
        planted_copies(photos, Path(folder, "copies"), peers=args.peers)
        planted_faults(photos, Path(folder, "faults"), peers=args.peers)


if __name__ == "__main__":
    main()
