"""The job that every peer is given, and the Pillow code for those that leave pixels to users."""

from __future__ import annotations

import argparse
import io
import os
from dataclasses import dataclass

QUALITY = 90


@dataclass(frozen=True)
class Job:
    """Class folders in `source` become TFRecords in `output`. A `size` of 0 keeps the size."""

    source: str
    output: str
    size: int
    cores: int

    @staticmethod
    def from_arguments() -> Job:
        parser = argparse.ArgumentParser(description=Job.__doc__)
        parser.add_argument("source", type=os.path.abspath)
        parser.add_argument("output", type=os.path.abspath)
        parser.add_argument("--size", type=int, required=True)
        parser.add_argument("--cores", type=int, required=True)
        job = Job(**vars(parser.parse_args()))
        os.makedirs(job.output, exist_ok=True)
        return job

    def classes(self) -> list[str]:
        return sorted(os.listdir(self.source))

    def rows(self) -> list[tuple[str, int]]:
        """Returns each image's path and class id."""
        return [
            (entry.path, label)
            for label, name in enumerate(self.classes())
            for entry in os.scandir(os.path.join(self.source, name))
        ]


def to_jpeg(path: str, size: int) -> bytes:
    """Returns the centre crop of an image, by the fastest way in Pillow that keeps its quality."""
    from PIL import Image, ImageOps  # not in every peer's environment

    with Image.open(path) as image:
        if size:
            image.draft("RGB", (2 * size, 2 * size))
        picture = image if image.mode == "RGB" else image.convert("RGB")
        if size:
            picture = ImageOps.fit(picture, (size, size), Image.Resampling.BICUBIC)
        encoded = io.BytesIO()
        picture.save(encoded, "JPEG", quality=QUALITY)
    return encoded.getvalue()


def to_features(row: tuple[str, int], size: int) -> dict[str, tuple[bytes | int, str]]:
    """Returns a record as the `tfrecord` package takes it, which spares importing TensorFlow."""
    path, label = row
    return {
        "image/encoded": (to_jpeg(path, size), "byte"),
        "image/filename": (os.fsencode(os.path.basename(path)), "byte"),
        "image/class/label": (label, "int"),
    }
