"""From an image file, the saved graph makes the pixels that a build stores."""

import io

import numpy as np
import pytest
from PIL import Image

from shardmill.imaging.prepare import accept, prepare_images
from shardmill.options import ImageOptions
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records.features import make_schema
from shardmill.versions.metadata import Metadata, StoredImage
from tests.loading.handmade import noise

tf = import_tensorflow()

from shardmill.pipelines.tf_transform.serving import image_preparer  # noqa: E402


def file(format, size=(61, 40), mode="RGB", orientation=None, **options):
    picture = (
        Image.fromarray(noise(1, 4, 5, 4)).convert(mode).resize(size, Image.Resampling.BICUBIC)
    )
    if orientation:
        options["exif"] = exif = Image.Exif()
        exif[0x010F], exif[0x0112] = "maker", orientation
        exif.endian = "<>"[orientation % 2]
    picture.save(saved := io.BytesIO(), format, **options)
    return saved.getvalue()


def twelve_bits():
    Image.fromarray(noise(2, 30, 30, 1)[..., 0].astype(np.uint16) * 16).save(
        saved := io.BytesIO(), "PNG"
    )
    return saved.getvalue()


FILES = {
    **{f"jpeg, orientation {n}": file("JPEG", orientation=n) for n in range(10)},
    "small": file("JPEG", (9, 14)),
    "grey": file("JPEG", mode="L"),
    "cmyk": file("JPEG", mode="CMYK"),
    "turned png with alpha": file("PNG", mode="RGBA", orientation=6),
    "palette": file("PNG", mode="P", transparency=0),
    "1 bit": file("PNG", mode="1"),
    "4 bits": file("PNG", mode="P", bits=4),
    "12 bits": twelve_bits(),
    "turned webp with alpha": file("WEBP", mode="RGBA", orientation=7, lossless=True),
    "webp": file("WEBP"),
    "gif": file("GIF"),
    "bmp": file("BMP"),
}


def preparer(options, **schema):
    image = StoredImage(options.get("encoding", "jpeg"), options.get("channels", 3))
    return image_preparer(Metadata(make_schema(**schema), image=image, options=options))


def as_built(data, options, annotated=False):
    resolved = ImageOptions(**options).resolved(annotated=annotated)
    (prepared,) = prepare_images([accept(data, resolved)], resolved)
    return np.atleast_3d(Image.open(io.BytesIO(prepared.encoded))).astype(int)


@pytest.mark.parametrize(
    ("options", "mean"),
    [
        ({"size": "24x18", "encoding": "png"}, 0.5),
        (
            {"size": 33, "encoding": "png", "channels": 1, "background": "#2060c0", "boxes": True},
            0.5,
        ),
        ({"size": 16, "encoding": "png", "fit": "shortest"}, 0.5),
        ({"size": 32, "fit": "stretch", "quality": 95}, 2),
    ],
)
def test_pixels_agree_with_the_build(options, mean):
    boxes = options.pop("boxes", False)
    prepare = preparer(options, boxes=boxes)
    for name, data in FILES.items():
        found, expected = prepare([data]).numpy()[0], as_built(data, options, boxes)
        assert found.shape == expected.shape, name
        assert np.abs(found - expected).mean() < mean, name


def test_without_a_size_a_jpeg_is_exact_and_a_batch_needs_one_size():
    prepare, jpeg = preparer({}), FILES["jpeg, orientation 1"]
    assert np.array_equal(prepare([jpeg, jpeg]), [as_built(jpeg, {})] * 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="one at a time"):
        prepare([jpeg, FILES["small"]])
    for damaged in (b"", b"no image", jpeg[:30], jpeg[:-200]):
        with pytest.raises(tf.errors.InvalidArgumentError):
            prepare([damaged])


def test_every_kind_of_png_agrees_with_the_build(data):
    options = {"encoding": "png", "background": "#2060c0"}
    prepare, files = preparer(options), sorted(data.glob("pngsuite/**/[!x]*.png"))
    assert len(files) > 100
    off = {
        path.name: np.abs(prepare([png]).numpy()[0] - as_built(png, options)).mean()
        for path in files
        if (png := path.read_bytes())
    }
    assert {name: mean for name, mean in off.items() if mean > 1} == {}
