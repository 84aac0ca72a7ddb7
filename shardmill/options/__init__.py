"""Every option of a build, declared once in small frozen groups."""

from shardmill.options.build import (
    BuildOptions,
    GateOptions,
    RunOptions,
    ShardOptions,
    SplitOptions,
)
from shardmill.options.image import ImageOptions
from shardmill.options.source import SourceOptions
from shardmill.options.transform import TransformOptions

__all__ = [
    "BuildOptions",
    "GateOptions",
    "ImageOptions",
    "RunOptions",
    "ShardOptions",
    "SourceOptions",
    "SplitOptions",
    "TransformOptions",
]
