"""Manifests and tables in memory, as rows."""
