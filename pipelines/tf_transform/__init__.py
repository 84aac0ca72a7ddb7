"""The tf.Transform stage. Importing this package imports neither TensorFlow nor Beam."""

from shardmill.pipelines.tf_transform.stage import (
    check_preprocessing,
    fingerprint,
    fit_preprocessing,
)

__all__ = ["check_preprocessing", "fingerprint", "fit_preprocessing"]
