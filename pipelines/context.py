"""What the stages of one build share."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property

from shardmill.imaging.recipe import pixel_recipe
from shardmill.model.progress import Reporter
from shardmill.model.results import BuildResult
from shardmill.options import BuildOptions
from shardmill.pipelines.runners.runner import Runner
from shardmill.planning.plan import Plan
from shardmill.processes.crew import Crew
from shardmill.records.features import ENCODED, MASK
from shardmill.validation.verdict import Expectations
from shardmill.versions.attempt import Origin
from shardmill.versions.metadata import Metadata, StoredImage
from shardmill.versions.output import Output
from shardmill.versions.version import Version


@dataclass(frozen=True)
class Context:
    """One build, once its source is planned. `result` is filled in as it goes.

    `preprocessing` is the fingerprint of the tf.Transform function, or empty without one.
    """

    options: BuildOptions
    source: dict[str, str]
    task: str
    plan: Plan
    output: Output
    previous: Version | None
    preprocessing: str
    runner: Runner
    crew: Crew
    reporter: Reporter
    result: BuildResult

    @cached_property
    def origin(self) -> Origin:
        spec, compression = self.plan.spec, self.options.shards.compression
        return Origin.of(
            spec.schema, pixel_recipe(spec.image), compression, full=self.options.run.full
        )

    @cached_property
    def planned_metadata(self) -> Metadata:
        """What is known of the version before any image is read."""
        plan = self.plan
        return Metadata(
            features=plan.spec.schema,
            classes=plan.classes.label_map.names,
            image=self._stored_image(),
            task=self.task,
            compression=self.options.shards.compression,
            source=self.source,
            options=self.options.to_flat(),
            numbered_classes=plan.classes.numbered,
            pixel_recipe=self.origin.pixel_recipe,
            plan_digest=self._digest(),
        )

    @property
    def expectations(self) -> Expectations:
        planned = self.planned_metadata
        return Expectations(
            planned.features, planned.image, len(planned.classes), planned.compression
        )

    def _stored_image(self) -> StoredImage | None:
        schema, image = self.plan.spec.schema, self.plan.spec.image
        if ENCODED not in schema:
            return None
        fixed = image.target if image.fit in ("crop", "pad", "stretch") else None
        width, height = fixed or (None, None)
        ignore = image.mask_ignore if MASK in schema else None
        return StoredImage(str(image.encoding), image.channels, height, width, ignore)

    def _digest(self) -> str:
        """Stands for everything that shapes the version, apart from the images' content."""
        plan, options = self.plan, self.options
        settings = (
            plan.digest,
            plan.spec.schema.to_json(),
            plan.classes.label_map.names,
            plan.shard_counts,
            self.origin.pixel_recipe,
            (options.splits.seed, options.splits.stratify, options.gates.dedupe),
            (options.shards.compression, options.shards.sharding, options.shards.dali_index),
            self.preprocessing,
        )
        return hashlib.sha256(ascii(settings).encode()).hexdigest()
