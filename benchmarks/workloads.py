"""Folders of any number of distinct images, made from a few photos.

    python -m benchmarks.workloads PHOTOS COUNT [--kind web|camera|tiny]

A copy is its photo mirrored, shifted with wrap-around, and with its colours exchanged. That moves
the picture without resampling it. Copy number N is the same file whatever the count.

web     Saved as most of ImageNet is: at quality 96 or 97, without subsampling. 29% have a colour
        profile, 9% one that needs converting, and 1% are enlarged to two megapixels.
camera  Saved with the photo's own JPEG tables, so a copy costs as much to decode as the photo does.
tiny    PNGs of 32x32.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import itertools
import random
import shutil
import struct
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Literal, get_args

from PIL import Image, ImageChops, ImageCms, ImageOps, JpegImagePlugin, PngImagePlugin

WORK = Path(tempfile.gettempdir()) / "shardmill-bench"
TINY_SIDE = 32

Kind = Literal["web", "camera", "tiny"]

_RECIPE = 2  # raise it when the copies change, so that cached folders are not used
_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}
_BLOCK = 16  # shifts by whole JPEG blocks keep a file's size
_STEPS = (0.7548776662466927, 0.5698402909980532)  # the R2 sequence: evenly spread at any length
_MIRRORS = (
    None,
    Image.Transpose.FLIP_LEFT_RIGHT,
    Image.Transpose.FLIP_TOP_BOTTOM,
    Image.Transpose.ROTATE_180,
)
_OFF_THE_BLOCKS = (3, 5)  # after which a higher quality takes more bytes, as for a first encoding
_LARGE_PIXELS = 2_000_000
_PROFILES = 50  # that need converting: each monitor has its own
_COLOUR_ORDERS = list(itertools.permutations(range(3)))


def find_photos(folder: Path) -> list[Path]:
    """Returns the photos at any depth in a folder, in order."""
    photos = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
    )
    if not photos:
        raise SystemExit(f"There are no photos in {folder}. Name a folder of JPEG files.")
    return photos


def make_workload(photos: Path, count: int, kind: Kind = "web", *, work: Path = WORK) -> Path:
    """Returns a folder of class folders with `count` images, no two with the same bytes.

    The folder is made once, and again only if the photos change.
    """
    sources = find_photos(photos)
    recipe = [_RECIPE, *((str(p.relative_to(photos)), p.stat().st_size) for p in sources)]
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]
    folder = work / "workloads" / f"{kind}-{digest}-{count}"
    if folder.is_dir():
        return folder
    unfinished = folder.with_name(f"{folder.name}.unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    with ProcessPoolExecutor() as pool:
        jobs = []
        for number, source in enumerate(sources[:count]):
            # Photos that lie in no class folder are dealt into two.
            label = source.parent.name if source.parent != photos else f"class{number % 2}"
            copies = len(range(number, count, len(sources)))
            jobs.append(pool.submit(_write, source, number, copies, unfinished / label, kind))
        for job in jobs:
            job.result()
    unfinished.rename(folder)
    return folder


def make_manifest(folder: Path, rows: int, files: int = 1000) -> Path:
    """Returns a CSV whose rows have an id, a label among 1,000, a column and a path.

    The paths go round so many `files`: distinct pictures of 8x8.
    """
    for number in range(files):
        noise = random.Random(number).randbytes(192)
        Image.frombytes("RGB", (8, 8), noise).save(folder / f"photo-{number:07d}.jpg")
    with open(folder / "manifest.csv", "w") as manifest:
        manifest.write("id,path,label,price\n")
        manifest.writelines(
            f"item-{n:09d},photo-{n % files:07d}.jpg,class {n * 7 % 1000},{n % 997}.5\n"
            for n in range(rows)
        )
    return folder / "manifest.csv"


def _write(source: Path, number: int, copies: int, folder: Path, kind: Kind) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with Image.open(source) as opened:
        photo = ImageOps.exif_transpose(opened).convert("RGB")
        settings = {"quality": 90}
        if isinstance(opened, JpegImagePlugin.JpegImageFile) and opened.mode == "RGB":
            sampling = JpegImagePlugin.get_sampling(opened)
            settings = {"qtables": opened.quantization, "subsampling": sampling}
    photo.info.clear()
    if kind == "tiny":
        photo = ImageOps.fit(photo, (4 * TINY_SIDE, 4 * TINY_SIDE))
    for copy in range(copies):
        # The name goes inside the file too: then even copies of a flat picture differ.
        name = f"{number:05d}-{copy:05d}"
        if kind == "tiny":
            text = PngImagePlugin.PngInfo()
            text.add_text("Title", name)
            _varied(photo, copy, 1).reduce(4).save(folder / f"{name}.png", pnginfo=text)
            continue
        picture = _varied(photo, copy, _BLOCK)
        if kind == "web":
            picture, settings = _like_imagenet(picture, random.Random(name))
        picture.save(folder / f"{name}.jpg", comment=name, **settings)


def _like_imagenet(picture: Image.Image, chance: random.Random) -> tuple[Image.Image, Any]:
    picture = ImageChops.offset(picture, *_OFF_THE_BLOCKS)
    if chance.random() < 0.01:
        picture = ImageOps.scale(picture, (_LARGE_PIXELS / picture.width / picture.height) ** 0.5)
    settings: dict[str, Any] = {"quality": chance.choice((96, 96, 96, 97)), "subsampling": 0}
    if (share := chance.random()) < 0.29:
        settings["icc_profile"] = _profile(chance.randint(1, _PROFILES) if share < 0.09 else 0)
    return picture, settings


@functools.cache
def _profile(number: int) -> bytes:
    """Returns sRGB for 0, and else a profile whose red lies some way towards sRGB's green."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[24:36] = struct.pack(">6H", 2020, 1, 1, 0, 0, 0)  # in place of the time now
    red, green = (
        struct.unpack_from(">I", profile, profile.index(tag) + 4)[0] + 8
        for tag in (b"rXYZ", b"gXYZ")
    )
    share = number and 0.05 + 0.1 * number / _PROFILES
    for axis in (0, 4, 8):
        r, g = (struct.unpack_from(">i", profile, at + axis)[0] for at in (red, green))
        struct.pack_into(">i", profile, red + axis, r + round(share * g))
        struct.pack_into(">i", profile, green + axis, g - round(share * g))
    return bytes(profile)


def _varied(photo: Image.Image, copy: int, block: int) -> Image.Image:
    mirror = _MIRRORS[copy % 4]
    picture = photo if mirror is None else photo.transpose(mirror)
    if copy // 4 % 2:
        picture = ImageChops.invert(picture)
    x, y = (
        int((copy // 8 + copy % 8 / 8) * step % 1 * side) // block * block
        for step, side in zip(_STEPS, picture.size, strict=True)
    )
    bands = ImageChops.offset(picture, x, y).split()
    return Image.merge("RGB", [bands[n] for n in _COLOUR_ORDERS[copy // 8 % 6]])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path)
    parser.add_argument("count", type=int)
    parser.add_argument("--kind", choices=get_args(Kind), default="web", help="(default: web)")
    parser.add_argument("--work", type=Path, default=WORK, help=f"(default: {WORK})")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("the count must be at least 1")
    print(make_workload(args.photos, args.count, args.kind, work=args.work))


if __name__ == "__main__":
    main()
