"""Working out which feature of other people's records is the image, and how it is stored."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardmill.inspecting.pixels import (
    BadImage,
    Features,
    ImageStorage,
    only_bytes,
    open_file,
    usual_range,
)
from shardmill.inspecting.tensors import parse_tensor
from shardmill.model.errors import UsageError
from shardmill.records import features as keys
from shardmill.records.features import DType

SeenShape = tuple[int | None, int | None, int | None]

_IMAGE_WORD = re.compile(r"image|img|pixel|photo|picture|jpe?g|png|encoded|raw|^data$|^x$", re.I)
_OTHER_WORD = re.compile(
    r"mask|segment|label|annot|depth|class|name|path|format|sha\d|shape|text|(^|[/_])(id|key|url)$",
    re.I,
)
_FILE_WORD = re.compile(r"encoded$|jpe?g$|png$", re.I)
_BASE64 = re.compile(rb"[\w+/-]+={0,2}")
_FEWEST_PIXELS = 16  # in a feature that is suggested as an image


def find_image(
    dtypes: Mapping[str, DType], sample: Sequence[Features], shape: Sequence[int] | None
) -> ImageStorage | None:
    """Returns how the image is stored, if some feature holds image files or fits a shape.

    A shape is never guessed from a length. Raises `UsageError` if `shape` fits no feature.
    """
    candidates = _candidates(dtypes, sample)
    for key in candidates:
        files = sum(1 for _ in _headers(key, sample))
        filled = sum(any(features.get(key, ())) for features in sample)
        if files and files * 2 >= filled:
            return ImageStorage(key, "encoded")
        if storage := _as_pixels(key, dtypes, sample, shape):
            return storage
        # The image, though most or all of its values are damaged.
        meant = _rank(key) == 0 and (not filled or (_FILE_WORD.search(key) and shape is None))
        if files or (meant and dtypes[key] == "bytes" and not _says_raw(sample)):
            return ImageStorage(key, "encoded")
    if shape is not None and sample:
        sizes = ", ".join(f"{key} has {_length(sample[0], key):,}" for key in candidates[:4])
        raise UsageError(
            f"No feature fits the shape {tuple(shape)}, which has {math.prod(shape):,} values "
            f"({sizes or 'there is no feature that could'}). Give height, width and channels."
        )
    return None


def likely_pixels(dtypes: Mapping[str, DType], sample: Sequence[Features]) -> str | None:
    """Returns the feature that looks like pixels which only lack their shape."""
    for key in _candidates(dtypes, sample):
        if _rank(key) == 0 and _length(sample[0], key) >= _FEWEST_PIXELS:
            return key
    return None


class Looks:
    """The height, width and channels that any number of images share, and their file formats."""

    def __init__(self, image: ImageStorage | None) -> None:
        self.image = image
        self._shape: SeenShape | None = None
        self._formats: set[str] = set()

    def add(self, features: Features) -> None:
        shape = None
        if self.image and self.image.kind != "encoded":
            shape = self.image.stated_shape(features)
        elif self.image and (file := next(_headers(self.image.key, [features]), None)):
            self._formats.add(str(file.format).lower())
            channels = 3 if file.mode in ("P", "CMYK") else len(file.getbands())
            shape = file.height, file.width, channels
        if shape is not None:
            pairs = zip(self._shape or shape, shape, strict=True)
            height, width, depth = (old if old == new else None for old, new in pairs)
            self._shape = height, width, depth

    @property
    def shape(self) -> SeenShape:
        return self._shape or (None, None, None)

    @property
    def formats(self) -> str:
        """Those of the images that are files, such as `jpeg, png`."""
        return ", ".join(sorted(self._formats))


def size_keys(image_key: str, dtypes: Mapping[str, DType]) -> dict[str, str]:
    """Returns the stored keys of the height, width and channels, by their standard keys."""
    words = {
        keys.HEIGHT: ("height", "rows", "h"),
        keys.WIDTH: ("width", "cols", "columns", "w"),
        keys.CHANNELS: ("channels", "channel", "depth", "num_channels", "n_channels", "c"),
    }
    return {
        name: key
        for name, spellings in words.items()
        for key in [k for k in _beside(image_key, spellings, dtypes) if dtypes[k] == "int64"][:1]
    }


def _beside(image_key: str, words: Sequence[str], dtypes: Mapping[str, DType]) -> list[str]:
    """Returns the keys that say one of `words` about the image, the likeliest first."""
    group = image_key.rpartition("/")[0]
    prefixes = (f"{image_key}/", f"{image_key}_", f"{group}/", "image/", "image_", "img_", "")
    by_lower = {key.lower(): key for key in dtypes}
    names = (f"{prefix}{word}".lower() for prefix in prefixes for word in words)
    return [by_lower[name] for name in names if name in by_lower]


def _rank(key: str) -> int:
    return 2 if _OTHER_WORD.search(key) else 0 if _IMAGE_WORD.search(key) else 1


def _length(features: Features, key: str) -> int:
    values = features.get(key, ())
    return len(values[0]) if values and isinstance(values[0], bytes) else len(values)


def _candidates(dtypes: Mapping[str, DType], sample: Sequence[Features]) -> list[str]:
    """Returns the features that could be the image, by name and then by size."""
    sizes = {key: sum(_length(features, key) for features in sample) for key in dtypes}
    possible = [
        key
        for key, dtype in dtypes.items()
        if any(key in features for features in sample)
        and (
            all(len(features.get(key, ())) <= 1 for features in sample)
            if dtype == "bytes"
            else _rank(key) < 2 and any(_length(f, key) >= _FEWEST_PIXELS for f in sample)
        )
    ]
    # A mask is taken for the image only where nothing else is named like one.
    named = any(_rank(key) == 0 for key in possible)
    possible = [key for key in possible if not named or _rank(key) < 2]
    return sorted(possible, key=lambda key: (key != keys.ENCODED, _rank(key), -sizes[key], key))


def _says_raw(sample: Sequence[Features]) -> bool:
    return any(value in (b"raw", b"RAW") for f in sample for value in f.get(keys.FORMAT, ()))


def _headers(key: str, sample: Sequence[Features]) -> Iterator[Image.Image]:
    """Yields the values of a feature that are image files, not yet decoded."""
    for features in sample:
        with suppress(BadImage):
            yield open_file(only_bytes(features, key))


def _as_pixels(
    key: str, dtypes: Mapping[str, DType], sample: Sequence[Features], shape: Sequence[int] | None
) -> ImageStorage | None:
    """Returns the reading of a feature as pixels that fits the records, if one fits any."""
    fitting: Counter[ImageStorage] = Counter()
    readings = [
        *_as_tensor(key, sample),
        *(way for shaped in _shapes(key, dtypes, shape) for way in _readings(shaped, dtypes[key])),
    ]
    for features in sample:
        fitting.update([reading for reading in readings if _fits(reading, features)])
    if not fitting:
        return None
    # The stricter readings come first, and a few odd records do not hand the choice to a laxer one.
    best = next(reading for reading in readings if fitting[reading] * 2 > max(fitting.values()))
    if best.dtype == "uint8":
        return best
    values = np.concatenate([best.flat_pixels(f) for f in sample if _fits(best, f)])
    if best.kind == "raw" and best.dtype == "uint16":
        best = replace(best, dtype=_two_byte_type(values))
        values = values.view(best.dtype)
        # Any bytes pass for 16-bit numbers, so a given shape that is wrong by half would too.
        if shape is not None and best.dtype != "float16":
            return None
    return replace(best, value_range=usual_range(values))


def _two_byte_type(bits: NDArray[np.uint16]) -> str:
    """Returns `float16` or `int16` where the values are typical of that type, else `uint16`."""
    floats = bits[(bits & 0x7FFF) != 0].view(np.float16)
    if floats.size and np.isfinite(floats).all():
        sizes = np.abs(floats.astype(np.float32))
        most, signed = sizes.max(), floats.min() < 0 < floats.max()
        # Scaled to 1, left at 255, or centred. Whole numbers read so span many powers of two.
        usual = 0.25 <= most <= 256 if signed else 0.5 <= most <= 1 or 128 <= most <= 255
        # A dark picture reaches none of those, but still lies on the levels of an 8-bit one.
        levels = np.unique(sizes) * (255 if most <= 1 else 1)
        usual |= (
            8 <= levels.size <= levels[-1] <= 255 and np.abs(levels - levels.round()).max() < 0.1
        )
        if usual and np.median(sizes) * 64 >= most:
            return "float16"
    # As in a CT scan. Unsigned, it would be all but black and all but white, with no grey.
    whole = bits.view(np.int16)
    if -4096 <= whole.min() <= -512 and 0 < whole.max() < 8192 and (bits % 257).any():
        return "int16"
    return "uint16"


def _as_tensor(key: str, sample: Sequence[Features]) -> Iterator[ImageStorage]:
    """Yields the readings of a feature whose values `tf.io.serialize_tensor` wrote."""
    values = (value for features in sample for value in features.get(key, ())[:1])
    tensors = (parse_tensor(value) for value in values if isinstance(value, bytes))
    first = next((tensor for tensor in tensors if tensor is not None), None)
    # A small matrix is as likely to hold boxes, so its name has to speak for it.
    if first is not None and (_rank(key) == 0 or (_rank(key) == 1 and first.ndim == 3)):
        plain = ImageStorage(key, "tensor", first.dtype.name)
        yield replace(plain, channels=1) if first.ndim == 2 else plain
        yield replace(plain, channels_first=True)


def _has_channels_first(sides: Sequence[int]) -> bool:
    return len(sides) == 3 and sides[0] in (1, 3) and sides[2] > 4


def _shapes(
    key: str, dtypes: Mapping[str, DType], given: Sequence[int] | None
) -> Iterator[ImageStorage]:
    """Yields each place from which the shape could come."""
    plain, sizes = ImageStorage(key, "raw"), size_keys(key, dtypes)
    if given is not None:
        if _has_channels_first(given):
            plain, given = replace(plain, channels_first=True), (*given[1:], given[0])
        channels = given[2] if len(given) == 3 else None
        yield replace(plain, height=given[0], width=given[1], channels=channels)
        return
    if keys.HEIGHT in sizes and keys.WIDTH in sizes:
        yield replace(
            plain,
            height_key=sizes[keys.HEIGHT],
            width_key=sizes[keys.WIDTH],
            channels_key=sizes.get(keys.CHANNELS),
        )
    for shape_key in _beside(key, ("shape", "dims"), dtypes)[:1]:
        for packed in ("int32", "int64") if dtypes[shape_key] == "bytes" else (None,):
            stated = replace(plain, shape_key=shape_key, shape_dtype=packed)
            yield from (stated, replace(stated, channels_first=True))


def _readings(shaped: ImageStorage, dtype: DType) -> Iterator[ImageStorage]:
    """Yields each kind of pixel, with each number of channels where that is not stated."""
    if dtype == "bytes":
        wide = ("int32", "int64", "float32", "float64", "uint16")
        kinds = [replace(shaped, kind="base64"), *(replace(shaped, dtype=d) for d in wide), shaped]
    else:
        kinds = [replace(shaped, kind="numbers", dtype="float32" if dtype == "float" else "int64")]
    for kind in kinds:
        yield kind
        if not (shaped.channels or shaped.channels_key or shaped.channels_first):
            yield from (replace(kind, channels=channels) for channels in (1, 3, 4))


def _fits(reading: ImageStorage, features: Features) -> bool:
    shape = reading.stated_shape(features)
    if shape is None:
        return False
    as_stored = (shape[2], *shape[:2]) if reading.channels_first else shape
    if _has_channels_first(as_stored) != reading.channels_first:
        return False
    if reading.kind == "tensor":
        return True
    size, length = math.prod(shape), _length(features, reading.key)
    if reading.kind == "numbers":
        return length == size
    if reading.kind == "base64":
        data = features[reading.key][0] if length == 4 * math.ceil(size / 3) else None
        return isinstance(data, bytes) and bool(_BASE64.fullmatch(data))
    if length != size * np.dtype(reading.dtype).itemsize:
        return False
    if reading.dtype in ("uint8", "uint16"):
        return True
    try:
        values = reading.flat_pixels(features)
    except BadImage:
        return False
    # Bytes of one type, read as another, give values that no picture has.
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0].astype(np.float64))
        return not sizes.size or bool(sizes.max() < 2**16 and np.median(sizes) > 1e-6)
