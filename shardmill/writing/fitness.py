"""Whether a runner's worker would write what the driver would. If not, it must write nothing."""

from __future__ import annotations

import socket
from contextlib import closing
from itertools import islice

from shardmill.imaging.recipe import library_versions, pixel_recipe
from shardmill.model.errors import EnvironmentFailure
from shardmill.storage import locate
from shardmill.versions.tasks import Job, ShardPlan

_SAMPLE = 8


def check_worker(plan: ShardPlan, job: Job) -> None:
    """Raises `EnvironmentFailure` where other libraries or a missing mount would change a shard."""
    worker = f"The worker on {socket.gethostname()}"
    if pixel_recipe(job.spec.image) != job.origin.pixel_recipe:
        has = ", ".join(f"{name} {version}" for name, version in library_versions().items())
        raise EnvironmentFailure(
            f"{worker} would make other pixels than the machine that started the build. It has "
            f"{has}. Install the same versions of these, and of Shardmill, on both."
        )
    remedy = "Mount it at the same path on every worker, or use s3:// or gs://."
    if job.attempt.origin() is None:
        raise EnvironmentFailure(f"{worker} cannot see OUTPUT ({job.attempt.folder}). {remedy}")
    # The driver saw every file that has a size. Here each would be rejected as missing.
    images = (task.row.image for task in job.tasks(plan) if task.needs_decoding and task.row.size)
    with closing(images):
        paths = list(islice((image for image in images if isinstance(image, str)), _SAMPLE))
    if paths and not any(locate(path).is_file() for path in paths):
        raise EnvironmentFailure(f"{worker} cannot see the images, such as {paths[0]}. {remedy}")
