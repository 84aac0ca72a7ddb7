"""Decoding the images and masks of a batch, resized and augmented, with their boxes."""

from __future__ import annotations

from typing import Any

from shardmill.loading import colour, decoding, geometry
from shardmill.loading import source as keys
from shardmill.loading.options import LoadOptions, fit_for
from shardmill.loading.parsing import SIDES, Batch, only_if
from shardmill.loading.passes import no_autograph
from shardmill.loading.source import StoredSplit
from shardmill.processes.tensorflow_import import import_tensorflow

tf = import_tensorflow()

# The uniform numbers that each record draws. All are always drawn, so that switching one
# augmentation off does not change the others.
_DRAWS = "\0draws"
_AREA, _WHERE, _FLIP, _COLOUR = 0, slice(1, 3), 3, slice(4, 7)
_DRAW_COUNT = 7

_PLACEMENT, _FLIPPED = "\0placement", "\0flipped"
_OTHER_MASK_SIZE = (
    "A mask differs in size from its image. `shardmill validate` names it, and keys= skips masks."
)
_OTHER_IMAGE_SIZE = "An image differs in size from those at the starts of the files. Give size=."


class Pictures:
    """How the stored pictures of a split that has some become tensors.

    `sides` are the height and width of the results, each None where it varies.
    """

    def __init__(self, source: StoredSplit, options: LoadOptions) -> None:
        assert source.metadata.image and source.storage
        self.source, self.stored, self.storage = source, source.metadata.image, source.storage
        self.foreign, self.augment = source.foreign_image is not None, options.augment
        self.size = (options.height, options.width) if options.height else None
        self.fit = fit_for(source, options)
        stored_sides = (self.stored.height, self.stored.width)
        self.sides = self.size or stored_sides
        self.resizes = bool(self.augment.crop) or self.sides != stored_sides
        self.changes = self.resizes or bool(self.augment)

    def decode(self, batch: Batch, seed: Any) -> Batch:
        """Returns the batch with its pictures decoded. `seed` decides the augmentation."""
        result = self._decode_records(batch, seed)
        placements, flipped = result.pop(_PLACEMENT, None), result.pop(_FLIPPED, None)
        if placements is not None:
            result |= geometry.move_boxes(result, self.source, placements, flipped)
        if keys.INSTANCE_MASKS in result and keys.INSTANCE_MASKS in self.source.shapes:
            result[keys.INSTANCE_MASKS] = self._instance_masks(result, placements, flipped)
        return result

    def _decode_records(self, batch: Batch, seed: Any) -> Batch:
        encoded = {key: batch[key] for key in (keys.IMAGE, keys.MASK, SIDES) if key in batch}
        result = {key: value for key, value in batch.items() if key not in encoded}
        stored = self.stored
        if keys.IMAGE in encoded and self.storage.needs_shape and SIDES not in encoded:
            # Raw images of one size need no loop.
            data = encoded.pop(keys.IMAGE)
            shape = [_rows(data), stored.height, stored.width, stored.channels]
            if isinstance(data, tf.RaggedTensor):
                data = data.values
            pixels = decoding.raw_pixels(data, self.storage, shape)
            (encoded if self.changes else result)[keys.IMAGE] = pixels
        if not encoded:
            return result
        if self.augment:
            records = _rows(encoded[keys.IMAGE])
            encoded[_DRAWS] = tf.random.stateless_uniform([records, _DRAW_COUNT], [seed, 0])

        signature: Batch = {}
        if keys.IMAGE in encoded:
            dtype = "uint8" if self.storage.kind == "encoded" else self.storage.dtype
            signature[keys.IMAGE] = tf.TensorSpec([*self.sides, stored.channels], dtype)
        if keys.MASK in encoded:
            signature[keys.MASK] = tf.TensorSpec([*self.sides, 1], tf.uint8)
        if self.changes and keys.BOXES in batch:
            pair = tf.TensorSpec([2], tf.int32)
            signature[_PLACEMENT] = geometry.Placement(*[pair] * len(geometry.Placement._fields))
        one = no_autograph(lambda record: self._one(record, signature))
        result |= tf.map_fn(one, encoded, fn_output_signature=signature)
        if _PLACEMENT in result:
            result[_FLIPPED] = tf.zeros([batch[keys.BOXES].nrows()], tf.bool)
            if self.augment:
                result[_FLIPPED] = encoded[_DRAWS][:, _FLIP] < self.augment.flip
        return result

    def _instance_masks(self, batch: Batch, placements: Any, flipped: Any) -> Any:
        files = batch[keys.INSTANCE_MASKS]
        rows = files.value_rowids()

        def one(number: Any) -> Any:
            mask, row = tf.io.decode_png(files.values[number], channels=1), rows[number]
            if placements is not None:
                placement = geometry.Placement(*(pair[row] for pair in placements))
                if self.resizes:
                    mask = geometry.cut(mask, placement, is_mask=True)
                mask = self._framed(mask, placement, 0, flipped[row])
            return tf.ensure_shape(mask[..., 0], self.sides)

        sides = tf.shape(batch[keys.IMAGE])[1:3] if None in self.sides else self.sides
        one, spec = no_autograph(one), tf.TensorSpec(self.sides, tf.uint8)
        masks = tf.cond(
            tf.size(rows) > 0,
            lambda: tf.map_fn(one, tf.range(tf.size(rows)), fn_output_signature=spec),
            lambda: tf.zeros([0, sides[0], sides[1]], tf.uint8),
        )
        return files.with_values(tf.ensure_shape(masks, [None, *self.sides]))

    def _one(self, record: Batch, signature: Batch) -> Batch:
        pictures = {}
        if keys.IMAGE in record:
            pictures[keys.IMAGE] = self._image(record)
        if keys.MASK in record:
            pictures[keys.MASK] = decoding.decode_mask(record[keys.MASK], foreign=self.foreign)
        if self.foreign and keys.IMAGE in pictures:
            pictures = self._checked(pictures)
        if self.changes:
            pictures = self._changed(pictures, record.get(_DRAWS))
        return {
            key: pictures[key] if key == _PLACEMENT else tf.ensure_shape(pictures[key], spec.shape)
            for key, spec in signature.items()
        }

    def _image(self, record: Batch) -> Any:
        data, channels = record[keys.IMAGE], self.stored.channels
        if self.storage.kind == "encoded" and self.source.seems_grey:
            return decoding.decode_grey(data, self.stored.encoding, channels, self.source.name)
        if self.storage.kind == "encoded":
            return decoding.decode_image(data, self.stored.encoding, channels)
        if self.storage.kind == "tensor":
            return decoding.decode_tensor(data, self.storage, channels)
        if SIDES not in record:
            return data
        shape = [record[SIDES][0], record[SIDES][1], channels]
        return decoding.raw_pixels(data, self.storage, shape)

    def _checked(self, pictures: Batch) -> Batch:
        """Nothing has vouched for the sizes of other people's pictures."""
        found = tf.shape(pictures[keys.IMAGE])[:2]
        if keys.MASK in pictures:
            same = tf.shape(pictures[keys.MASK])[:2] == found
            pictures = only_if(same, _OTHER_MASK_SIZE, pictures)
        for axis, side in enumerate((self.stored.height, self.stored.width)):
            if side:
                pictures = only_if(found[axis] == side, _OTHER_IMAGE_SIZE, pictures)
        return pictures

    def _changed(self, pictures: Batch, draws: Any) -> Batch:
        augment, image, mask = self.augment, pictures[keys.IMAGE], pictures.get(keys.MASK)
        stored = tf.shape(image)[:2]
        result = tf.constant(self.size) if self.size else stored
        window = (1 - augment.crop * draws[_AREA], draws[_WHERE]) if augment.crop else ()
        placement = geometry.place(stored, result, self.fit, *window)

        if self.resizes:
            image = geometry.cut(image, placement)
        if augment.colour:
            factors = 1 + augment.colour * (2 * draws[_COLOUR] - 1)
            image = colour.distort(tf.cast(image, tf.float32), factors, self.storage.value_range)
        changed = {keys.IMAGE: colour.to_type(image, pictures[keys.IMAGE].dtype)}
        if mask is not None:
            changed[keys.MASK] = geometry.cut(mask, placement, is_mask=True)

        ignore = keys.DEFAULT_IGNORE if self.stored.mask_ignore is None else self.stored.mask_ignore
        fillers = {keys.IMAGE: self.storage.value_range[0], keys.MASK: ignore}
        flipped = draws[_FLIP] < augment.flip if augment.flip else None
        framed = {k: self._framed(v, placement, fillers[k], flipped) for k, v in changed.items()}
        return framed | {_PLACEMENT: placement}

    def _framed(
        self, pixels: Any, placement: geometry.Placement, filler: float, flipped: Any
    ) -> Any:
        if self.resizes and self.fit == "pad":
            pixels = geometry.surround(pixels, placement, filler)
        if not self.augment.flip:
            return pixels
        return tf.cond(flipped, lambda: tf.reverse(pixels, [1]), lambda: pixels)


def _rows(values: Any) -> Any:
    return values.nrows(tf.int32) if isinstance(values, tf.RaggedTensor) else tf.shape(values)[0]
