"""A dataset as it lies in storage: names, metadata, the index and versions."""
