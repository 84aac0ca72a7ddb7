"""Writing one shard: decode or reuse each image, serialize, and index."""
