"""The errors that users are meant to see. Each names the place, the cause and the remedy."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from shardmill.model.results import BuildResult

DAMAGE_REMEDY = "`shardmill validate` lists all the damage; build again with --full to repair it."


class ShardmillError(Exception):
    """A failure that is no bug. `exit_code` is what the command line exits with.

    From `shardmill.build`, `result` holds what had been counted when it failed.
    """

    exit_code = 70
    result: BuildResult | None = None


class DataError(ShardmillError):
    """The data failed a check, and nothing was published."""

    exit_code = 1


class UsageError(ShardmillError, ValueError):
    """Wrong usage, or a source that cannot be understood."""

    exit_code = 2


class EnvironmentFailure(ShardmillError):
    """A disk, an object store, a lock or a runner failed. A retry may help."""

    exit_code = 3


class NotShared(EnvironmentFailure):
    """A runner's worker cannot see a path that the driver can."""


@contextmanager
def explained_os_errors() -> Iterator[None]:
    """Reports an `OSError` that nothing nearer could explain as an `EnvironmentFailure`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except MemoryError:
        raise EnvironmentFailure(
            "Memory ran out. Give the source in smaller files, or use a machine that has more."
        ) from None
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise UsageError(f"{error.filename!s:.200} is too long a name. Shorten it.") from None
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and run the same command again: finished shards are kept."
        elif error.errno == errno.EACCES and "://" in str(error.filename):
            remedy = "Use credentials that allow it, or name nothing in that folder."
        elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            remedy = "Check the permissions, or give a folder that this user may write to."
        else:
            remedy = "Check the storage, and run the same command again."
        place = f"{error.filename}: " if error.filename else ""
        raise EnvironmentFailure(f"{place}{error.strerror or error}. {remedy}") from error
