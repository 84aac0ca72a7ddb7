"""Draws a small labelled sample: a folder for each kind of shape, and two broken files.

python examples/draw_sample.py FOLDER [IMAGES_FOR_EACH_CLASS]
"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

SHAPES = ("circle", "cross", "square", "triangle")


def draw(shape: str, chance: random.Random) -> Image.Image:
    """Returns a bright shape near the middle of a dark, cluttered picture of its own size."""

    def colour(low: int, high: int) -> tuple[int, ...]:
        return tuple(chance.randint(low, high) for _ in range(3))

    width, height = chance.randint(160, 220), chance.randint(160, 220)
    picture = Image.new("RGB", (width, height), colour(10, 70))
    pen = ImageDraw.Draw(picture)
    for _ in range(25):
        x, y = chance.randint(0, width), chance.randint(0, height)
        pen.circle((x, y), chance.randint(8, 30), fill=colour(10, 100))
    x, y = width / 2 + chance.randint(-14, 14), height / 2 + chance.randint(-14, 14)
    r, fill = chance.randint(38, 58), colour(140, 255)
    if shape == "circle":
        pen.circle((x, y), r, fill=fill)
    elif shape == "square":
        pen.rectangle((x - r, y - r, x + r, y + r), fill=fill)
    elif shape == "triangle":
        pen.polygon([(x, y - r), (x + r, y + r), (x - r, y + r)], fill=fill)
    else:
        pen.rectangle((x - r, y - r / 4, x + r, y + r / 4), fill=fill)
        pen.rectangle((x - r / 4, y - r, x + r / 4, y + r), fill=fill)
    return picture


def draw_sample(folder: Path, each: int = 100) -> None:
    chance = random.Random(0)
    for shape in SHAPES:
        (folder / shape).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            draw(shape, chance).save(folder / shape / f"{number:03d}.jpg", quality=92)
    whole = (folder / "circle" / "000.jpg").read_bytes()
    (folder / "circle" / "cut-short.jpg").write_bytes(whole[: len(whole) // 2])
    (folder / "square" / "not-an-image.jpg").write_text("<html>404 Not Found</html>\n")


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    draw_sample(Path(sys.argv[1]), *map(int, sys.argv[2:]))
