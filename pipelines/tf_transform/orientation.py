"""A file's EXIF orientation, read and applied in TensorFlow's graph, whose decoders ignore it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from shardmill.imaging.geometry import TURNS

_ORIENTATION_TAG = 0x0112
_LONG = 4  # the type of a tag with four bytes
_EXIF_PREFIX = b"Exif\0\0"
_APP1, _START_OF_SCAN, _FILL = 0xE1, 0xDA, 0xFF


class FileBytes:
    """One file as a string tensor. Reading beyond its end gives nonsense, and no error."""

    def __init__(self, data: Any) -> None:
        self._bytes = tf.io.decode_raw(tf.strings.join([data, b"\0"]), tf.uint8)
        self.size = tf.size(self._bytes, tf.int64) - 1

    def number(self, start: Any, size: int = 1, little_endian: Any = False) -> Any:
        """`start` may be one place or a list of them."""
        powers = tf.constant([256**place for place in range(size)], tf.int64)
        powers = tf.where(little_endian, powers, powers[::-1])
        return tf.reduce_sum(self._at(start, size) * powers, axis=-1)

    def has(self, start: Any, text: bytes) -> Any:
        return tf.reduce_all(self._at(start, len(text)) == list(text))

    def _at(self, start: Any, size: int) -> Any:
        places = tf.cast(start, tf.int64)[..., None] + tf.range(size, dtype=tf.int64)
        return tf.cast(tf.gather(self._bytes, tf.minimum(places, self.size)), tf.int64)


def upright(pixels: Any, file: FileBytes) -> Any:
    """Returns the file's decoded `pixels` as a viewer shows them."""
    swap, mirror_x, mirror_y = tf.unstack(tf.constant(list(TURNS.values()))[_orientation(file) - 1])
    pixels = tf.cond(swap, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    pixels = tf.cond(mirror_x, lambda: pixels[:, ::-1], lambda: pixels)
    return tf.cond(mirror_y, lambda: pixels[::-1], lambda: pixels)


def _orientation(file: FileBytes) -> Any:
    finders = {b"\xff\xd8": _in_jpeg, b"\x89PNG": png_chunk, b"RIFF": _in_webp}
    cases = [(file.has(0, start), lambda find=find: find(file)) for start, find in finders.items()]
    tiff = tf.case(cases, lambda: file.size)
    tiff += tf.cast(file.has(tiff, _EXIF_PREFIX), tf.int64) * len(_EXIF_PREFIX)
    little = file.has(tiff, b"II")
    directory = tiff + file.number(tiff + 4, 4, little)
    entries = directory + 2 + 12 * tf.range(file.number(directory, 2, little))
    is_long = file.number(entries + 2, 2, little) == _LONG
    values = tf.where(
        is_long, file.number(entries + 8, 4, little), file.number(entries + 8, 2, little)
    )
    stated = (file.number(entries, 2, little) == _ORIENTATION_TAG) & (values <= len(TURNS))
    return tf.reduce_max(tf.concat([tf.where(stated, values, 1), [1]], axis=0))


def _first_part(
    file: FileBytes, start: int, is_wanted: Callable[[Any], Any], length: Callable[[Any], Any]
) -> Any:
    """Walks from part to part. Returns where the wanted one starts, or a place beyond the end."""
    (found,) = tf.while_loop(
        lambda at: (at < file.size) & ~is_wanted(at),
        lambda at: (at + length(at),),
        (tf.constant(start, tf.int64),),
    )
    return found


def _in_jpeg(file: FileBytes) -> Any:
    def length(at: Any) -> Any:
        marker = file.number(at + 1)
        is_stray = (file.number(at) != _FILL) | (marker == _FILL)
        whole = tf.where(marker == _START_OF_SCAN, file.size, 2 + file.number(at + 2, 2))
        return tf.where(is_stray, tf.constant(1, tf.int64), whole)

    def is_exif(at: Any) -> Any:
        return file.has(at, bytes([_FILL, _APP1])) & file.has(at + 4, _EXIF_PREFIX)

    return _first_part(file, 2, is_exif, length) + 4


def png_chunk(file: FileBytes, kind: bytes = b"eXIf") -> Any:
    """Returns where the content of such a chunk starts, or a place beyond the end."""

    def length(at: Any) -> Any:
        return 12 + file.number(at, 4)

    return _first_part(file, 8, lambda at: file.has(at + 4, kind), length) + 8


def _in_webp(file: FileBytes) -> Any:
    def length(at: Any) -> Any:
        return 8 + (file.number(at + 4, 4, little_endian=True) + 1) // 2 * 2

    return _first_part(file, 12, lambda at: file.has(at, b"EXIF"), length) + 8
