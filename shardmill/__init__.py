"""Shardmill: labelled images in, verified TFRecord shards out.

Names are imported on first use, so that importing the package loads neither Beam nor TensorFlow.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from shardmill.model.errors import DataError, EnvironmentFailure, ShardmillError, UsageError
from shardmill.model.installed import require
from shardmill.model.release import VERSION as __version__

if TYPE_CHECKING:
    from shardmill.api import build, diff, export, validate
    from shardmill.history_api import history, purge, rollback
    from shardmill.inspecting.dataset import open as open
    from shardmill.inspecting.inspection import inspect
    from shardmill.loading.data_source import data_source
    from shardmill.loading.elements import collate
    from shardmill.loading.load import load, load_numpy
    from shardmill.loading.sampler import EpochSampler
    from shardmill.model.annotations import Box
    from shardmill.model.example import Example
    from shardmill.options import ImageOptions
    from shardmill.options.several import Source
    from shardmill.transforms import (
        PrepareImages,
        ReadManifest,
        ToExamples,
        ValidateShards,
        WriteShards,
    )

_HOMES = {
    "build": "api",
    "diff": "api",
    "export": "api",
    "validate": "api",
    "Box": "model.annotations",
    "Example": "model.example",
    "history": "history_api",
    "rollback": "history_api",
    "purge": "history_api",
    "ImageOptions": "options",
    "Source": "options.several",
    "open": "inspecting.dataset",
    "inspect": "inspecting.inspection",
    "load": "loading.load",
    "load_numpy": "loading.load",
    "data_source": "loading.data_source",
    "collate": "loading.elements",
    "EpochSampler": "loading.sampler",
    "PrepareImages": "transforms",
    "ReadManifest": "transforms",
    "ToExamples": "transforms",
    "ValidateShards": "transforms",
    "WriteShards": "transforms",
}

# `open` is left out so that a star import does not hide the built-in.
__all__ = [
    "Box",
    "DataError",
    "EnvironmentFailure",
    "EpochSampler",
    "Example",
    "ImageOptions",
    "PrepareImages",
    "ReadManifest",
    "ShardmillError",
    "Source",
    "ToExamples",
    "UsageError",
    "ValidateShards",
    "WriteShards",
    "__version__",
    "build",
    "collate",
    "data_source",
    "diff",
    "export",
    "history",
    "inspect",
    "load",
    "load_numpy",
    "purge",
    "rollback",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shardmill' has no attribute {name!r}")
    if _HOMES[name] == "transforms":
        require(name, "apache_beam")
    return getattr(importlib.import_module(f"shardmill.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*__all__, *_HOMES})
