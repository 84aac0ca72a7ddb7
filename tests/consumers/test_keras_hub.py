"""The example of a KerasHub detector, in the project's own environment with KerasHub added."""

import os
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_detector.py"


def test_retinanet_trains_to_a_falling_loss(built, whole, tmp_path):
    env = {"PYTHONPATH": os.environ["SHARDMILL_KERAS_HUB"], "KERAS_HOME": str(tmp_path)}
    printed = whole(EXAMPLE, built / "boxes", "--size", 96, "--epochs", 5, **env)
    losses = [float(loss) for loss in printed.rpartition("Loss by epoch:")[2].split()]
    assert len(losses) == 5
    assert 0 < losses[-1] < 0.6 * losses[0]
