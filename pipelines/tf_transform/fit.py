"""The Beam job that runs tf.Transform's analyzers over the train split."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfx_bsl.public.tfxio import TensorAdapterConfig
from tfx_bsl.tfxio.tensor_to_arrow import TensorsToRecordBatchConverter

from shardmill.loading.batches import decode_batch
from shardmill.loading.files import record_chunks
from shardmill.loading.graph import DEFAULT_FUNCTION, SAVED_MODEL, graph_inputs
from shardmill.loading.parsing import Batch
from shardmill.loading.source import IMAGE, MASK, ShardFile, StoredSplit, split_source
from shardmill.model.errors import ShardmillError
from shardmill.model.splits import TRAIN
from shardmill.pipelines.tf_transform.default import vocabulary_files
from shardmill.pipelines.tf_transform.function import Preprocessing, describe
from shardmill.pipelines.tf_transform.request import FITTED, FitRequest
from shardmill.pipelines.tf_transform.serving import add_file_functions
from shardmill.user_code.file import UserFunction

_ROWS = 2048
_PIXELS = 4_000_000  # in one batch; a function may hold several float copies of them
_TRIAL_ROWS = 3


def answer(request: FitRequest, scratch: Path) -> dict[str, Any] | None:
    """Traces the function and, given a version, fits it into `scratch`. Returns what was fitted."""
    if request.version is None:
        Preprocessing.traced(request.function, StoredSplit("the dataset", (), request.metadata))
        return None
    source = split_source(request.version, TRAIN)
    preprocessing = Preprocessing.traced(request.function, source)
    fitted = scratch / FITTED
    if request.function is None:
        _fit(preprocessing, scratch, fitted)
    else:
        _fit_and_try(request.function, preprocessing, scratch, fitted)
    if source.metadata.image:
        add_file_functions(fitted / SAVED_MODEL, source.metadata, preprocessing.fed)
    return _description(preprocessing, fitted)


def _fit(preprocessing: Preprocessing, scratch: Path, fitted: Path) -> None:
    source, fed = preprocessing.source, preprocessing.fed
    analyzed = {key: fed[key] for key in preprocessing.analyzed}
    to_arrow = TensorsToRecordBatchConverter(analyzed)
    config = TensorAdapterConfig(to_arrow.arrow_schema(), to_arrow.tensor_representations(), fed)
    # Workers need neither the list of every shard nor a copy of it for each.
    without_files = StoredSplit(source.name, (), replace(source.metadata, shards=()))
    preprocessing = replace(preprocessing, source=without_files)
    with (
        beam.Pipeline(FnApiRunner(), PipelineOptions(flags=[])) as pipeline,
        tft_beam.Context(temp_dir=str(scratch / "work")),
    ):
        batches = (
            pipeline
            | "ListTrainShards" >> beam.Create(source.files if analyzed else (), reshuffle=False)
            | "ReadBatches" >> beam.ParDo(_ReadBatches(without_files, analyzed))
        )
        graph = (batches, config) | "Analyze" >> tft_beam.AnalyzeDataset(preprocessing)
        _ = graph | "SaveGraph" >> tft_beam.WriteTransformFn(str(fitted))


class _ReadBatches(beam.DoFn):
    """Parses what the analyzers need. Images are decoded only if an analyzer reads them."""

    def __init__(self, source: StoredSplit, specs: dict[str, Any]) -> None:
        self._source, self._specs = source, specs

    def setup(self) -> None:
        self._parse = _parser(self._source, self._specs)
        self._to_arrow = TensorsToRecordBatchConverter(self._specs)

    def process(self, file: ShardFile) -> Iterator[pa.RecordBatch]:
        for records in _batches(file, _batch_rows(self._specs)):
            yield self._to_arrow.convert(self._parse(records))


def _parser(source: StoredSplit, specs: dict[str, Any]) -> Any:
    described = {key: describe(spec) for key, spec in specs.items()}

    def parse(serialized: Any) -> Batch:
        return graph_inputs(decode_batch(serialized, source, specs), source, described)

    return tf.function(parse, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)


def _batch_rows(specs: dict[str, Any]) -> int:
    for key in {IMAGE, MASK} & set(specs):
        pixels = specs[key].shape[1:3].num_elements()
        return min(_ROWS, max(1, _PIXELS // pixels)) if pixels else 1
    return _ROWS


def _batches(file: ShardFile, rows: int) -> Iterator[Any]:
    for chunk in record_chunks(file, chunk_bytes=32_000_000):
        for start in range(0, len(chunk), rows):
            yield tf.constant(chunk[start : start + rows], tf.string)


def _fit_and_try(
    function: UserFunction, preprocessing: Preprocessing, scratch: Path, fitted: Path
) -> None:
    """Fits, then runs the saved graph on a few records, so that a faulty one is not published."""
    try:
        _fit(preprocessing, scratch, fitted)
        file = next(file for file in preprocessing.source.files if file.records)
        records = next(_batches(file, min(_TRIAL_ROWS, _batch_rows(preprocessing.fed))))
        graph = tf.saved_model.load(str(fitted / SAVED_MODEL))
        inputs = _parser(preprocessing.source, preprocessing.fed)(records)
        outputs = getattr(graph, SAVED_MODEL)(inputs)
    except (ShardmillError, OSError):
        raise
    except Exception as error:  # noqa: BLE001
        # The user's graph can fail in any way, and Beam wraps whatever it raises.
        raise function.error(f"failed on the train split: {_root_cause(error)}") from None
    for key, value in outputs.items():
        rows = value.nrows() if isinstance(value, tf.RaggedTensor) else tf.shape(value)[0]
        if int(rows) != len(records):
            raise function.error(
                f"returned {int(rows)} rows of {key!r} for a batch of {len(records)}. "
                "Return one row for each record."
            )


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__:
        error = cause
    # TensorFlow puts a stack before its reason, and the names of nodes after it.
    text = re.sub(r"(?s)\s*\[\[.*", "", str(getattr(error, "message", error)))
    text = re.sub(r'(?s).*\n(<stack traces unavailable>|  File "[^\n]*)\n', "", text).strip()
    return text[:1000] or type(error).__name__


def _description(preprocessing: Preprocessing, fitted: Path) -> dict[str, Any]:
    digest = hashlib.sha256()
    for file in sorted((fitted / SAVED_MODEL).rglob("*")):
        if file.is_file():
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    if preprocessing.function is None:
        files = vocabulary_files(preprocessing.source)
    else:
        files = {file.name: file.name for file in sorted(fitted.glob(f"{SAVED_MODEL}/assets/*"))}
    saved = tft.TFTransformOutput(str(fitted))
    return {
        "function": str(preprocessing.function or DEFAULT_FUNCTION),
        "split": TRAIN,
        "records": preprocessing.source.records,
        "inputs": {key: describe(spec) for key, spec in preprocessing.fed.items()},
        "outputs": preprocessing.outputs,
        "analyzed": list(preprocessing.analyzed),
        "vocabularies": {
            key: {"file": f"{SAVED_MODEL}/assets/{name}", "size": _tokens(saved, name)}
            for key, name in files.items()
        },
        "sha256": digest.hexdigest(),
    }


def _tokens(saved: Any, name: str) -> int:
    return int(saved.vocabulary_size_by_name(name.removesuffix(".tfrecord.gz")))
