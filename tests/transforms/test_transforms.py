"""The public transforms, in pipelines of one's own."""

import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pytest
import tensorflow as tf
from apache_beam.io.tfrecordio import WriteToTFRecord
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import shardmill
from shardmill.transforms import PrepareImages, ReadManifest, Rejection, ToExamples, WriteShards
from tests.support import build, class_folders, payloads, shard_bytes

SPLIT = {"train": 0.7, "test": 0.3}


def pipeline():
    return beam.Pipeline(FnApiRunner(), PipelineOptions([]))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = class_folders(tmp_path_factory.mktemp("source"), each=20)
    (folder / "cat" / "bad.jpg").touch()
    return folder


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    return build(source, tmp_path_factory.mktemp("built"), size=24, split=SPLIT, shards=2).path


def test_the_chain_gives_the_records_of_a_build(source, built):
    with pipeline() as p:
        prepared = p | ReadManifest(source, split=SPLIT) | PrepareImages(size=24)
        assert_that(prepared | ToExamples(), equal_to(payloads(built)))
        rejected = prepared | beam.FlatMap(lambda e: [e.id] if isinstance(e, Rejection) else [])
        assert_that(rejected, equal_to(["cat/bad.jpg"]), label="rejected")


def test_write_shards_gives_the_shards_of_a_build(source, built, tmp_path):
    with pipeline() as p:
        outcomes = p | ReadManifest(source, split=SPLIT) | WriteShards(tmp_path, size=24, shards=2)
        names = outcomes | beam.Map(
            lambda e: e.id if isinstance(e, Rejection) else Path(e.path).name
        )
        assert_that(names, equal_to(["cat/bad.jpg", *shard_bytes(built)]))
    assert shard_bytes(tmp_path) == shard_bytes(built)
    with pytest.raises(shardmill.UsageError, match="holds shards already"):
        _ = pipeline() | ReadManifest(source) | WriteShards(tmp_path)
    assert issubclass(WriteShards, WriteToTFRecord)


@pytest.mark.parametrize(("compression", "suffix"), [("none", ""), ("gzip", ".gz")])
def test_our_bytes_are_the_stock_transforms(source, tmp_path, compression, suffix):
    version = build(source, tmp_path / "ours", compression=compression).path
    with pipeline() as p:
        in_order = p | beam.Create([payloads(version)]) | beam.FlatMap(iter)
        _ = in_order | WriteToTFRecord(
            str(tmp_path / "train"), file_name_suffix=f".tfrecord{suffix}"
        )
    assert shard_bytes(tmp_path) == shard_bytes(version)


def test_records_are_tensorflows_examples(built):
    example = tf.train.Example.FromString(payloads(built)[0]).features.feature
    assert example["image/height"].int64_list.value == [24]
    assert example["image/format"].bytes_list.value == [b"jpeg"]
    assert example["image/source_id"].bytes_list.value[0].isdigit()


def test_misuse_is_refused_with_the_remedy(source, tmp_path):
    with pytest.raises(shardmill.UsageError, match="does not take size="):
        ReadManifest(source, size=3)
    with pytest.raises(shardmill.UsageError, match="nowhere"):
        ReadManifest(tmp_path / "nowhere")
    with pytest.raises(Exception, match="Put PrepareImages before it"), pipeline() as p:
        _ = p | ReadManifest(source) | ToExamples()


def test_the_example_runs(source, tmp_path):
    example = Path(__file__).parents[2] / "examples" / "own_pipeline.py"
    subprocess.run([sys.executable, example, source, tmp_path / "out"], check=True)
    assert len(payloads(tmp_path / "out", "kept")) == 20
    assert (tmp_path / "out" / "rejected.txt").read_text() == "cat/bad.jpg: empty\n"
