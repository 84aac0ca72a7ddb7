"""From a source's rows to a plan: classes, splits, shards, and what can be reused."""
