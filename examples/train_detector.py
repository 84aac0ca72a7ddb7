"""Trains a small KerasHub RetinaNet, from random weights, on a dataset with boxes.

    pip install keras-hub "keras<3.16"
    python examples/train_detector.py out --size 128 --epochs 5

KerasHub's detectors take boxes in pixels. Given the default, from 0 to 1, they match no anchor and
report a loss of 0.
"""

import argparse

import keras
import keras_hub

import shardmill

BOX_FORMAT = "yxyx"


def small_retinanet(classes: int, size: int) -> keras.Model:
    encoder = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64, 64, 64],
        stackwise_num_blocks=[1, 1, 1],
        stackwise_num_strides=[1, 2, 2],
        block_type="basic_block",
    )
    backbone = keras_hub.models.RetinaNetBackbone(
        encoder, min_level=3, max_level=4, use_p5=False, image_shape=(size, size, 3)
    )
    return keras_hub.models.RetinaNetObjectDetector(
        backbone, classes, bounding_box_format=BOX_FORMAT, pre_logits_num_conv_layers=1
    )


def train(dataset: str, size: int = 128, epochs: int = 5) -> list[float]:
    """Returns the loss of each epoch."""
    keras.utils.set_random_seed(0)
    batches = shardmill.load(
        dataset,
        batch_size=8,
        drop_remainder=True,
        as_supervised=True,
        size=size,
        normalize="0..1",
        augment=["flip"],
        box_format=BOX_FORMAT,
        max_boxes=100,  # RetinaNet fails on a batch whose lists of boxes are all empty
    )
    # Class ids start at 1, and the list of classes has a placeholder for 0.
    model = small_retinanet(len(shardmill.open(dataset).classes), size)
    model.compile(optimizer=keras.optimizers.Adam(3e-4, global_clipnorm=10))
    return model.fit(batches, epochs=epochs, shuffle=False, verbose=2).history["loss"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    losses = train(arguments.dataset, arguments.size, arguments.epochs)
    print("Loss by epoch:", *(f"{loss:.3f}" for loss in losses))
