"""Dataclasses as JSON files. Reading one runs no code, as reading a pickle would."""

from __future__ import annotations

from typing import TypeVar

from cattrs import BaseValidationError
from cattrs.preconf.json import make_converter

from shardmill.storage import Location, locate

T = TypeVar("T")

_converter = make_converter()
_converter.register_unstructure_hook(Location, str)
_converter.register_structure_hook(Location, lambda path, _: locate(path))


def to_json(value: T, kind: type[T]) -> bytes:
    return _converter.dumps(value, unstructure_as=kind).encode()


def read_json(file: Location, kind: type[T]) -> T | None:
    """Returns None if the file is missing, or holds something else."""
    try:
        return _converter.loads(file.read_bytes(), kind)
    except (FileNotFoundError, ValueError, BaseValidationError):
        return None
