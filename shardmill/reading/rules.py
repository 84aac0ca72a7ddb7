"""What a sound record is, as a TensorFlow graph over a batch of serialized Examples."""

from __future__ import annotations

from typing import Any

from shardmill.reading.runtime import import_tensorflow
from shardmill.reading.verdict import Expectations
from shardmill.records import features as keys

tf = import_tensorflow()

_DTYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}
# Pixels are summed as float32, so a larger image goes in bands that keep that copy small and exact.
_BAND_SAMPLES = 1 << 20


class RecordRules:
    """`apply` says which records break which rule. One that cannot be parsed or decoded raises."""

    def __init__(self, expected: Expectations) -> None:
        self._expected = expected
        self._schema = expected.schema
        self.channels = expected.image.channels if expected.image else 1
        signature = [tf.TensorSpec([None], tf.string), *[tf.TensorSpec([], tf.int32)] * 2]
        self.compiled = tf.function(self.apply, input_signature=signature, autograph=False)

    def apply(self, serialized: Any, stride: Any, first: Any) -> tuple[dict[str, Any], Any]:
        """Returns a boolean vector for each rule, and the pixels' count, sums and squares.

        These are scaled up from one row of pixels in `stride`, or zero if that is 0. Which row
        moves on with each record, counted from `first`, so that stripes do not bias them.
        """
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
        shapes, moments = self._decode_all(values[keys.ENCODED], stated, stride, first)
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

    def _decode_all(self, encoded: Any, stated: Any, stride: Any, first: Any) -> tuple[Any, Any]:
        nothing = tf.zeros([3, self.channels], tf.float64)

        def step(n: Any, shapes: Any, moments: Any) -> Any:
            pixels = self._decode(tf.gather(encoded, n), stated, n)
            shape = tf.shape(pixels)

            def measure() -> Any:
                rows = tf.gather(
                    pixels, tf.range(tf.minimum((first + n) % stride, shape[0]), shape[0], stride)
                )
                return self._moments(rows, shape)

            wanted = (stride > 0) & tf.equal(shape[2], self.channels)
            more = tf.cond(wanted, measure, lambda: nothing)
            return n + 1, shapes.write(n, shape), moments + more

        count = tf.size(encoded)
        start = (0, tf.TensorArray(tf.int32, count, element_shape=[3]), nothing)
        _, shapes, moments = tf.while_loop(
            lambda n, *_: n < count, step, start, parallel_iterations=1
        )
        return shapes.stack(), moments * tf.cast(stride, tf.float64)

    def _decode(self, encoded: Any, stated: Any, n: Any) -> Any:
        assert self._expected.image is not None
        if self._expected.image.encoding == "raw":
            return tf.reshape(tf.io.decode_raw(encoded, tf.uint8), tf.gather(stated, n))
        if self._expected.image.encoding == "png":
            return tf.io.decode_png(encoded)
        return tf.io.decode_jpeg(encoded, dct_method="INTEGER_ACCURATE")

    def _moments(self, pixels: Any, shape: Any) -> Any:
        rows = tf.reshape(pixels, [-1, shape[1] * self.channels])
        image = self._expected.image
        if image and 0 < (image.height or 0) * (image.width or 0) * self.channels <= _BAND_SAMPLES:
            return self._band_moments(rows)
        band = tf.maximum(1, _BAND_SAMPLES // (shape[1] * self.channels))

        def step(top: Any, moments: Any) -> Any:
            return top + band, moments + self._band_moments(rows[top : top + band])

        start = (0, tf.zeros([3, self.channels], tf.float64))
        return tf.while_loop(
            lambda top, _: top < tf.shape(rows)[0], step, start, parallel_iterations=1
        )[1]

    def _band_moments(self, rows: Any) -> Any:
        """Sums down the columns first, which vectorizes; three channels side by side do not."""
        samples = tf.cast(rows, tf.float32)
        sums = tf.reduce_sum(samples, 0)
        counts = tf.fill(tf.shape(sums), tf.cast(tf.shape(rows)[0], tf.float32))
        with tf.control_dependencies([sums]):  # so that the squares can take the samples' memory
            squares = tf.square(samples)
        columns = tf.stack([counts, sums, tf.reduce_sum(squares, 0)])
        return tf.reduce_sum(tf.reshape(tf.cast(columns, tf.float64), [3, -1, self.channels]), 1)


def _any(values: Any) -> Any:
    return tf.reduce_any(values, axis=1)
