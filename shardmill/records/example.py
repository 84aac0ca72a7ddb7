"""`tf.train.Example` without TensorFlow: the same message on the wire, in a package of our own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from shardmill.records.features import DType

Values = list[int] | list[float] | list[bytes]
# A feature's values in each of some records, or as a tuple those that all of them have.
Column = Iterable[Sequence[Any]] | tuple[Any, ...]

LARGEST_FOREIGN_RECORD = 400_000_000
_MOST_VALUES = 30_000_000

_LISTS: dict[DType, str] = {"bytes": "bytes_list", "float": "float_list", "int64": "int64_list"}
_DTYPES = {field: dtype for dtype, field in _LISTS.items()}


@cache
def _example_class(*, shallow: bool = False) -> Any:
    """In a `shallow` one, each feature's list stays the bytes that it is on the wire."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example", package="shardmill", syntax="proto3")
    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    for number, (dtype, name) in enumerate(_LISTS.items(), start=1):
        file.message_type.add(name=dtype.title()).field.add(
            name="value", number=1, label=field.LABEL_REPEATED, type=f"TYPE_{dtype.upper()}"
        )
        kind = {"type": "TYPE_BYTES"} if shallow else {"type_name": dtype.title()}
        feature.field.add(name=name, number=number, oneof_index=0, **kind)
    # On the wire a map is a list of entries. As a list it keeps our order, so the bytes do not
    # depend on how a protobuf release sorts maps.
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    file.message_type.add(name="Features").field.add(
        name="feature", number=1, label=field.LABEL_REPEATED, type_name="Entry"
    )
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name="Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shardmill.Example"))


_Example = _example_class()


def serialize_examples(features: Iterable[tuple[str, DType, Column]]) -> list[bytes]:
    """Returns some Examples, the same bytes every time. At least one column is no tuple.

    One Example is filled in again and again, which takes a third of the time of making new ones.
    """
    example, lists, varying, records = _Example(), [], [], []
    for key, dtype, column in features:
        holder = getattr(example.features.feature.add(key=key).value, _LISTS[dtype])
        holder.SetInParent()
        if isinstance(column, tuple):
            holder.value[:] = column
        else:
            lists.append(holder.value)
            varying.append(column)
    for values in zip(*varying, strict=True):
        for stored, new in zip(lists, values, strict=False):
            stored[:] = new
        records.append(example.SerializeToString())
    return records


def parse_typed_example(serialized: bytes) -> dict[str, tuple[DType | None, Values]]:
    """Returns each feature's dtype (None if it has none) and values.

    Raises `ValueError` if the bytes are no Example.
    """
    try:
        example = _Example.FromString(serialized)
    except DecodeError as error:
        raise ValueError(f"not a tf.train.Example ({error})") from None
    features: dict[str, tuple[DType | None, Values]] = {}
    for entry in example.features.feature:
        kind = entry.value.WhichOneof("kind")
        features[entry.key] = (
            (_DTYPES[kind], getattr(entry.value, kind).value[:]) if kind else (None, [])
        )
    return features


def parse_example(serialized: bytes) -> dict[str, Any]:
    """Returns each feature's list of values. Raises `ValueError` if the bytes are no Example."""
    return {key: values for key, (_, values) in parse_typed_example(serialized).items()}


def parse_foreign_example(serialized: bytes) -> dict[str, tuple[DType | None, Values]]:
    """Like `parse_typed_example`, for a record that may expand to more than memory holds."""
    if len(serialized) > _MOST_VALUES and _count_values(serialized) > _MOST_VALUES:
        raise ValueError(f"the record has over {_MOST_VALUES:,} values, which is the limit")
    try:
        return parse_typed_example(serialized)
    except ValueError:
        raise ValueError("the record is not a tf.train.Example") from None


def _count_values(serialized: bytes) -> int:
    try:
        entries = _example_class(shallow=True).FromString(serialized).features.feature
    except DecodeError:
        return 0
    # A whole number ends with its only byte below 128. Texts are many only where they are empty.
    return sum(
        len(entry.value.int64_list.translate(None, bytes(range(128, 256))))
        + len(entry.value.float_list) // 4
        + entry.value.bytes_list.count(b"\n\0\n\0") * 2
        for entry in entries
    )
