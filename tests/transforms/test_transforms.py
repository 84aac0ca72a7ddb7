"""The public transforms, in pipelines of one's own."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import apache_beam as beam
import pytest
import tensorflow as tf
from apache_beam.io.tfrecordio import WriteToTFRecord
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import shardmill
from shardmill.transforms import (
    MapParts,
    PrepareImages,
    ReadManifest,
    Rejection,
    ToExamples,
    ValidateShards,
    WriteShards,
    WrittenShard,
)
from tests.support import build, class_folders, payloads, records, shard_bytes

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


def test_validate_shards_passes_sound_shards_on_and_rows_show_as_metrics(source, tmp_path):
    p = pipeline()
    outcomes = p | ReadManifest(source) | WriteShards(tmp_path, size=24) | ValidateShards()
    shard = WrittenShard(str(tmp_path / "train-00000-of-00001.tfrecord"), "train", 40)
    assert_that(
        outcomes | beam.Map(lambda e: getattr(e, "id", e)), equal_to([shard, "cat/bad.jpg"])
    )
    counted = Counter()
    for counter in p.run().metrics().query(MetricsFilter().with_namespace("shardmill"))["counters"]:
        counted[counter.key.metric.name] += counter.committed
    assert +counted == {"rows_read": 41, "rows_rejected": 1, "rows_written": 40}


def test_validate_shards_fails_the_pipeline_on_a_damaged_shard(source, tmp_path):
    def damage(element):
        if isinstance(element, WrittenShard):
            os.truncate(element.path, 5000)
        return element

    with pytest.raises(Exception, match=r"(?s)failed validation.*ends inside"), pipeline() as p:
        _ = p | ReadManifest(source) | WriteShards(tmp_path) | beam.Map(damage) | ValidateShards()
    with pytest.raises(Exception, match="takes the output of WriteShards"), pipeline() as p:
        _ = p | beam.Create(["a path"]) | ValidateShards()


def test_write_shards_takes_prepared_samples_and_those_of_two_sources(source, built, tmp_path):
    other = [{"id": "extra", "image": str(source / "cat" / "000.jpg"), "label": "cat", "age": 3}]
    with pipeline() as p:
        prepared = p | ReadManifest(source) | PrepareImages(size=24)
        plain = p | "Other" >> ReadManifest(other, id_column="id")
        _ = (prepared, plain) | beam.Flatten() | WriteShards(tmp_path, size=10)
    written = records(tmp_path)
    assert [written["extra"][key] for key in ("age", "image/height")] == [[3], [10]]
    del written["extra"]
    assert written == records(built)


def test_map_parts_calls_in_other_processes():
    with pipeline() as p:
        groups = p | beam.Create([0, 0]) | MapParts(os.getpgid)
        assert_that(groups | beam.Map(lambda group: group != os.getpgid(0)), equal_to([True, True]))


def test_map_parts_keeps_each_element_in_its_window():
    with pipeline() as p:
        timed = (
            p | beam.Create([1, 2, 11]) | beam.Map(lambda n: beam.window.TimestampedValue(-n, n))
        )
        results = timed | beam.WindowInto(beam.window.FixedWindows(10)) | MapParts(abs)
        assert_that(results | beam.CombineGlobally(sum).without_defaults(), equal_to([3, 11]))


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
    with pytest.raises(shardmill.UsageError, match="top level of a module"):
        MapParts(lambda part: part)
    with pytest.raises(shardmill.UsageError, match="nowhere"):
        ReadManifest(tmp_path / "nowhere")
    with pytest.raises(Exception, match="Put PrepareImages before it"), pipeline() as p:
        _ = p | ReadManifest(source) | ToExamples()


def test_the_example_runs(source, tmp_path):
    example = Path(__file__).parents[2] / "examples" / "own_pipeline.py"
    subprocess.run([sys.executable, example, source, tmp_path / "out"], check=True)
    assert len(payloads(tmp_path / "out", "kept")) == 20
    assert (tmp_path / "out" / "rejected.txt").read_text() == "cat/bad.jpg: empty\n"
