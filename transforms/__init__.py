"""Beam transforms, for Shardmill's pipelines and for your own. docs/beam.md shows them in use."""

from shardmill.model.rejections import Rejection
from shardmill.transforms.prepare_images import PrepareImages
from shardmill.transforms.read_manifest import ReadManifest
from shardmill.transforms.sample import Sample
from shardmill.transforms.to_examples import ToExamples
from shardmill.transforms.write_shards import WriteShards, WrittenShard

__all__ = [
    "PrepareImages",
    "ReadManifest",
    "Rejection",
    "Sample",
    "ToExamples",
    "WriteShards",
    "WrittenShard",
]
