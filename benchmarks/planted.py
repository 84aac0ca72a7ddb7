"""The alterations that the benchmarks and tests of dataset health plant among photos."""

import random
from collections.abc import Callable
from functools import partial

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

Change = Callable[[Image.Image], Image.Image]


def cropped(
    left: float, top: float, right: float, bottom: float, photo: Image.Image
) -> Image.Image:
    width, height = photo.size
    return photo.crop((width * left, height * top, width * (1 - right), height * (1 - bottom)))


def cropped_anywhere(photo: Image.Image) -> Image.Image:
    chance = random.Random(photo.tobytes()[:999])
    left, top = chance.uniform(0, 0.1), chance.uniform(0, 0.1)
    return cropped(left, top, 0.1 - left, 0.1 - top, photo)


def hue_turned(degrees: int, photo: Image.Image) -> Image.Image:
    hue, *others = photo.convert("HSV").split()
    turned = hue.point(lambda level: (level + degrees * 256 // 360) % 256)
    return Image.merge("HSV", (turned, *others)).convert("RGB")


def watermarked(photo: Image.Image) -> Image.Image:
    marked, font = photo.copy(), ImageFont.load_default(photo.width // 11)
    corner = photo.width * 0.97, photo.height * 0.97
    ImageDraw.Draw(marked).text(
        corner, "© example", "white", font, "rs", stroke_width=2, stroke_fill="black"
    )
    return marked


COPIES: dict[str, Change] = {
    "Mirrored": ImageOps.mirror,
    "10% cropped, anywhere": cropped_anywhere,
    "10% cropped from each side": partial(cropped, 0.1, 0.1, 0.1, 0.1),
    "Hue turned by 30°": partial(hue_turned, 30),
    "Hue turned by 120°": partial(hue_turned, 120),
    "Watermarked": watermarked,
}
# Each with the issue that it should be listed for.
FAULTS: dict[str, tuple[str, Change]] = {
    "Blurred, by 0.75% of the width": (
        "blurry",
        lambda photo: photo.filter(ImageFilter.GaussianBlur(photo.width * 0.0075)),
    ),
    "30% as bright": ("dark", lambda photo: ImageEnhance.Brightness(photo).enhance(0.3)),
    "Washed out, with 60% white": ("bright", lambda photo: photo.point(lambda v: 153 + v * 0.4)),
    "25% of the contrast": ("flat", lambda photo: ImageEnhance.Contrast(photo).enhance(0.25)),
}
