"""Folders of any number of distinct images, made from a few photos.

    python -m benchmarks.workloads PHOTOS COUNT [--tiny]

A copy is its photo mirrored, shifted with wrap-around, and with its colours exchanged. That moves
the picture without resampling it, so with the photo's own JPEG tables a copy costs as much to
decode as the photo does. Copy number N is the same file whatever the count.
"""

from __future__ import annotations

import argparse
import hashlib
import itertools
import random
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image, ImageChops, ImageOps, JpegImagePlugin, PngImagePlugin

WORK = Path(tempfile.gettempdir()) / "shardmill-bench"
TINY_SIDE = 32

_RECIPE = 1  # raise it when the copies change, so that cached folders are not used
_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}
_BLOCK = 16  # shifts by whole JPEG blocks keep a file's size
_STEPS = (0.7548776662466927, 0.5698402909980532)  # the R2 sequence: evenly spread at any length
_MIRRORS = (
    None,
    Image.Transpose.FLIP_LEFT_RIGHT,
    Image.Transpose.FLIP_TOP_BOTTOM,
    Image.Transpose.ROTATE_180,
)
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


def make_workload(photos: Path, count: int, *, tiny: bool = False, work: Path = WORK) -> Path:
    """Returns a folder of class folders with `count` images, no two with the same bytes.

    They are JPEGs of the photos' own size and quality or, with `tiny`, PNGs of 32x32. The folder is
    made once, and again only if the photos change.
    """
    sources = find_photos(photos)
    recipe = [_RECIPE, *((str(p.relative_to(photos)), p.stat().st_size) for p in sources)]
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]
    folder = work / "workloads" / f"{'tiny' if tiny else 'photos'}-{digest}-{count}"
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
            jobs.append(pool.submit(_write, source, number, copies, unfinished / label, tiny))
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


def _write(source: Path, number: int, copies: int, folder: Path, tiny: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with Image.open(source) as opened:
        photo = ImageOps.exif_transpose(opened).convert("RGB")
        settings = {"quality": 90}
        if isinstance(opened, JpegImagePlugin.JpegImageFile) and opened.mode == "RGB":
            sampling = JpegImagePlugin.get_sampling(opened)
            settings = {"qtables": opened.quantization, "subsampling": sampling}
    photo.info.clear()
    if tiny:
        photo = ImageOps.fit(photo, (4 * TINY_SIDE, 4 * TINY_SIDE))
    for copy in range(copies):
        # The name goes inside the file too: then even copies of a flat picture differ.
        name = f"{number:05d}-{copy:05d}"
        if tiny:
            text = PngImagePlugin.PngInfo()
            text.add_text("Title", name)
            _varied(photo, copy, 1).reduce(4).save(folder / f"{name}.png", pnginfo=text)
        else:
            _varied(photo, copy, _BLOCK).save(folder / f"{name}.jpg", comment=name, **settings)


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
    parser = argparse.ArgumentParser(description="Make a workload, and print its folder.")
    parser.add_argument("photos", type=Path)
    parser.add_argument("count", type=int)
    parser.add_argument("--tiny", action="store_true", help="PNGs of 32x32")
    parser.add_argument("--work", type=Path, default=WORK, help=f"(default: {WORK})")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("the count must be at least 1")
    print(make_workload(args.photos, args.count, tiny=args.tiny, work=args.work))


if __name__ == "__main__":
    main()
