"""Batches of tensors as the Arrow record batches that tf.Transform's analyzers read."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.public.tfxio import TensorAdapterConfig


def adapter_config(analyzed: Mapping[str, Any], fed: Mapping[str, Any]) -> Any:
    """Says how `record_batch` holds the `analyzed` specs, of a graph whose inputs are `fed`."""
    schema = pa.schema({key: _arrow_type(spec) for key, spec in analyzed.items()})
    forms = {key: _representation(key, spec) for key, spec in analyzed.items()}
    return TensorAdapterConfig(schema, forms, original_type_specs=dict(fed))


def record_batch(batch: Mapping[str, Any], specs: Mapping[str, Any]) -> pa.RecordBatch:
    """Returns eager tensors as nested lists, with fixed inner dimensions flattened."""
    return pa.record_batch({key: _array(batch[key], spec) for key, spec in specs.items()})


def _ragged_rank(spec: Any) -> int:
    return int(spec.ragged_rank) if isinstance(spec, tf.RaggedTensorSpec) else 0


def _inner_shape(spec: Any) -> list[int]:
    return list(spec.shape[_ragged_rank(spec) + 1 :])


def _value_type(spec: Any) -> pa.DataType:
    if spec.dtype == tf.string:
        return pa.large_binary()
    return pa.from_numpy_dtype(spec.dtype.as_numpy_dtype)


def _arrow_type(spec: Any) -> pa.DataType:
    nested = _value_type(spec)
    for _ in range(max(_ragged_rank(spec), 1)):
        nested = pa.large_list(nested)
    return nested


def _representation(key: str, spec: Any) -> Any:
    form = schema_pb2.TensorRepresentation()
    if _ragged_rank(spec):
        form.ragged_tensor.feature_path.step.append(key)
        for side in _inner_shape(spec):
            form.ragged_tensor.partition.add(uniform_row_length=side)
    else:
        form.dense_tensor.column_name = key
        for side in _inner_shape(spec):
            form.dense_tensor.shape.dim.add(size=side)
    return form


def _array(value: Any, spec: Any) -> pa.Array:
    if _ragged_rank(spec):
        values, splits = value.flat_values.numpy(), [s.numpy() for s in value.nested_row_splits]
    else:
        values = value.numpy()
        splits = [np.arange(len(values) + 1)]
    splits[-1] = splits[-1] * math.prod(_inner_shape(spec))
    array = pa.array(values.ravel(), _value_type(spec))
    for offsets in reversed(splits):
        array = pa.LargeListArray.from_arrays(offsets, array)
    return array
