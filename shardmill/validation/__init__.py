"""Reading records back through tf.data."""
