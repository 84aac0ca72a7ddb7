"""The code that loads a dataset, with its own path, split and features."""

from __future__ import annotations

import glob
import json

from shardmill.dataset import layout
from shardmill.dataset.metadata import Metadata
from shardmill.reading.snippet import load_call
from shardmill.records.features import Feature
from shardmill.splits import split_order

_DTYPES = {"bytes": "tf.string", "int64": "tf.int64", "float": "tf.float32"}
_MOST_FEATURES = 40


def loading_code(metadata: Metadata, output: str) -> dict[str, str]:
    """Returns programs by their titles. Each runs as it stands."""
    split = min(
        (name for name, n in metadata.splits.items() if n), key=split_order, default="train"
    )
    return {
        "With Shardmill": f"import shardmill\n\nbatches = {load_call(metadata, output)}",
        "With TensorFlow alone": _with_tensorflow(metadata, output, split),
    }


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def _spec(feature: Feature) -> str:
    dtype = _DTYPES[feature.dtype]
    spec = (
        f"FixedLenFeature([], {dtype})" if feature.arity == "scalar" else f"VarLenFeature({dtype})"
    )
    return f"    {_literal(feature.key)}: tf.io.{spec},\n"


def _with_tensorflow(metadata: Metadata, output: str, split: str) -> str:
    folder = glob.escape(f"{output.rstrip('/')}/{metadata.version}")
    pattern = f"{folder}/{split}-*{layout.shard_suffix(metadata.compression)}"
    gzip = ', compression_type="GZIP"' if metadata.compression == "gzip" else ""
    features = "".join(map(_spec, metadata.features.features[:_MOST_FEATURES]))
    return (
        "import tensorflow as tf\n\n"
        f"features = {{\n{features}}}\n"
        f"files = tf.io.gfile.glob({_literal(pattern)})\n"
        f"records = tf.data.TFRecordDataset(files{gzip})\n"
        "examples = records.map(lambda record: tf.io.parse_single_example(record, features))"
    )
