import io

import numpy as np
import pytest
from PIL import Image

from shardmill.imaging.prepare import accept, prepare_images
from shardmill.model.rejections import Rejected
from shardmill.options import ImageOptions


@pytest.fixture(scope="session")
def prepare():
    def run(data, mask=None, **options):
        resolved = ImageOptions(**options).resolved()
        return prepare_images([accept(data, resolved, mask)], resolved)[0]

    return run


@pytest.fixture(scope="session")
def pixels(prepare):
    """Returns the stored pixels, as height x width x channels."""

    def run(data, **options):
        prepared = prepare(data, encoding="raw", **options)
        shape = prepared.facts.height, prepared.facts.width, -1
        return np.frombuffer(prepared.encoded, np.uint8).reshape(shape).astype(int)

    return run


@pytest.fixture(scope="session")
def rejection(prepare):
    def run(data, mask=None, **options):
        with pytest.raises(Rejected) as raised:
            prepare(data, mask, **options)
        return raised.value

    return run


@pytest.fixture(scope="session")
def saved():
    """Returns the bytes of an image or an array as Pillow saves it."""

    def run(image, format="PNG", **options):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image.save(file := io.BytesIO(), format, **options)
        return file.getvalue()

    return run


@pytest.fixture(scope="session")
def scene():
    """A smooth 96x64 picture that has no symmetry."""
    coarse = np.random.default_rng(0).integers(20, 220, (4, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((96, 64), Image.Resampling.BICUBIC)


@pytest.fixture(scope="session")
def turned_file(saved):
    """Returns a file whose pixels an EXIF orientation turns into the given upright image."""
    undo = Image.Transpose
    steps = {
        2: undo.FLIP_LEFT_RIGHT,
        3: undo.ROTATE_180,
        4: undo.FLIP_TOP_BOTTOM,
        5: undo.TRANSPOSE,
        6: undo.ROTATE_90,
        7: undo.TRANSVERSE,
        8: undo.ROTATE_270,
    }

    def run(image, orientation, format, **options):
        exif = Image.Exif()
        exif[0x0112] = orientation
        in_file = image.transpose(steps[orientation]) if orientation > 1 else image
        return saved(in_file, format, exif=exif, **options)

    return run
