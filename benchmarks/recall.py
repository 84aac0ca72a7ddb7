"""How many altered copies the duplicate search finds, and how many different pictures it groups.

python -m benchmarks.recall PHOTOS

The photos must all differ. Each is shown in several ways, and each of those gets three copies.
"""

import argparse
import io
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image, ImageEnhance

from benchmarks.workloads import find_photos
from shardmill.health.duplicates import find_copies
from shardmill.imaging.prepare import accept, prepare_images
from shardmill.options import ImageOptions
from shardmill.processes.workers import Workers
from shardmill.storage import locate
from shardmill.versions.entry import Entry
from shardmill.versions.index import write_entries


def on_canvas(photo: Image.Image, side: int, colour: str) -> Image.Image:
    canvas = Image.new("RGB", (256, 256), colour)
    canvas.paste(photo.resize((side, side)), ((256 - side) // 2,) * 2)
    return canvas


def jpeg(image: Image.Image, quality: int = 90) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


WAYS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "As they are": lambda photo: photo,
    "160 pixels wide on 256 of black": partial(on_canvas, side=160, colour="black"),
    "128 pixels wide on 256 of white": partial(on_canvas, side=128, colour="white"),
    "64 pixels wide on 256 of white": partial(on_canvas, side=64, colour="white"),
    "Shrunk to 32x32": lambda photo: photo.resize((32, 32)),
}
COPIES: dict[str, Callable[[Image.Image], bytes]] = {
    "JPEG quality 50": partial(jpeg, quality=50),
    "Half size": lambda image: jpeg(image.resize((image.width // 2, image.height // 2))),
    "15% brighter": lambda image: jpeg(ImageEnhance.Brightness(image).enhance(1.15)),
}


def entry(number: int, kind: str, data: bytes) -> Entry:
    options = ImageOptions().resolved()
    (image,) = prepare_images([accept(data, options)], options)
    return Entry(f"{number}/{kind}", "train", -1, (), "", 0, 0, "", b"", b"", (), image.facts)


def groups(entries: list[Entry]) -> list[list[str]]:
    """Returns the photo's number for each member of each group."""
    with tempfile.TemporaryDirectory() as folder:
        write_entries(index := locate(folder) / "index.parquet", entries)
        target = index.parent / "duplicates.jsonl"
        find_copies([(index, len(entries))], "off", 0, Workers(), index.parent, target)
        lines = map(json.loads, target.read_bytes().splitlines())
        return [[member.partition("/")[0] for member in line["ids"]] for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    photos = find_photos(parser.parse_args().photos)
    print(f"| {len(photos):,} photos | Wrong groups | {' | '.join(COPIES)} |")
    print("|---" * (2 + len(COPIES)) + "|")
    for way, show in WAYS.items():
        entries: dict[str, list[Entry]] = {kind: [] for kind in ("source", *COPIES)}
        for number, photo in enumerate(photos):
            with Image.open(photo) as opened:
                image = show(opened.convert("RGB"))
            for kind, made in entries.items():
                made.append(entry(number, kind, COPIES.get(kind, jpeg)(image)))
        wrong, shares = 0, []
        for kind in COPIES:
            found = groups(entries["source"] + entries[kind])
            wrong += sum(len(set(group)) > 1 for group in found)
            paired = {number for group in found for number in group if group.count(number) > 1}
            shares.append(f"{len(paired) / len(photos):.0%}")
        print(f"| {way} | {wrong} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
