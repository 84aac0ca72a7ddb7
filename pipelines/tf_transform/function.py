"""A `preprocessing_fn` between the tensors that `load` has and those that tf.Transform can save."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from shardmill.loading.batches import decode_batch
from shardmill.loading.graph import to_ragged
from shardmill.loading.parsing import Batch, fill_missing
from shardmill.loading.source import StoredSplit
from shardmill.model.text import did_you_mean, listing
from shardmill.pipelines.tf_transform.default import default_preprocessing
from shardmill.user_code.file import UserFunction

_TENSORS = (tf.Tensor, tf.RaggedTensor, tf.SparseTensor)


def describe(value: Any) -> dict[str, Any]:
    """Returns the type and shape of a batched tensor or spec, for `dataset.json`."""
    return {
        "dtype": value.dtype.name,
        "shape": [None, *value.shape.as_list()[1:]],
        "ragged": isinstance(value, tf.RaggedTensor | tf.RaggedTensorSpec),
    }


@dataclass(frozen=True)
class Preprocessing:
    """What tf.Transform traces. Calling it calls the user's function, or the default for None.

    Attributes:
        offered: The spec of every input, as the function sees it.
        fed: The inputs of the saved graph. It has only those that matter, so that serving needs
            no label. A picture of unknown size is ragged here: tf.Transform reads no other kind.
        analyzed: The inputs that analyzers need.
        outputs: What `describe` says of each output.
    """

    function: UserFunction | None
    source: StoredSplit
    offered: dict[str, Any]
    fed: dict[str, Any]
    analyzed: tuple[str, ...] = ()
    outputs: dict[str, Any] | None = None

    @staticmethod
    def traced(function: UserFunction | None, source: StoredSplit) -> Preprocessing:
        """Traces the function to learn what it reads and returns. Needs no record."""
        if function:
            function.load()  # outside any graph, or its constants would belong to the first trace
        parse = tf.function(
            lambda s: fill_missing(decode_batch(s, source, source.keys), source), autograph=False
        )
        parsed = parse.get_concrete_function(tf.TensorSpec([None], tf.string)).structured_outputs
        offered = {key: _spec(value) for key, value in parsed.items()}
        whole = Preprocessing(function, source, offered, {k: _fed(s) for k, s in offered.items()})

        outputs: dict[str, Any] = {}

        def recording(inputs: Batch) -> Batch:
            returned = whole._returned(inputs)
            if function and _calls_python(tf.compat.v1.get_default_graph()):
                raise function.error(
                    "calls Python through tf.py_function or tf.numpy_function, which a saved "
                    "graph cannot hold. Use TensorFlow operations."
                )
            saved = {key: _savable(value) for key, value in returned.items()}
            for key, value in saved.items():
                outputs[key] = describe(value)
                if outputs[key] != describe(returned[key]):
                    outputs[key]["returned"] = describe(returned[key])
            return saved

        analyzed = tft.get_analyze_input_columns(recording, whole.fed)
        used = {*analyzed, *tft.get_transform_input_columns(whole, whole.fed)}
        if function and not used:
            raise function.error("returns nothing that depends on its inputs.")
        fed = {key: spec for key, spec in whole.fed.items() if key in used}
        return replace(whole, fed=fed, analyzed=tuple(sorted(analyzed)), outputs=outputs)

    def __call__(self, inputs: Batch) -> Batch:
        return {key: _savable(value) for key, value in self._returned(inputs).items()}

    def _returned(self, fed: Batch) -> Batch:
        inputs = {key: _as_offered(fed.get(key), spec) for key, spec in self.offered.items()}
        if self.function is None:
            outputs = default_preprocessing(dict(inputs), self.source)
        else:
            with self.function.blamed(self._hint):
                outputs = self.function.load()(dict(inputs))
            _check_outputs(outputs, self.function)
        # `load` passes these on by itself, and the graph would ask for them at serving time.
        changed = {key: value for key, value in outputs.items() if value is not inputs.get(key)}
        return changed or dict(outputs)

    def _hint(self, error: BaseException) -> str:
        if isinstance(error, KeyError) and error.args:
            near = did_you_mean(str(error.args[0]), self.offered)
            return f"The inputs are {listing(self.offered, 40)}.{near}"
        if any(_has_unknown_sides(spec) for spec in self.offered.values()):
            return "Without --size, the height and width of `image` are unknown to the function."
        return ""


def _check_outputs(outputs: Any, function: UserFunction) -> None:
    if not isinstance(outputs, dict) or not outputs:
        found = "an empty dict" if isinstance(outputs, dict) else type(outputs).__name__
        raise function.error(f"must return a dict of tensors, and returned {found}.")
    for key, value in outputs.items():
        if not isinstance(key, str) or not isinstance(value, _TENSORS):
            raise function.error(
                f"must return tensors by name, and returned {type(value).__name__} for {key!r}."
            )
        if value.shape.rank is None:
            raise function.error(
                f"returned {key!r} with no known shape. State it with tf.ensure_shape."
            )
        fixed_rows = value.shape.rank and value.shape[0] is not None
        if not value.shape.rank or (fixed_rows and isinstance(value, tf.Tensor)):
            raise function.error(
                f"returned {key!r} with the shape {value.shape}, which has no row for each record. "
                "Broadcast it, as in tf.zeros_like(x) + tft.mean(x)."
            )


def _calls_python(graph: Any) -> bool:
    """Such a graph would run in this process, and in no other."""
    whole = graph.as_graph_def()
    nodes = [*whole.node, *(node for inner in whole.library.function for node in inner.node_def)]
    return any("PyFunc" in node.op for node in nodes)


def _spec(value: Any) -> Any:
    shape = [None, *value.shape[1:]]
    if isinstance(value, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, value.dtype, value.ragged_rank)
    if None in shape[1:]:
        shape[1:3] = None, None  # a side that happens to be shared would bar `load(size=...)`
    return tf.TensorSpec(shape, value.dtype)


def _has_unknown_sides(value: Any) -> bool:
    dense = isinstance(value, tf.Tensor | tf.TensorSpec)
    return dense and not value.shape[1:].is_fully_defined()


def _fed(spec: Any) -> Any:
    if spec.dtype == tf.float64:
        # Whole numbers with missing cells. tf.Transform's Keras layer would make them float32.
        return tf.RaggedTensorSpec([None, None], tf.int64)
    if not _has_unknown_sides(spec):
        return spec
    return tf.RaggedTensorSpec([None, None, None, spec.shape[-1]], spec.dtype, ragged_rank=2)


def _as_offered(value: Any, spec: Any) -> Any:
    """Returns a fed input in the form of `spec`; for one that is not fed, a stand-in."""
    if value is None:
        # No output depends on it, so it is pruned from the saved graph.
        shape = spec.shape.as_list()
        empty = tf.zeros([side or 0 for side in shape], spec.dtype)
        value = tf.compat.v1.placeholder_with_default(empty, shape)
        return to_ragged(value, shape) if isinstance(spec, tf.RaggedTensorSpec) else value
    if spec.dtype == tf.float64:
        return tf.cast(value, tf.float64).to_tensor(math.nan, shape=[None, 1])[:, 0]
    if _has_unknown_sides(spec):
        value = value.to_tensor()
        value.set_shape(spec.shape)
    return value


def _savable(value: Any) -> Any:
    """tf.Transform saves only text, int64 and float32, and dense tensors only of a known size."""
    if value.dtype != tf.string:
        value = tf.cast(value, tf.float32 if value.dtype.is_floating else tf.int64)
    return to_ragged(value, value.shape.as_list()) if _has_unknown_sides(value) else value
