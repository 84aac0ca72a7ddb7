"""`shardmill.load`: a dataset as `tf.data`, with no feature spec or parse function to write."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal

from shardmill.inspecting.foreign.files import Paths, as_locations
from shardmill.loading.folds import Fold, in_fold
from shardmill.loading.foreign import foreign_source
from shardmill.loading.options import Augmentation, LoadOptions, key_names, sides
from shardmill.loading.source import StoredSplit, split_source
from shardmill.model.box_formats import STORED_FORMAT
from shardmill.model.errors import UsageError
from shardmill.model.installed import require
from shardmill.model.splits import TRAIN
from shardmill.processes.tensorflow_import import import_tensorflow
from shardmill.versions import layout
from shardmill.versions.version import find_version, open_version

if TYPE_CHECKING:
    import tensorflow as tf


def load(
    path: Paths,
    split: str | Sequence[str] | None = None,
    *,
    batch_size: int | None = None,
    shuffle: bool | None = None,
    shuffle_buffer: int | None = None,
    seed: int | None = None,
    epochs: int | None = 1,
    drop_remainder: bool = False,
    part: int = 0,
    parts: int = 1,
    keys: Iterable[str] | None = None,
    as_supervised: bool = False,
    one_hot: bool = False,
    ragged: bool = False,
    max_boxes: int | None = None,
    size: int | str | None = None,
    width: int | None = None,
    height: int | None = None,
    fit: Literal["crop", "pad", "stretch"] | None = None,
    normalize: Literal["0..1", "per_image", "dataset"] | None = None,
    augment: bool | str | Iterable[str] | Mapping[str, float] = False,
    transformed: bool = False,
    shape: Sequence[int] | None = None,
    channels: int | None = None,
    box_format: str = STORED_FORMAT,
    fold: tuple[int, int] | None = None,
    all_but_fold: tuple[int, int] | None = None,
    group_by: str | None = None,
    balance: bool = False,
) -> tf.data.Dataset:
    """Returns a split as a `tf.data.Dataset` that yields each record once in each epoch.

    An element is a dict of `image`, `label`, `id`, `boxes`, `box_labels`, `is_crowd`, `num_boxes`,
    `mask` and the other columns, as far as the dataset has them. The version is chosen now, so a
    later build does not change what is read.

    Args:
        path: A build's OUTPUT (for its newest version), a version, or any TFRecord files or glob.
        split: `train` by default, in any of its spellings; a slice such as `train[:10%]`; a union
            such as `train+validation`; or `all`. A list gives a list of datasets. Among other
            people's files it chooses by their names.
        batch_size: None yields single records.
        shuffle: Anew in each epoch. By default only what holds some of `train` is shuffled, and
            never a held-out `fold`.
        shuffle_buffer: Records to shuffle among. By default 10,000, or 256 MB if that is less.
        seed: Makes the order and the augmentation of every epoch repeatable.
        epochs: Passes over the split; None repeats for ever. No batch spans two epochs.
        drop_remainder: Drops a last, smaller batch, and gives all parts equally many batches.
        part: Which of the `parts` this worker reads, from 0.
        parts: How many workers share the split.
        keys: The keys to return. What is left out is not decoded.
        as_supervised: Yields (image, target) for `model.fit`.
        one_hot: Returns a class label as a vector. Several labels are always multi-hot.
        ragged: Returns boxes, lists and optional columns ragged, with nothing padded or filled.
        max_boxes: Pads boxes to this many, instead of to the most in the batch.
        size: Resizes to a square, or to "WIDTHxHEIGHT".
        width: With `height`, instead of `size`.
        height: With `width`, instead of `size`.
        fit: How to reach the size. By default `crop`, or `pad` with boxes or masks.
        normalize: Returns float32 pixels: from 0 to 1, or standardized by each image's or by the
            dataset's mean and standard deviation. By default they are uint8.
        augment: True, some of `crop`, `flip` and `colour`, or a strength from 0 to 1 for each.
            Boxes and masks move with the pixels.
        transformed: Applies the graph that `--transform` or `--preprocessing-fn` fitted.
        shape: (height, width, channels) of raw pixels in other people's records that state none.
        channels: 1 or 3, to decode other people's image files as grey or in colour. By default
            as in a sample of them.
        box_format: `xyxy`, `yxyx`, `xywh` or `center_xywh`, in pixels of the returned image, or
            with `rel_` in front from 0 to 1.
        fold: (k, n) reads the k-th of n folds, counted from 0.
        all_but_fold: (k, n) reads the other folds.
        group_by: The column whose records share a fold. By default the build's `--group-by`.
        balance: Gives every class equally many records in an epoch, by repeating and leaving out.

    Raises:
        UsageError: The arguments do not suit the dataset.
        DataError: A local shard is missing or has the wrong size.
    """
    given: dict[str, Any] = dict(locals())
    if isinstance(split, list | tuple):
        given["path"] = _pinned(path)
        return [load(**given | {"split": each}) for each in given["split"]]
    height, width = sides(size, width, height)
    folds = Fold.parse(fold, all_but_fold, group_by)
    source = in_fold(_source(path, given["split"], shape, channels, height is not None), folds)
    given |= {"height": height, "width": width, "augment": Augmentation.parse(augment)}
    given["shuffle"] = (source.split == TRAIN and fold is None) if shuffle is None else shuffle
    given["keys"] = key_names(keys)
    options = LoadOptions(**{field.name: given[field.name] for field in fields(LoadOptions)})

    require("`load`", "tensorflow", otherwise="`data_source` reads without it. ")
    # Imported last, so that a mistake is reported without the wait for TensorFlow.
    from shardmill.loading.batches import make_dataset

    return make_dataset(source, options)


def _pinned(path: Paths) -> Paths:
    """Returns a dataset's newest version, so that several splits come from the same one."""
    first, *others = as_locations(path)
    version = None if others else find_version(first)
    return version.folder if version else path


def _source(
    path: Paths, split: str | None, shape: Sequence[int] | None, channels: int | None, resized: bool
) -> StoredSplit:
    first, *others = as_locations(path)
    # The shards of a build that has not published must not pass for other people's records.
    is_output = (first / layout.PRIVATE).is_dir() or (first.parent / layout.PRIVATE).is_dir()
    find = open_version if is_output and first.is_dir() else find_version
    version = None if others else find(first)
    if version is None:
        return foreign_source(path, split, shape, channels, resized)
    if shape is not None:
        raise UsageError(
            f"{version.folder} states the shape of its images. Drop shape=; size= resizes them."
        )
    if channels is not None:
        raise UsageError(
            f"{version.folder} states the channels of its images. Drop channels=, or build it "
            "again with --channels."
        )
    return split_source(version, TRAIN if split is None else split)


def load_numpy(path: Paths, split: str | Sequence[str] | None = None, **options: Any) -> Any:
    """Like `load`, but returns an iterator of NumPy arrays, for PyTorch, JAX or any other use.

    The arrays are writable. A ragged batch is a list with an array for each record.
    """
    dataset = load(path, split, **options)
    tensorflow = import_tensorflow()

    def to_numpy(value: Any) -> Any:
        if isinstance(value, tensorflow.RaggedTensor):
            return [to_numpy(row) for row in value]
        if isinstance(value, tensorflow.SparseTensor):
            value = tensorflow.sparse.to_dense(tensorflow.sparse.reorder(value))
        return value.numpy()

    def arrays(elements: Any) -> Iterator[Any]:
        return (tensorflow.nest.map_structure(to_numpy, element) for element in elements)

    return list(map(arrays, dataset)) if isinstance(dataset, list) else arrays(dataset)
