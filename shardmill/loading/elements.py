"""One serialized record as the keys of `load`, in NumPy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from shardmill.inspecting.pixels import BadImage, decode_file
from shardmill.loading import source as keys
from shardmill.loading.array_geometry import Fitting
from shardmill.loading.options import LoadOptions, check_boxes, check_keys, fit_for
from shardmill.loading.source import StoredSplit
from shardmill.loading.wide_numbers import LARGEST_EXACT, MISSING, rounding_fault, wide_columns
from shardmill.model.box_formats import STORED_FORMAT, converted, points_converted
from shardmill.model.errors import DataError, UsageError
from shardmill.records import features as f
from shardmill.records.example import parse_example

Element = dict[str, Any]

_DTYPES: dict[str, Any] = {"int64": np.int64, "float": np.float32, "bytes": object}


class ElementMaker:
    """Decodes only what the options ask for. Raises `UsageError` if they do not suit."""

    def __init__(self, source: StoredSplit, options: LoadOptions) -> None:
        check_keys(options.keys or (), source.keys, source.name)
        check_boxes(source, options)
        if options.height and source.metadata.image is None:
            raise UsageError(f"There are no images in {source.name}. Drop size=.")
        self._source, self._options = source, options
        self.keys = options.keys or source.keys
        self._schema = source.metadata.features
        self._has_boxes = not {*source.per_box, keys.NUM_BOXES}.isdisjoint(self.keys)
        self._shapes = set(source.shapes).intersection(self.keys)
        self._wide = wide_columns(source, self.keys)
        self._columns = {key: source.columns[key] for key in self.keys if key in source.columns}

    def __call__(self, serialized: bytes) -> Element:
        """Raises `BadImage` or `ValueError` for a record that a build cannot have written."""
        features, shown = parse_example(serialized), self.keys
        element = {key: self._column(key, c, features) for key, c in self._columns.items()}
        if keys.ID in shown:
            element[keys.ID] = self._values(features, f.ID)[0]
        if keys.LABEL in shown:
            element[keys.LABEL] = self._label(self._values(features, f.LABEL))
        if image := self._source.metadata.image:
            sides = self._values(features, f.HEIGHT)[0], self._values(features, f.WIDTH)[0]
            fitting = self._fitting(sides)
            if keys.IMAGE in shown:
                pixels = _decoded(
                    self._values(features, f.ENCODED)[0], image.encoding, sides, image.channels
                )
                element[keys.IMAGE] = fitting.image(pixels) if fitting else pixels
            if keys.MASK in shown:
                ids = _decoded(self._values(features, f.MASK)[0], "png", sides, 1)
                ignore = keys.DEFAULT_IGNORE if image.mask_ignore is None else image.mask_ignore
                element[keys.MASK] = fitting.mask(ids, ignore) if fitting else ids
            if self._has_boxes:
                element |= self._boxes(features, sides, fitting)
        elif self._has_boxes:
            element |= self._boxes(features, (1, 1), None)
        return {key: element[key] for key in shown}

    def _values(self, features: Element, name: str) -> list[Any]:
        values: list[Any] = features[self._schema[name].key]
        return values

    def _fitting(self, sides: tuple[int, int]) -> Fitting | None:
        height, width = self._options.height, self._options.width
        if not (height and width) or (height, width) == sides:
            return None
        return Fitting.of(sides, (height, width), fit_for(self._source, self._options))

    def _label(self, values: list[Any]) -> Any:
        kind = self._schema.label_kind
        if kind != "multi":
            return np.float32(values[0]) if kind == "float" else np.int64(values[0])
        if not (classes := len(self._source.metadata.classes)):
            return np.array(values, np.int64)
        hot = np.zeros(classes, np.float32)
        hot[[value for value in values if value >= 0]] = 1
        return hot

    def _boxes(self, features: Element, sides: tuple[int, int], fitting: Fitting | None) -> Element:
        corners = [self._values(features, name) for name in keys.CORNERS]
        boxes = np.array(corners, np.float32).T.copy()
        kept: Any = slice(None)
        shapes = {}
        if keys.INSTANCE_MASKS in self._shapes:
            shapes[keys.INSTANCE_MASKS] = self._masks(features, sides, fitting)
        if fitting:
            (boxes, kept), sides = fitting.boxes(boxes), tuple(fitting.result.tolist())
        if self._options.box_format != STORED_FORMAT:
            boxes = np.stack(converted(list(boxes.T), self._options.box_format, *sides), axis=1)
        if keys.KEYPOINTS in self._shapes:
            shapes[keys.KEYPOINTS] = self._points(features, sides, fitting)
        lists = {key: values[kept] for key, values in {keys.BOXES: boxes, **shapes}.items()}
        for key in (keys.BOX_LABELS, keys.IS_CROWD):
            lists[key] = np.array(self._values(features, keys.AS_STORED[key]), np.int64)[kept]
        count, most = len(lists[keys.BOXES]), self._options.max_boxes
        if most and count > most:
            raise UsageError(f"An image has {count} boxes, more than max_boxes={most}. Raise it.")
        if most:
            lists = {key: _padded(key, values, most) for key, values in lists.items()}
        return lists | {keys.NUM_BOXES: np.int64(count)}

    def _masks(self, features: Element, sides: tuple[int, int], fitting: Fitting | None) -> Any:
        masks = [_decoded(png, "png", sides, 1) for png in self._values(features, f.INSTANCE_MASK)]
        if fitting:
            masks, sides = [fitting.mask(m, 0) for m in masks], tuple(fitting.result.tolist())
        return np.array(masks, np.uint8).reshape(-1, *sides)

    def _points(self, features: Element, sides: tuple[int, int], fitting: Fitting | None) -> Any:
        described = self._source.metadata.keypoints
        assert described
        points = np.array([self._values(features, name) for name in f.PER_POINT], np.float32)
        points = points.T.reshape(-1, len(described.names), 3)
        numbers = np.moveaxis(fitting.points(points) if fitting else points, 2, 0)
        return np.stack(points_converted(list(numbers), self._options.box_format, *sides), axis=2)

    def _column(self, key: str, column: f.Feature, features: Element) -> Any:
        values, dtype = features.get(column.key, ()), _DTYPES[column.dtype]
        if column.arity == "list":
            return np.array(values, dtype)
        if column.dtype == "bytes":
            return values[0] if values else b""
        if column.arity == "scalar" or column.dtype == "float":
            return dtype(values[0] if values else math.nan)
        if key in self._wide:
            return np.int64(values[0] if values else MISSING)
        if values and abs(values[0]) > LARGEST_EXACT:
            raise DataError(rounding_fault(key, self._source, "Read it with shardmill.open"))
        return np.float64(values[0] if values else math.nan)


def _decoded(
    data: bytes, encoding: str, sides: tuple[int, int], channels: int
) -> NDArray[np.uint8]:
    """Returns a writable array, with the pixels that `load` gives."""
    pixels: NDArray[np.uint8]
    if encoding == "raw":
        pixels = np.frombuffer(bytearray(data), np.uint8)
    elif encoding == "jpeg":
        colours = "RGB" if channels == 3 else "GRAY"
        pixels = simplejpeg.decode_jpeg(data, colours, fastdct=False, fastupsample=False)
    else:
        pixels = np.array(decode_file(data))
    if pixels.size != sides[0] * sides[1] * channels:
        raise BadImage("has another size than the record states")
    return pixels.reshape(*sides, channels)


def _padded(key: str, values: NDArray[Any], length: int) -> NDArray[Any]:
    whole = values.dtype.kind == "i" and key != keys.IS_CROWD
    filler = b"" if values.dtype == object else -1 if whole else 0
    padded = np.empty((length, *values.shape[1:]), values.dtype)
    padded[len(values) :] = filler
    padded[: len(values)] = values
    return padded


def pad_to_longest(elements: Sequence[Mapping[str, Any]]) -> list[Element]:
    """Returns the elements with their boxes and lists padded as in a batch of `load`."""
    padded = [dict(element) for element in elements]
    for key, first in elements[0].items():
        if not isinstance(first, np.ndarray) or not first.ndim:
            continue
        shapes = {element[key].shape for element in elements}
        # Of what each object has, the first axis is the objects'.
        is_list = key in (keys.INSTANCE_MASKS, keys.KEYPOINTS) and len({s[1:] for s in shapes}) == 1
        if len(shapes) > 1 and not is_list and (first.ndim > 2 or key in (keys.IMAGE, keys.MASK)):
            raise UsageError(
                "These images differ in size, so they cannot be batched as they are. Give "
                "data_source a size= (as in size=224) to resize them."
            )
        for element in padded if len(shapes) > 1 else ():
            element[key] = _padded(key, element[key], max(shapes)[0])
    return padded


def collate(elements: Sequence[Mapping[str, Any]]) -> Element:
    """Returns elements of a data source as one batch of NumPy arrays, padded as `load` pads."""
    if not isinstance(elements[0], Mapping):
        raise UsageError(
            f"collate batches dicts, and transform= returned a {type(elements[0]).__name__}. "
            "Return a dict, or use your loader's own collation."
        )
    padded = pad_to_longest(elements)
    return {
        # NumPy's own strings would drop a last byte of 0.
        key: np.array(
            [element[key] for element in padded], object if isinstance(first, bytes) else None
        )
        for key, first in padded[0].items()
    }
