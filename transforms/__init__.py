"""Beam transforms, for Shardmill's pipelines and for your own. docs/beam.md shows them in use."""

from shardmill.model.rejections import Rejection
from shardmill.transforms.map_parts import MapParts
from shardmill.transforms.prepare_images import PrepareImages
from shardmill.transforms.read_manifest import ReadManifest
from shardmill.transforms.sample import Sample
from shardmill.transforms.to_examples import ToExamples
from shardmill.transforms.validate_shards import ValidateShards
from shardmill.transforms.write_shards import WriteShards, WrittenShard

__all__ = [
    "MapParts",
    "PrepareImages",
    "ReadManifest",
    "Rejection",
    "Sample",
    "ToExamples",
    "ValidateShards",
    "WriteShards",
    "WrittenShard",
]
