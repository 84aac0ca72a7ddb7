"""`shardmill.load`: a dataset as `tf.data`."""
