"""The parts of `shardmill.load`. All but `options`, `source` and `foreign` import TensorFlow."""
