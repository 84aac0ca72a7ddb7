"""What a sound record is, as a TensorFlow graph over a batch of serialized Examples."""

from __future__ import annotations

from typing import Any

from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.records import features as keys
from shardmill.validation.stored_images import decode_all
from shardmill.validation.verdict import Expectations

tf = import_tensorflow()

_DTYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}


class RecordRules:
    """`apply` says which records break which rule. One that cannot be parsed or decoded raises."""

    def __init__(self, expected: Expectations) -> None:
        self._expected = expected
        self._schema = expected.schema
        self.channels = expected.image.channels if expected.image else 1
        signature = [tf.TensorSpec([None], tf.string), *[tf.TensorSpec([], tf.int32)] * 2]
        self.compiled = tf.function(self.apply, input_signature=signature, autograph=False)

    def apply(self, serialized: Any, stride: Any, first: Any) -> tuple[dict[str, Any], Any]:
        """Returns a boolean vector for each rule, and the pixels' sums from `decode_all`."""
        spec = {
            f.key: tf.io.FixedLenFeature([], _DTYPES[f.dtype])
            if f.arity == "scalar"
            else tf.io.RaggedFeature(_DTYPES[f.dtype])
            for f in self._schema
        }
        parsed = tf.io.parse_example(serialized, spec)
        values = {name: parsed[f.key] for name, f in self._schema.standard.items()}
        broken = {"its id is empty": tf.equal(values[keys.ID], "")}
        for feature in self._schema:
            if feature.arity == "optional":
                broken[f"{feature.key} has several values"] = parsed[feature.key].row_lengths() > 1
        broken |= self._label_rules(values)
        if keys.XMIN in values:
            broken |= self._box_rules(values)
        if self._expected.image is None:
            return broken, tf.zeros([3, 1], tf.float64)
        image_rules, moments = self._image_rules(values, stride, first)
        return broken | image_rules, moments

    def _label_rules(self, values: dict[str, Any]) -> dict[str, Any]:
        kind, count = self._schema.label_kind, self._expected.class_count
        rule = f"its label is not among the {count} classes"
        if kind == "class":
            return {rule: (values[keys.LABEL] < keys.NO_LABEL) | (values[keys.LABEL] >= count)}
        if kind == "multi":
            labels, names = values[keys.LABEL], values[keys.LABEL_TEXT]
            return {
                rule: _any((labels < 0) | (labels >= count)),
                "its labels and their names differ in number": tf.not_equal(
                    labels.row_lengths(), names.row_lengths()
                ),
            }
        return {}

    def _box_rules(self, values: dict[str, Any]) -> dict[str, Any]:
        lists = [v for name, v in values.items() if name.startswith("image/object/")]
        lengths = tf.stack([values_of_one.row_lengths() for values_of_one in lists])
        sides = [values[name] for name in (keys.XMIN, keys.YMIN, keys.XMAX, keys.YMAX)]
        shape = [tf.shape(lengths)[1], tf.cast(tf.reduce_max(lengths), tf.int32)]
        xmin, ymin, xmax, ymax = (
            side.to_tensor(padding, shape=shape)
            for side, padding in zip(sides, (0.0, 0.0, 1.0, 1.0), strict=True)
        )
        # Written so that NaN fails.
        inside = (xmin >= 0) & (ymin >= 0) & (xmax <= 1) & (ymax <= 1)
        labels, count = values[keys.BOX_LABEL], self._expected.class_count
        return {
            "its box lists differ in length": tf.reduce_any(tf.not_equal(lengths, lengths[0]), 0),
            "a box lies outside 0 to 1": _any(~inside),
            "a box is empty or inverted": _any((xmin >= xmax) | (ymin >= ymax)),
            f"a box's class is not from 1 to {count - 1}": _any((labels < 1) | (labels >= count)),
        }

    def _image_rules(
        self, values: dict[str, Any], stride: Any, first: Any
    ) -> tuple[dict[str, Any], Any]:
        image = self._expected.image
        assert image is not None
        sides = [values[name] for name in (keys.HEIGHT, keys.WIDTH, keys.CHANNELS)]
        stated = tf.cast(tf.stack(sides, axis=1), tf.int32)
        shapes, moments = decode_all(image, values[keys.ENCODED], stated, stride, first)
        wanted = (image.height, image.width, image.channels)
        other = [tf.not_equal(s, w) for s, w in zip(sides, wanted, strict=True) if w is not None]
        rules = {
            f"its format is not {image.encoding}": tf.not_equal(
                values[keys.FORMAT], image.encoding
            ),
            "its image has another shape than it states": _any(tf.not_equal(shapes, stated)),
            "its image has another shape than the dataset's": tf.reduce_any(other, axis=0),
        }
        if keys.MASK in values:
            masks = tf.map_fn(
                lambda mask: tf.shape(tf.io.decode_png(mask)),
                values[keys.MASK],
                fn_output_signature=tf.TensorSpec([3], tf.int32),
                parallel_iterations=1,
            )
            rules["its mask is not one channel of its image's size"] = _any(
                tf.not_equal(masks[:, :2], stated[:, :2])
            ) | tf.not_equal(masks[:, 2], 1)
        return rules, moments


def _any(values: Any) -> Any:
    return tf.reduce_any(values, axis=1)
