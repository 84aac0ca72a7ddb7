"""What a sound record is. TensorFlow parses and decodes a batch, and NumPy looks at the values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.model.keypoints import UNLABELLED, VISIBLE
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records import features as keys
from shardmill.records.features import Feature
from shardmill.validation.expectations import Expectations
from shardmill.validation.stored_images import Shapes, decoded_shapes
from shardmill.versions.metadata import StoredImage
from shardmill.versions.validated import image_mark

tf = import_tensorflow()

_DTYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}


@lru_cache(maxsize=8)
def _parser(single: tuple[Feature, ...], lists: tuple[Feature, ...]) -> Callable[..., Any]:
    """The operation behind tf.io.parse_example, which takes milliseconds to wrap its results."""
    nothing = {name: tf.constant([], dtype) for name, dtype in _DTYPES.items()}
    return partial(
        tf.raw_ops.ParseExampleV2,
        names=nothing["bytes"],
        sparse_keys=nothing["bytes"],
        num_sparse=0,
        sparse_types=[],
        dense_keys=tf.constant([feature.key for feature in single], tf.string),
        dense_defaults=[nothing[feature.dtype] for feature in single],
        dense_shapes=[[]] * len(single),
        ragged_keys=tf.constant([feature.key for feature in lists], tf.string),
        ragged_value_types=[_DTYPES[feature.dtype] for feature in lists],
        ragged_split_types=[tf.int64] * len(lists),
    )


class ParsedBatch:
    """Serialized Examples. One that cannot be parsed or decoded raises `tf.errors.OpError`."""

    def __init__(self, serialized: Any, expected: Expectations) -> None:
        self._expected = expected
        single = tuple(feature for feature in expected.schema if feature.arity == "scalar")
        lists = tuple(feature for feature in expected.schema if feature.arity != "scalar")
        parsed = _parser(single, lists)(serialized=serialized)
        values = [*parsed.dense_values, *parsed.ragged_values]
        self._tensors = dict(zip(single + lists, values, strict=True))
        splits = zip(lists, parsed.ragged_row_splits, strict=True)
        self._lengths = {feature: np.diff(ends.numpy()) for feature, ends in splits}

    def _tensor(self, name: str) -> Any:
        return self._tensors[self._expected.schema[name]]

    def _values(self, name: str) -> NDArray[Any]:
        return np.asarray(self._tensor(name))

    def faults(self, validated: Mapping[int, bytes]) -> list[str]:
        """Returns what is wrong with any of the records.

        An image is not decoded if its `image_mark` is the one that `validated` has for its place.
        """
        schema, image = self._expected.schema, self._expected.image
        found = {"its id is empty": self._values(keys.ID) == b""}
        for feature, lengths in self._lengths.items():
            if feature.arity == "optional":
                found[f"{feature.key} has several values"] = lengths > 1
        found |= self._label_faults()
        if keys.XMIN in schema:
            found |= self._box_faults()
        if image is not None:
            found |= self._image_faults(image, validated)
        return [fault for fault, where in found.items() if np.any(where)]

    def _label_faults(self) -> dict[str, Any]:
        schema, count = self._expected.schema, self._expected.class_count
        if schema.label_kind not in ("class", "multi"):
            return {}
        labels = self._values(keys.LABEL)
        least = keys.NO_LABEL if schema.label_kind == "class" else 0
        found = {
            f"its label is not among the {count} classes": (labels < least) | (labels >= count)
        }
        if schema.label_kind == "multi":
            ids, names = (self._lengths[schema[name]] for name in (keys.LABEL, keys.LABEL_TEXT))
            found["its labels and their names differ in number"] = ids != names
        return found

    def _box_faults(self) -> dict[str, Any]:
        schema, count = self._expected.schema, self._expected.class_count
        points = len(self._expected.keypoints.names) if self._expected.keypoints else 0
        boxes = self._lengths[schema[keys.XMIN]]
        if any(
            (self._lengths[feature] != boxes * (points if name in keys.PER_POINT else 1)).any()
            for name, feature in schema.standard.items()
            if name.startswith("image/object/")
        ):
            return {"its box lists differ in length": True}
        xmin, ymin, xmax, ymax = map(self._values, (keys.XMIN, keys.YMIN, keys.XMAX, keys.YMAX))
        labels = self._values(keys.BOX_LABEL)
        return {
            # Written so that NaN fails.
            "a box lies outside 0 to 1": ~((xmin >= 0) & (ymin >= 0) & (xmax <= 1) & (ymax <= 1)),
            "a box is empty or inverted": (xmin >= xmax) | (ymin >= ymax),
            f"a box's class is not from 1 to {count - 1}": (labels < 1) | (labels >= count),
        } | (self._point_faults(points) if points else {})

    def _point_faults(self, points: int) -> dict[str, Any]:
        y, x, seen = (self._values(name).reshape(-1, points) for name in keys.PER_POINT)
        return {
            "a keypoint lies outside 0 to 1": ~((x >= 0) & (y >= 0) & (x <= 1) & (y <= 1)),
            "a keypoint's visibility is not 0, 1 or 2": (seen < UNLABELLED) | (seen > VISIBLE),
            "an object has another number of labelled keypoints than it states": (
                self._values(keys.POINT_COUNT) != (seen != UNLABELLED).sum(axis=1)
            ),
        }

    def _undecoded(self, stated: Shapes, validated: Mapping[int, bytes]) -> NDArray[np.intp]:
        undecoded = np.ones(len(stated), np.bool_)
        images, sides = self._values(keys.ENCODED) if validated else (), stated[:, :2].tolist()
        for place, mark in validated.items():
            undecoded[place] = image_mark(sha256(images[place]).digest(), *sides[place]) != mark
        return np.flatnonzero(undecoded)

    def _image_faults(self, image: StoredImage, validated: Mapping[int, bytes]) -> dict[str, Any]:
        sides = [self._values(name) for name in (keys.HEIGHT, keys.WIDTH, keys.CHANNELS)]
        stated, encoded = np.stack(sides, axis=1), self._tensor(keys.ENCODED)
        shapes = decoded_shapes(image.encoding, encoded, stated, self._undecoded(stated, validated))
        wanted = (image.height, image.width, image.channels)
        found = {
            f"its format is not {image.encoding}": (
                self._values(keys.FORMAT) != image.encoding.encode()
            ),
            "its image has another shape than it states": (stated != shapes) | (stated < 1),
            "its image has another shape than the dataset's": [
                side != length for side, length in zip(sides, wanted, strict=True) if length
            ],
        }
        schema = self._expected.schema
        if keys.MASK in schema:
            fault = "its mask is not one channel of its image's size"
            found[fault] = self._are_other_masks(keys.MASK, stated)
        if keys.INSTANCE_MASK in schema:
            each = stated.repeat(self._lengths[schema[keys.INSTANCE_MASK]], axis=0)
            fault = "an object's mask is not one channel of its image's size"
            found[fault] = self._are_other_masks(keys.INSTANCE_MASK, each)
        return found

    def _are_other_masks(self, name: str, images: Shapes) -> bool:
        flat = images.copy()
        flat[:, 2] = 1
        masks = decoded_shapes("png", self._tensor(name), flat, np.arange(len(flat)))
        return bool((masks != flat).any())
