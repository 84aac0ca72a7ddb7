"""The options of the tf.Transform stage."""

from __future__ import annotations

from dataclasses import dataclass

from shardmill.options.declare import OptionGroup, option, path, switch


@dataclass(frozen=True)
class TransformOptions(OptionGroup):
    """Whether preprocessing is fitted, and by which function."""

    title = "tf.Transform"

    transform: bool = option(False, "fit the default preprocessing on the train split", switch)
    preprocessing_fn: str | None = option(
        None, "fit your own preprocessing_fn instead", path, "FILE.py:FUNCTION"
    )

    @property
    def wanted(self) -> bool:
        return self.transform or self.preprocessing_fn is not None
