"""TFRecords as a source: a version of Shardmill's, or other people's files."""
