"""Answers many requests of the tf.Transform stage in one process, since each start takes seconds.

The tests' own process must not import tensorflow-transform: it would turn tf.keras into Keras 2.
"""

import pickle
import sys
from pathlib import Path

import tensorflow_transform as tft

from shardmill.model.errors import ShardmillError
from shardmill.pipelines.tf_transform.fit import answer
from shardmill.pipelines.tf_transform.request import FITTED

folder, answers = Path(sys.argv[1]), {}
for name, request in pickle.loads((folder / "requests").read_bytes()).items():
    try:
        answers[name] = answer(request, folder / name)
    except ShardmillError as error:
        answers[name] = error
    else:
        if name == "default":  # Saving the graph again must leave it fit for tf.Transform.
            fitted = tft.TFTransformOutput(str(folder / name / FITTED))
            assert set(fitted.transformed_feature_spec()) == set(answers[name]["outputs"])
            fitted.transform_features_layer()
        if request.version:
            (folder / name / FITTED).rename(Path(request.version.folder.path, "transform"))
(folder / "answers").write_bytes(pickle.dumps(answers))
