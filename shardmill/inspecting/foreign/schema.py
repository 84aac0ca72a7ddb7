"""A schema for other people's records: what each feature holds, and what it means."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from shardmill.inspecting.foreign.image import size_keys
from shardmill.inspecting.pixels import Features, ImageStorage
from shardmill.inspecting.record import CORNERS
from shardmill.model.labels import is_one_to_one
from shardmill.model.text import printable
from shardmill.records import features as keys
from shardmill.records.example import Values
from shardmill.records.features import Arity, DType, Feature, Schema, make_schema
from shardmill.storage import Location
from shardmill.versions import layout

TypedFeatures = Mapping[str, tuple[DType | None, Values]]

LARGEST_SHARE = 2  # of a corner: a box may pass the image's edge, but more is in pixels

_STANDARD = make_schema(boxes=True, masks=True).standard
_LABELS = (
    keys.LABEL, "label", "labels", "image/label", "image_label", "class_label", "label_id",
    "class_id", "class", "image_class", "image/class", "cls", "category_id", "target", "y",
)  # fmt: skip
_LABEL_TEXTS = (keys.LABEL_TEXT, "label_text", "label_name", "class_name", "class_text", *_LABELS)
_FILENAMES = (
    keys.FILENAME, "filename", "file_name", "image_name", "image/name", "img_name", "name",
    "image_path", "path",
)  # fmt: skip
_IDS = (keys.ID, "id", "image_id", "key")
_MAX_LABEL_FILE = 2**24


class SeenFeatures:
    """The types and lengths of the features in any number of records."""

    def __init__(self) -> None:
        self.records = 0
        self._dtypes: dict[str, Counter[DType]] = defaultdict(Counter)
        self._filled, self._several = Counter[str](), set[str]()

    def add(self, features: TypedFeatures) -> None:
        self.records += 1
        for key, (dtype, values) in features.items():
            if dtype is not None:
                self._dtypes[key][dtype] += 1
            self._filled[key] += bool(values)
            if len(values) > 1:
                self._several.add(key)

    def dtypes(self) -> dict[str, DType]:
        """The commonest type of each feature that ever had one, in order of key."""
        return {key: seen.most_common(1)[0][0] for key, seen in sorted(self._dtypes.items())}

    def arity(self, key: str) -> Arity:
        if key in self._several or not self._filled[key]:
            return "list"
        return "scalar" if self._filled[key] == self.records else "optional"


def infer_schema(
    seen: SeenFeatures, sample: Sequence[Features], image: ImageStorage | None
) -> Schema:
    """Returns every feature: under its standard name where its meaning is clear, else a column."""
    dtypes = seen.dtypes()
    names: dict[str, str] = {}  # the standard name of a stored key

    def claim(name: str, spellings: Sequence[str], suits: Callable[[str], bool]) -> None:
        free = {key.lower(): key for key in dtypes if key not in names}
        found = (free[word] for word in spellings if word in free and suits(free[word]))
        if name not in names.values() and (key := next(found, None)):
            names[key] = name

    def lists(key: str) -> list[Sequence[Any]]:
        return [features.get(key, ()) for features in sample]

    def is_text(key: str) -> bool:
        return dtypes[key] == "bytes" and all(_is_text(v) for values in lists(key) for v in values)

    def is_label(key: str) -> bool:
        if seen.arity(key) != "list":
            return dtypes[key] != "bytes"
        return dtypes[key] == "int64" and _are_id_sets(lists(key))

    def is_label_text(key: str) -> bool:
        ids = next((stored for stored, name in names.items() if name == keys.LABEL), None)
        paired = key == keys.LABEL_TEXT or ids is None or _name_each_other(lists(ids), lists(key))
        return is_text(key) and paired

    def is_name(key: str) -> bool:
        return is_text(key) and seen.arity(key) != "list"

    if image is not None:
        names[image.key] = keys.ENCODED
        for name, key in size_keys(image.key, dtypes).items():
            if seen.arity(key) != "list":
                names[key] = name
    claim(keys.LABEL, _LABELS, is_label)
    claim(keys.LABEL_TEXT, _LABEL_TEXTS, is_label_text)
    claim(keys.FILENAME, _FILENAMES, is_name)
    claim(keys.ID, _IDS, is_name)
    # Corners in pixels would be drawn and exported as shares of the image, so they stay columns.
    has_boxes = all(
        dtypes.get(key) == "float" and all(_is_share(v) for values in lists(key) for v in values)
        for key in CORNERS
    )
    for name, standard in _STANDARD.items():
        single = standard.arity == "scalar"
        if name == keys.ENCODED or name not in dtypes or dtypes[name] != standard.dtype:
            continue
        if seen.arity(name) != "list" if single else has_boxes:
            claim(name, [name], lambda _: True)

    def arity(key: str) -> Arity:
        is_box_list = key in names and _STANDARD[names[key]].arity == "list"
        return "list" if is_box_list else seen.arity(key)

    return Schema(
        tuple(
            Feature(names.get(key, key), key, dtype, arity(key), is_column=key not in names)
            for key, dtype in dtypes.items()
        )
    )


def find_classes(
    schema: Schema, sample: Sequence[Features], folder: Location
) -> tuple[dict[int, str], dict[int, str]]:
    """Returns the names of the images' and of the boxes' class ids, from records and files."""
    images, boxes = {}, {}
    if keys.LABEL in schema and schema[keys.LABEL].dtype == "int64":
        file = folder / (schema[keys.LABEL].key.replace("/", "-") + layout.TFDS_LABELS_SUFFIX)
        images = dict(enumerate(filter(None, map(str.strip, _text(file).split("\n")))))
        images.update(_named_ids(schema, sample, keys.LABEL, keys.LABEL_TEXT))
    if keys.BOX_LABEL in schema:
        boxes = _label_map(_text(folder / layout.LABEL_MAP))
        boxes.update(_named_ids(schema, sample, keys.BOX_LABEL, keys.BOX_TEXT))
    return images, boxes


def find_clash(schema: Schema, sample: Sequence[Features]) -> str | None:
    """Says so where the records give one class id two names, as files of two datasets do."""
    for ids, texts in ((keys.LABEL, keys.LABEL_TEXT), (keys.BOX_LABEL, keys.BOX_TEXT)):
        names: dict[int, str] = {}
        for number, name in _named_ids(schema, sample, ids, texts) if ids in schema else ():
            if names.setdefault(number, name) != name:
                return printable(
                    f"Id {number} of {schema[ids].key!r} is {names[number]!r} in some records and "
                    f"{name!r} in others. If the files are of different datasets, load each by "
                    "itself."
                )
    return None


def _named_ids(
    schema: Schema, sample: Sequence[Features], ids: str, texts: str
) -> Iterator[tuple[int, str]]:
    for features in sample if texts in schema else ():
        pairs = features.get(schema[ids].key, ()), features.get(schema[texts].key, ())
        for number, text in zip(*pairs, strict=False):
            if isinstance(number, int) and number >= 0 and isinstance(text, bytes) and text:
                yield number, text.decode(errors="replace")


def _text(file: Location) -> str:
    try:
        return file.read_bytes(_MAX_LABEL_FILE).decode(errors="replace")
    except (OSError, ValueError):  # ValueError: a NUL in a feature's key
        return ""


def _label_map(text: str) -> dict[int, str]:
    classes = {}
    for item in re.split(r"\bitem\s*:?\s*\{", text):
        number = re.search(r"\bid\s*:\s*(\d+)", item)
        names = (
            re.search(rf"""\b{word}\s*:\s*(['"])([^\\\n]*?)\1""", item)
            for word in ("display_name", "name")
        )
        if number and (name := next(filter(None, names), None)):
            classes[int(number[1])] = name[2]
    return classes


def _is_text(value: Any) -> bool:
    if not isinstance(value, bytes) or len(value) > 4096:
        return False
    # Labels and masks are also stored as raw numbers, which are full of low control bytes.
    return not re.search(rb"[\x00-\x06]", value)


def _is_share(value: Any) -> bool:
    return isinstance(value, float) and not abs(value) > LARGEST_SHARE


def _name_each_other(ids: Sequence[Sequence[Any]], texts: Sequence[Sequence[Any]]) -> bool:
    """Whether each id always comes with one text, and each text with one id."""
    pairs = {pair for both in zip(ids, texts, strict=True) for pair in zip(*both, strict=False)}
    return is_one_to_one(pairs)


def _are_id_sets(lists: Sequence[Sequence[Any]]) -> bool:
    """Whether lists hold class ids, and not a one-hot vector, a sequence or a mask."""
    one_hot = len({len(ids) for ids in lists}) == 1 and all({*ids} <= {0, 1} for ids in lists)
    return not one_hot and all(len({*ids}) == len(ids) for ids in lists)
