"""Applies a dataset's fitted preprocessing to one request, with TensorFlow alone.

    python examples/serve.py out/latest --image photo.jpg --column age=31 --column city=Oslo

The graph takes the file's bytes, and turns, crops or pads the image as the build did.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import tensorflow as tf


def column_input(texts: list[str], dtype: str, ragged: bool):
    """A list takes any number of values. Another column takes one, or none for a missing cell."""
    if not ragged:
        texts = texts or ["" if dtype == "string" else "nan"]
    values = tf.constant(texts, tf.string)
    if dtype != "string":
        values = tf.strings.to_number(values, dtype)
    return tf.RaggedTensor.from_row_lengths(values, [len(texts)]) if ragged else values


def serve(version: Path, image: str | None, columns: list[tuple[str, str]]) -> dict:
    graph = tf.saved_model.load(version / "transform" / "transform_fn")
    inputs = json.loads((version / "dataset.json").read_text())["transform"]["inputs"]
    request = {}
    for name in inputs.keys() - {"image"}:
        texts = [text for column, text in columns if column == name]
        request[name] = column_input(texts, inputs[name]["dtype"], inputs[name]["ragged"])
    if image:
        return graph.transform_files(request | {"image": tf.constant([Path(image).read_bytes()])})
    if "image" in inputs:
        raise SystemExit("This graph takes an image: give --image FILE.")
    return graph.transform_fn(request)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("version", type=Path, help="a version's folder, such as out/latest")
    parser.add_argument("--image", metavar="FILE")
    parser.add_argument("--column", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    pairs = [tuple(pair.partition("=")[::2]) for pair in arguments.column]
    for name, value in sorted(serve(arguments.version, arguments.image, pairs).items()):
        values = value.flat_values if isinstance(value, tf.RaggedTensor) else value
        shown = values.numpy().tolist() if tf.size(values) <= 16 else f"mean {np.mean(values):.4f}"
        print(f"{name} {value.shape}: {shown}")
