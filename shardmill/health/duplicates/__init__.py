"""Finds exact and near copies from the hashes in a version's index, with no pixels."""

from shardmill.health.duplicates.groups import Duplicates, find_duplicates

__all__ = ["Duplicates", "find_duplicates"]
