"""Finds exact, near and similar copies from the hashes in a version's index, with no pixels."""

from shardmill.health.duplicates.groups import Copies
from shardmill.health.duplicates.request import Scope
from shardmill.health.duplicates.stages import find_copies

__all__ = ["Copies", "Scope", "find_copies"]
