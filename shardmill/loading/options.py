"""The arguments of `load`, checked before TensorFlow is imported."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from shardmill.loading.source import BOXES, MASK, StoredSplit
from shardmill.model.box_formats import STORED_FORMAT, check_box_format, is_in_pixels
from shardmill.model.errors import UsageError
from shardmill.model.text import did_you_mean, listing, printable

FITS = ("crop", "pad", "stretch")
NORMALIZATIONS = ("0..1", "per_image", "dataset")
_STRENGTHS = {"crop": 0.5, "flip": 0.5, "colour": 0.2}


@dataclass(frozen=True)
class Augmentation:
    """Each strength is from 0 (off) to 1.

    Attributes:
        crop: The largest share of the area that a random crop cuts away.
        flip: The chance of mirroring left to right.
        colour: How far brightness, contrast and saturation are each scaled up or down.
    """

    crop: float = 0.0
    flip: float = 0.0
    colour: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.crop or self.flip or self.colour)

    @staticmethod
    def parse(value: Any) -> Augmentation:
        """Takes True for all three, some of their names, or a strength for each name."""
        if value is None or isinstance(value, bool):
            return Augmentation(**_STRENGTHS) if value else Augmentation()
        if isinstance(value, str):
            value = [name.strip() for name in value.split(",")]
        if not isinstance(value, Iterable):
            raise UsageError(f"augment cannot be {value!r}: give True, or a list such as ['flip'].")
        strengths = {}
        for given in value:
            name = "colour" if given == "color" else given
            if name not in _STRENGTHS:
                raise UsageError(
                    f"There is no augmentation {given!r}.{did_you_mean(str(given), _STRENGTHS)} "
                    f"Choose from {', '.join(_STRENGTHS)}."
                )
            strength = value[given] if isinstance(value, Mapping) else True
            if strength is True:
                strength = _STRENGTHS[name]
            if not isinstance(strength, Real) or not 0 <= float(strength) <= 1:
                raise UsageError(
                    f"The strength of {given!r} cannot be {strength!r}: give a number from 0 to 1."
                )
            strengths[name] = float(strength)
        return Augmentation(**strengths)


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of `load`, which documents them, with the size as `height` and `width`."""

    batch_size: int | None = None
    shuffle: bool = False
    shuffle_buffer: int | None = None
    seed: int | None = None
    epochs: int | None = 1
    drop_remainder: bool = False
    part: int = 0
    parts: int = 1
    keys: tuple[str, ...] | None = None
    as_supervised: bool = False
    one_hot: bool = False
    ragged: bool = False
    max_boxes: int | None = None
    height: int | None = None
    width: int | None = None
    fit: str | None = None
    normalize: str | None = None
    augment: Augmentation = Augmentation()
    transformed: bool = False
    box_format: str = STORED_FORMAT
    balance: bool = False

    def __post_init__(self) -> None:
        for name in ("batch_size", "shuffle_buffer", "epochs", "max_boxes", "height", "width"):
            self._whole(name, 1, optional=True)
        self._whole("seed", 0, optional=True)
        self._whole("parts", 1)
        self._whole("part", 0)
        if self.part >= self.parts:
            raise UsageError(
                f"part={self.part} is not one of parts={self.parts}. Parts are numbered from 0, "
                "as in part=1, parts=2 for the second of two workers."
            )
        for name, choices in (("fit", FITS), ("normalize", NORMALIZATIONS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise UsageError(
                    f"{name} cannot be {value!r}: choose one of {', '.join(map(repr, choices))}."
                )
        check_box_format(self.box_format)
        if (self.height is None) != (self.width is None):
            raise UsageError("Give both width= and height=, or size= for a square.")
        if self.fit and self.height is None:
            raise UsageError("fit= says how to reach a size. Give size= too, as in size=224.")
        if self.ragged and self.max_boxes:
            raise UsageError("max_boxes= pads the boxes and ragged=True does not. Give only one.")
        if self.transformed and self.normalize:
            raise UsageError(
                "With transformed=True the saved graph decides the pixel values. Drop normalize=."
            )
        if self.keys == ():
            raise UsageError("keys= is empty. Name at least one, or leave it out for all.")
        if self.as_supervised and self.keys is not None:
            raise UsageError("as_supervised=True chooses the keys itself. Drop keys=.")

    def _whole(self, name: str, least: int, *, optional: bool = False) -> None:
        value = getattr(self, name)
        if value is not None or not optional:
            object.__setattr__(self, name, whole_number(name, value, least))


def whole_number(name: str, value: Any, least: int) -> int:
    with suppress(TypeError):  # A framework's scalar counts as one too.
        if not isinstance(value, bool) and (number := operator.index(value)) >= least:
            return number
    raise UsageError(f"{name} cannot be {value!r}: give a whole number of at least {least}.")


def key_names(keys: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if keys is None else (keys,) if isinstance(keys, str) else tuple(keys)


def check_keys(asked: Iterable[str], known: Sequence[str], place: str) -> None:
    for key in asked:
        if key not in known:
            raise UsageError(
                printable(
                    f"There is no key {key!r} in {place}.{did_you_mean(str(key), known)} "
                    f"It has {listing(known, 20)}."
                )
            )


def check_boxes(source: StoredSplit, options: LoadOptions) -> None:
    if BOXES not in source.keys and (options.max_boxes or options.box_format != STORED_FORMAT):
        argument = "max_boxes" if options.max_boxes else "box_format"
        raise UsageError(f"There are no boxes in {source.name}. Drop {argument}=.")
    if is_in_pixels(options.box_format) and source.storage is None:
        raise UsageError(
            f"There are no images in {source.name}, so its boxes have no pixels. "
            f"Give box_format='rel_{options.box_format}'."
        )


def fit_for(source: StoredSplit, options: LoadOptions) -> str:
    """Returns how to reach a size. By default nothing that is annotated is cut off."""
    return options.fit or ("pad" if BOXES in source.keys or MASK in source.keys else "crop")


def sides(size: Any, width: int | None, height: int | None) -> tuple[int | None, int | None]:
    """Returns the (height, width) that was asked for in either way."""
    if size is None:
        return height, width
    if width is not None or height is not None:
        raise UsageError("Give either size= or width= and height=, not both.")
    if isinstance(size, tuple | list):
        raise UsageError(
            f"size cannot be {size!r}: a pair does not say which side is which; "
            "give width= and height=."
        )
    numbers = str(size).lower().split("x")
    if len(numbers) > 2 or not all(n.isdecimal() and int(n) > 0 for n in numbers):
        raise UsageError(f"size cannot be {size!r}: give 224, or '160x48' for width x height.")
    return int(numbers[-1]), int(numbers[0])
