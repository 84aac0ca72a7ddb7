"""What the tf.data check is asked and what it answers, for callers that have no TensorFlow."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from shardmill.model.errors import EnvironmentFailure
from shardmill.model.findings import Finding
from shardmill.processes.pool import ProcessDied
from shardmill.records.features import Schema
from shardmill.storage import Location
from shardmill.versions.metadata import ShardInfo, StoredImage


@dataclass(frozen=True)
class Expectations:
    """What every record of a dataset must agree with."""

    schema: Schema
    image: StoredImage | None
    class_count: int
    compression: str


@dataclass(frozen=True)
class Verdict:
    """What reading one shard back showed. The sums are of decoded pixels, for each channel."""

    records: int
    findings: list[Finding] = field(default_factory=list)
    pixels: int = 0
    sums: list[float] = field(default_factory=list)
    squares: list[float] = field(default_factory=list)

    def write(self, file: Location) -> None:
        file.write_bytes(json.dumps(dataclasses.asdict(self)).encode())

    @staticmethod
    def read(file: Location) -> Verdict:
        stored = json.loads(file.read_bytes())
        return Verdict(**stored | {"findings": [Finding(**f) for f in stored["findings"]]})


def get_ready(expected: Expectations) -> None:
    """Does in the checker what the first `judge` would otherwise have to wait for."""
    from shardmill.validation.shard import trace

    trace(expected)


def judge(file: Location, shard: ShardInfo, expected: Expectations, measure: bool) -> Verdict:
    """Reads a shard back through tf.data. It is for the checker, as it imports TensorFlow."""
    from shardmill.validation.shard import check_shard

    with file.local_copy() as path:
        return check_shard(path, shard, expected, measure=measure)


def await_verdict(future: Future[Verdict], shard: ShardInfo) -> Verdict:
    try:
        return future.result()
    except ProcessDied as died:
        raise EnvironmentFailure(
            f"TensorFlow's process ended while it read {shard.name} ({died}). Memory may have run "
            "out: run the same command again, with fewer --workers if it recurs."
        ) from None


def mean_and_std(verdicts: Iterable[Verdict]) -> tuple[list[float], list[float]] | None:
    """Returns the statistics of all measured pixels, from 0 to 255; None if there are none."""
    measured = [verdict for verdict in verdicts if verdict.pixels]
    pixels = sum(verdict.pixels for verdict in measured)
    if not pixels:
        return None
    means = [math.fsum(s) / pixels for s in zip(*(v.sums for v in measured), strict=True)]
    squares = [math.fsum(s) / pixels for s in zip(*(v.squares for v in measured), strict=True)]
    stds = [
        math.sqrt(max(0, square - mean**2)) for mean, square in zip(means, squares, strict=True)
    ]
    return [round(mean, 3) for mean in means], [round(std, 3) for std in stds]
