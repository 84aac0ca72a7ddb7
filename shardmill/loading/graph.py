"""Applying the graph that the tf.Transform stage saved, with TensorFlow alone."""

from __future__ import annotations

import tempfile
from typing import Any

from shardmill.loading import colour
from shardmill.loading import source as keys
from shardmill.loading.parsing import Batch, fill_missing
from shardmill.loading.source import StoredSplit
from shardmill.model.errors import DataError, UsageError
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.storage import Location, locate
from shardmill.versions import layout

tf = import_tensorflow()

SAVED_MODEL = "transform_fn"  # tf.Transform's name for the graph's folder and for its function
DEFAULT_FUNCTION = "default"

# A graph's lookup tables end with its Python object, and an iterator does not hold on to that.
_loaded: dict[str, Any] = {}


class SavedGraph:
    """A fitted `preprocessing_fn`. `Metadata.transform` describes its inputs and outputs."""

    def __init__(self, source: StoredSplit) -> None:
        if source.version is None or source.metadata.transform is None:
            raise UsageError(
                f"No preprocessing was fitted for {source.name}. Build it with --transform or "
                "--preprocessing-fn, or drop transformed=True."
            )
        self._source = source
        self._fitted = source.metadata.transform
        self.inputs: tuple[str, ...] = tuple(self._fitted["inputs"])
        self.outputs: tuple[str, ...] = tuple(self._fitted["outputs"])
        digest = self._fitted["sha256"]
        if digest not in _loaded:
            _loaded[digest] = _load(source.version.folder / layout.TRANSFORM / SAVED_MODEL)
        self._function = getattr(_loaded[digest], SAVED_MODEL)

    def check_size(self, sides: tuple[int | None, int | None]) -> None:
        """Raises `UsageError` if the graph cannot take pictures of this height and width."""
        if self._fitted["function"] == DEFAULT_FUNCTION:
            return
        for key in {keys.IMAGE, keys.MASK} & set(self.inputs):
            height, width = self._fitted["inputs"][key]["shape"][1:3]
            if not tf.TensorShape(sides).is_compatible_with([height, width]):
                raise UsageError(
                    f"The saved graph takes images as they are stored, {width}x{height}. "
                    "Drop size=, or resize in the preprocessing_fn and build again."
                )

    def apply(self, batch: Batch) -> Batch:
        """Returns the graph's outputs, as the function returned them before they were saved."""
        described = self._fitted["inputs"]
        own = {}
        if self._fitted["function"] == DEFAULT_FUNCTION and keys.IMAGE in described:
            sides = described[keys.IMAGE]["shape"][1:]
            if None in sides or batch[keys.IMAGE].shape[1:].as_list() != sides:
                # The graph is tied to one size or to none. The same arithmetic keeps any size.
                own[keys.IMAGE] = colour.normalize(batch[keys.IMAGE], "dataset", self._source)
                no_images = tf.zeros([0, *(side or 1 for side in sides)], tf.uint8)
                batch = batch | {keys.IMAGE: no_images}
        outputs = self._function(graph_inputs(batch, self._source, described))
        return {k: _restored(outputs[k], d) for k, d in self._fitted["outputs"].items()} | own


def graph_inputs(batch: Batch, source: StoredSplit, described: dict[str, Any]) -> Batch:
    """Returns the `described` inputs of a graph, from a batch with nothing filled or padded."""
    filled = fill_missing(batch, source)
    inputs = {}
    for key, form in described.items():
        value = batch[key] if form["ragged"] else filled[key]
        needs_rows = form["ragged"] and isinstance(value, tf.Tensor)
        inputs[key] = to_ragged(value, form["shape"]) if needs_rows else value
    return inputs


def to_ragged(dense: Any, shape: list[int | None]) -> Any:
    """Returns a dense batch as a ragged one, since tf.Transform has no other for unknown sizes.

    It is ragged up to the last None of `shape`.
    """
    ragged_rank = max(axis for axis, side in enumerate(shape) if side is None)
    sides = tf.shape(dense, tf.int64)
    rows = tf.math.cumprod(sides)
    values = tf.reshape(dense, [rows[ragged_rank], *shape[ragged_rank + 1 :]])
    splits = [tf.range(rows[axis] + 1) * sides[axis + 1] for axis in range(ragged_rank)]
    return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)


def _restored(value: Any, described: dict[str, Any]) -> Any:
    returned = described.get("returned")
    if returned is None:
        return value
    if described["ragged"] and not returned["ragged"]:
        value = tf.ensure_shape(value.to_tensor(), returned["shape"])
    # Floats stay float32: what float64 had beyond that is gone.
    return value if value.dtype.is_floating else tf.cast(value, returned["dtype"])


def _load(folder: Location) -> Any:
    try:
        if folder.is_local:
            return tf.saved_model.load(folder.path)
        with tempfile.TemporaryDirectory(prefix="shardmill-graph-") as copy:
            for name, _ in folder.walk():
                if ".." not in name.split("/"):
                    (locate(copy) / name).write_bytes((folder / name).read_bytes())
            return tf.saved_model.load(copy)
    except (OSError, tf.errors.OpError) as error:
        raise DataError(
            f"The saved graph in {folder} cannot be loaded ({str(error).strip()}). "
            "Restore it, or build the dataset again with --full."
        ) from None
