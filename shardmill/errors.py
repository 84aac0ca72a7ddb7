"""The errors that users are meant to see. Each names the place, the cause and the remedy."""

from __future__ import annotations


class ShardmillError(Exception):
    """A failure that is no bug. `exit_code` is what the command line exits with."""

    exit_code = 70


class DataError(ShardmillError):
    """The data failed a check, and nothing was published."""

    exit_code = 1


class UsageError(ShardmillError, ValueError):
    """Wrong usage, or a source that cannot be understood."""

    exit_code = 2


class EnvironmentFailure(ShardmillError):
    """A disk, a store, a lock or a runner failed. A retry may help."""

    exit_code = 3
