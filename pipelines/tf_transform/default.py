"""The preprocessing that `--transform` fits."""

from __future__ import annotations

import re
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from shardmill.loading import colour
from shardmill.loading.source import IMAGE, StoredSplit

# A vocabulary file has a token on each line, and tf.Transform drops a token that would break one.
_ESCAPES = ((r"\\", r"\\\\"), (r"\n", r"\\n"), (r"\r", r"\\r"), (r"\x00", r"\\0"))


def default_preprocessing(inputs: dict[str, Any], source: StoredSplit) -> dict[str, Any]:
    """Standardizes pixels and numeric columns, and numbers the values of text columns."""
    outputs = {}
    if IMAGE in inputs:
        # The build measured the pixels while it held them, so no analyzer decodes them again.
        outputs[IMAGE] = colour.normalize(inputs[IMAGE], "dataset", source)
    files = vocabulary_files(source)
    for key in source.columns:
        column = inputs[key]
        values = column.flat_values if isinstance(column, tf.RaggedTensor) else column
        values = _ids(values, files[key]) if key in files else _z_scores(values)
        is_list = isinstance(column, tf.RaggedTensor)
        outputs[key] = column.with_flat_values(values) if is_list else values
    return outputs or inputs


def vocabulary_files(source: StoredSplit) -> dict[str, str]:
    """Returns a file name for each text column: distinct on any file system, whatever its name."""
    files: dict[str, str] = {}
    for key, column in source.columns.items():
        if column.dtype == "bytes":
            name = "vocab_" + re.sub(r"[^a-z0-9]", "_", key.lower())[:64]
            while name in files.values():
                name += "_"
            files[key] = name
    return files


def _z_scores(values: Any) -> Any:
    # In float32 a timestamp loses its last digits before the mean is taken away.
    scores = tft.scale_to_z_score(tf.cast(values, tf.float64))
    # The analyzer skips missing cells. Here they become the mean.
    return tf.cast(tf.where(tf.math.is_finite(scores), scores, tf.zeros_like(scores)), tf.float32)


def _ids(values: Any, file: str) -> Any:
    for pattern, rewrite in _ESCAPES:
        values = tf.strings.regex_replace(values, pattern, rewrite)
    return tft.compute_and_apply_vocabulary(values, num_oov_buckets=1, vocab_filename=file)
