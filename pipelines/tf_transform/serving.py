"""The functions of the saved graph that take image files."""

from __future__ import annotations

import keyword
import re
import shutil
from pathlib import Path
from typing import Any

import tensorflow as tf

from shardmill.loading.graph import SAVED_MODEL, to_ragged
from shardmill.loading.parsing import only_if
from shardmill.loading.source import IMAGE
from shardmill.options import ImageOptions
from shardmill.pipelines.tf_transform.image_files import stored_pixels
from shardmill.records.features import MASK, XMIN
from shardmill.versions.metadata import Metadata

_FILES = tf.TensorSpec([None], tf.string)
_SIZES_DIFFER = "These images come out in different sizes. Give them one at a time."


def add_file_functions(folder: Path, metadata: Metadata, fed: dict[str, Any]) -> None:
    """Saves the graph in `folder` again, with `prepare_images` and `transform_files` added.

    `fed` are the specs that its `transform_fn` takes.
    """
    graph = tf.saved_model.load(str(folder))
    transform, prepare = getattr(graph, SAVED_MODEL), image_preparer(metadata)

    def transform_files(inputs: dict[str, Any]) -> Any:
        pixels = prepare(inputs[IMAGE])
        given = {key: inputs[key] for key in fed}
        if IMAGE in fed:
            given[IMAGE] = _as_fed(pixels, fed[IMAGE])
        # The graph lacks an image that the user's function leaves as it is.
        return {IMAGE: pixels} | transform(given)

    graph.prepare_images = prepare
    specs = fed | {IMAGE: _FILES}
    graph.transform_files = tf.function(transform_files, [specs], autograph=False)
    again = folder.with_name(f"{folder.name}.new")
    signatures = {**graph.signatures, "transform_files": _named(graph.transform_files, specs)}
    tf.saved_model.save(graph, str(again), signatures=signatures)
    # Over the first, which has files that only tf.Transform knows of.
    shutil.copytree(again, folder, dirs_exist_ok=True)
    shutil.rmtree(again)


def _named(function: Any, specs: dict[str, Any]) -> Any:
    """Returns it with plain tensors that are named after its inputs, as a server's client needs."""
    flat: dict[str, Any] = {}
    for key in sorted(specs):
        name = re.sub("[^a-z0-9]+", "_", key.lower()).strip("_")
        name = name if name[:1].isalpha() and not keyword.iskeyword(name) else f"input_{name}"
        _, *splits = parts = tf.nest.flatten(specs[key], expand_composites=True)
        endings = ["_values", *(f"_row_splits_{n}" for n in range(len(splits)))] if splits else [""]
        while any(name + end in flat for end in endings) or (name == IMAGE and key != IMAGE):
            name += "_"
        for end, part in zip(endings, parts, strict=True):
            flat[name + end] = tf.TensorSpec(part.shape, part.dtype, name + end)

    def call(*tensors: Any) -> Any:
        return function(tf.nest.pack_sequence_as(specs, tensors, expand_composites=True))

    return tf.function(call, list(flat.values()), autograph=False)


def image_preparer(metadata: Metadata) -> Any:
    """Returns a function from a list of files' bytes to a batch of uint8 pixels."""
    assert metadata.image
    built = {k: v for k, v in metadata.options.items() if k in ImageOptions.declarations()}
    built |= {"encoding": metadata.image.encoding, "channels": metadata.image.channels}
    annotated = XMIN in metadata.features or MASK in metadata.features
    options = ImageOptions(**built).resolved(annotated=annotated)
    fixed = options.target and options.fit not in ("shortest", "longest")
    width, height = options.target if options.target and fixed else (None, None)

    def one(data: Any) -> tuple[Any, Any]:
        pixels = stored_pixels(data, options)
        return tf.reshape(pixels, [-1]), tf.shape(pixels)

    def prepare_images(files: Any) -> Any:
        returned = tf.RaggedTensorSpec([None], tf.uint8, 0), tf.TensorSpec([3], tf.int32)
        flat, shapes = tf.map_fn(one, files, fn_output_signature=returned)
        shape = only_if(shapes == shapes[:1], _SIZES_DIFFER, shapes[0])
        pixels = tf.reshape(flat.values, tf.concat([[-1], shape], axis=0))
        return tf.ensure_shape(pixels, [None, height, width, options.channels])

    return tf.function(prepare_images, [_FILES], autograph=False)


def _as_fed(pixels: Any, spec: Any) -> Any:
    if isinstance(spec, tf.RaggedTensorSpec):
        return to_ragged(pixels, spec.shape.as_list())
    height, width = spec.shape[1:3]
    fault = (
        f"This graph takes images of {width}x{height}, as all of its dataset's were, and the build "
        "did not bring others to that size. Build with --size and --fit crop or pad."
    )
    pixels = only_if(tf.shape(pixels)[1:3] == [height, width], fault, pixels)
    return tf.ensure_shape(pixels, spec.shape)
