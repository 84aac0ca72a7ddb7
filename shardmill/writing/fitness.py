"""Whether a runner's worker would do what the driver would. If not, it must do nothing."""

from __future__ import annotations

import socket
from itertools import islice

from shardmill.imaging.recipe import library_versions, pixel_recipe
from shardmill.model.errors import EnvironmentFailure, NotShared
from shardmill.options import ImageOptions
from shardmill.records.columns import to_rows
from shardmill.storage import Location, locate
from shardmill.writing.job import ShardPlan
from shardmill.writing.reuse import fresh_rows

_SAMPLE = 8


def _cannot_see(what: str) -> NotShared:
    return NotShared(
        f"The worker on {socket.gethostname()} cannot see {what}. Mount it at the same path on "
        "every worker, or use s3:// or gs://."
    )


def require_paths(paths: dict[str, Location]) -> None:
    """Raises `NotShared` unless each named path is a file, or a folder with something in it."""
    for name, path in paths.items():
        if not (path.is_file() or next(path.children(), None)):
            raise _cannot_see(f"{name} ({path})")


def check_worker(plan: ShardPlan, options: ImageOptions, recipe: str) -> None:
    """Raises `EnvironmentFailure` where other libraries or a missing mount would change a shard."""
    if pixel_recipe(options) != recipe:
        has = ", ".join(f"{name} {version}" for name, version in library_versions().items())
        raise EnvironmentFailure(
            f"The worker on {socket.gethostname()} would make other pixels than the machine that "
            f"started the build. It has {has}. Install the same versions of these, and of "
            "Shardmill, on both."
        )
    # Reading saw every file that has a size. Here each would be rejected as missing.
    rows = (to_rows(row)[0] for _, row in islice(fresh_rows(plan), _SAMPLE))
    paths = [row.image for row in rows if isinstance(row.image, str) and row.size]
    if paths and not any(locate(path).is_file() for path in paths):
        raise _cannot_see(f"the images, such as {paths[0]}")
