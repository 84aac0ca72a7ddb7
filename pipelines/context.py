"""What the stages of one build share."""

from __future__ import annotations

import hashlib
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from shardmill.imaging.recipe import pixel_recipe
from shardmill.model.progress import Reporter
from shardmill.model.results import BuildResult
from shardmill.options import BuildOptions
from shardmill.pipelines.workers import BeamWorkers
from shardmill.planning.decisions import Decisions
from shardmill.planning.plan import Plan
from shardmill.planning.read import Survey
from shardmill.planning.reuse import EarlierWork
from shardmill.planning.shard_count import shard_count
from shardmill.records.planned import RecordSpec
from shardmill.storage.sorted_runs import SortedRun
from shardmill.validation.expectations import Expectations
from shardmill.validation.process import expectations_of
from shardmill.versions.metadata import Metadata, ShardFormat
from shardmill.versions.output import Output
from shardmill.versions.version import Version

if TYPE_CHECKING:
    from shardmill.pipelines.step import Stepped


@dataclass(frozen=True)
class Context:
    """One build, once its source is planned. `result` is filled in as it goes.

    `preprocessing` is the fingerprint of the tf.Transform function, or empty without one. Where
    the rows were `stepped`, the survey and the plan are those of the step's examples.
    """

    options: BuildOptions
    source: dict[str, str]
    task: str
    survey: Survey
    decided: Decisions
    earlier: EarlierWork
    excluded: list[SortedRun]
    plan: Plan
    output: Output
    previous: Version | None
    preprocessing: str
    workers: BeamWorkers
    reporter: Reporter
    result: BuildResult
    stepped: Stepped | None = None

    @cached_property
    def spec(self) -> RecordSpec:
        spec = self.decided.spec(self.plan.varying_columns)
        return replace(spec, remake=self.stepped.remake) if self.stepped else spec

    @cached_property
    def format(self) -> ShardFormat:
        recipe, compression = pixel_recipe(self.spec.image), self.options.shards.compression
        return ShardFormat.of(self.spec.schema, recipe, compression, full=self.options.run.full)

    @cached_property
    def shard_counts(self) -> dict[str, int]:
        sizes, options = self.plan.sizes.items(), self.options.shards
        return {split: shard_count(size, self.spec.image, options) for split, size in sizes}

    @property
    def expectations(self) -> Expectations:
        return expectations_of(self.spec, self.format.compression)

    @cached_property
    def planned_metadata(self) -> Metadata:
        """What is known of the version before any image is read."""
        classes = self.decided.classes
        return Metadata(
            features=self.spec.schema,
            classes=classes.label_map.names,
            image=self.expectations.image,
            task=self.task,
            keypoints=self.spec.keypoints,
            compression=self.format.compression,
            source=self.source,
            options=self.options.to_flat(),
            numbered_classes=classes.numbered,
            pixel_recipe=self.format.pixel_recipe,
            plan_digest=self._digest(),
        )

    def _digest(self) -> str:
        """Stands for everything that shapes the version, apart from the images' content."""
        options, sizes, ledger = self.options, self.plan.sizes.items(), self.plan.ledger
        # By the estimate alone: real sizes follow from the images, and only a rebuild knows them.
        estimated = {
            split: shard_count(replace(size, stored_bytes=0), self.spec.image, options.shards)
            for split, size in sizes
        }
        settings = (
            (self.plan.digest, ledger.rejections_digest + ledger.problems_digest),
            self.spec.schema.to_json(),
            self.decided.classes.label_map.names,
            estimated,
            self.format.pixel_recipe,
            (options.splits.seed, options.splits.stratify, options.gates.dedupe),
            (options.shards.compression, options.shards.sharding, options.shards.dali_index),
            self.preprocessing,
            *([astuple(self.spec.keypoints)] if self.spec.keypoints else []),
        )
        return hashlib.sha256(ascii(settings).encode()).hexdigest()
