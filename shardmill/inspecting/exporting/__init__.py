"""`shardmill export`: a version's records in the formats of other readers."""
