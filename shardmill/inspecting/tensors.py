"""The values that `tf.io.serialize_tensor` writes, read without TensorFlow."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

# By their numbers in TensorFlow's DataType.
_DTYPES = {
    1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 9: "int64", 17: "uint16",
    19: "float16",
}  # fmt: skip
_NUMBER = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_SIDE = re.compile(rb"\x12[\x02-\x06]\x08(%b)" % _NUMBER)
# A TensorProto as TensorFlow writes it: the type, the sides, and then the length of the values.
_HEADER = re.compile(
    rb"\x08(?P<dtype>.)\x12.(?P<sides>(?:%b){2,3})\x22%b" % (_SIDE.pattern, _NUMBER), re.DOTALL
)


def parse_tensor(data: bytes) -> NDArray[Any] | None:
    """Returns a view of a serialized tensor of numbers with two or three sides, else None."""
    header = _HEADER.match(data)
    if header is None or header["dtype"][0] not in _DTYPES:
        return None
    dtype = np.dtype(_DTYPES[header["dtype"][0]])
    sides = [_varint(side) for side in _SIDE.findall(header["sides"])]
    if len(data) - header.end() != math.prod(sides) * dtype.itemsize:
        return None
    return np.frombuffer(data, dtype, offset=header.end()).reshape(sides)


def _varint(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data))
