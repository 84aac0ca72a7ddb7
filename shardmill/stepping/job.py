"""What every call of a step shares, and how it reaches other processes."""

from __future__ import annotations

import hashlib
import pickle
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from shardmill.model.rows import Row
from shardmill.records.planned import RecordSpec
from shardmill.storage.sorted_runs import SortedRun
from shardmill.user_code.base import UserCode

# Raise it with any change to what a step is given, or to what is kept of its result.
_REVISION = 1


@dataclass(frozen=True)
class StepJob:
    """A step, and the source's planned `rows`, which `spec` describes as they are before it."""

    code: UserCode
    spec: RecordSpec
    pixel_recipe: str
    rows: list[SortedRun]
    seed: int

    @cached_property
    def recipe(self) -> str:
        """Is equal only where the same row gives the same outcome."""
        image = self.spec.image
        limits = (image.min_size, image.max_pixels, image.max_file_mb)
        settings = (_REVISION, self.code.digest().hex(), self.pixel_recipe, limits)
        return hashlib.sha256(ascii(settings).encode()).hexdigest()[:24]

    def load(self) -> StepJob:
        return self

    def save(self, folder: str) -> SavedJob:
        """No other user may be able to write to the folder, since loading a pickle runs code."""
        (file := Path(folder, "job")).write_bytes(pickle.dumps(self))
        return SavedJob(file)


@dataclass(frozen=True)
class SavedJob:
    """Stands for a job, which may hold a model, in each part and call on one machine."""

    file: Path

    def load(self) -> StepJob:
        return _loaded(self.file)


SentJob = StepJob | SavedJob


@lru_cache(maxsize=1)
def _loaded(file: Path) -> StepJob:
    job: StepJob = pickle.loads(file.read_bytes())
    return job


def given_hash(row: Row, spec: RecordSpec) -> bytes:
    """Stands for all that a step is given of a row, apart from its id and its pixels."""
    columns = [(column.name, column.arity == "list") for column in spec.schema.columns]
    described = ascii((row.split, spec.schema.label_kind == "float", columns)).encode()
    return hashlib.blake2b(row.annotation_hash + described, digest_size=8).digest()
