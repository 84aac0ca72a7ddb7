"""The code that loads a dataset, with its own path, split and features."""

from __future__ import annotations

import glob

from shardmill.records.features import Feature
from shardmill.versions import layout
from shardmill.versions.metadata import Metadata
from shardmill.versions.snippet import first_split, literal, load_call

_DTYPES = {"bytes": "tf.string", "int64": "tf.int64", "float": "tf.float32"}
_MOST_FEATURES = 40


def loading_code(metadata: Metadata, output: str) -> dict[str, str]:
    """Returns programs by their titles. Each runs as it stands."""
    return {
        "With Shardmill": f"import shardmill\n\nbatches = {load_call(metadata, output)}",
        "With TensorFlow alone": _with_tensorflow(metadata, output),
    }


def _spec(feature: Feature) -> str:
    dtype = _DTYPES[feature.dtype]
    spec = (
        f"FixedLenFeature([], {dtype})" if feature.arity == "scalar" else f"VarLenFeature({dtype})"
    )
    return f"    {literal(feature.key)}: tf.io.{spec},\n"


def _with_tensorflow(metadata: Metadata, output: str) -> str:
    folder = glob.escape(f"{output.rstrip('/')}/{metadata.version}")
    pattern = f"{folder}/{first_split(metadata)}-*{layout.shard_suffix(metadata.compression)}"
    gzip = ', compression_type="GZIP"' if metadata.compression == "gzip" else ""
    features = "".join(map(_spec, metadata.features.features[:_MOST_FEATURES]))
    return (
        "import tensorflow as tf\n\n"
        f"features = {{\n{features}}}\n"
        f"files = tf.io.gfile.glob({literal(pattern)})\n"
        f"records = tf.data.TFRecordDataset(files{gzip})\n"
        "examples = records.map(lambda record: tf.io.parse_single_example(record, features))"
    )
