"""Reading records: the loader, random access, inspection and the tf.data check."""
