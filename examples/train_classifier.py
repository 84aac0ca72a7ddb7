"""Trains a small Keras classifier on a built dataset, and scores it on held-out images.

python examples/draw_sample.py sample
shardmill build sample out --size 64 --split train=0.8,validation=0.2
python examples/train_classifier.py out
"""

import argparse

import keras

import shardmill

SIZE = 32


def make_model(channels: int, classes: int) -> keras.Model:
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((SIZE, SIZE, channels)),
            layers.Conv2D(16, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.GlobalMaxPooling2D(),
            layers.Dense(classes),
        ]
    )


def train(path: str, held_out: str = "validation", epochs: int = 10) -> float:
    """Returns the accuracy on the held-out split."""
    keras.utils.set_random_seed(0)
    common = {"batch_size": 16, "size": SIZE, "normalize": "per_image", "as_supervised": True}
    training = shardmill.load(path, "train", augment={"flip": 0.5, "crop": 0.2}, seed=0, **common)
    scoring = shardmill.load(path, held_out, **common)

    model = make_model(training.element_spec[0].shape[-1], len(shardmill.open(path).classes))
    # The number of batches is known, so the learning rate can be planned.
    rate = keras.optimizers.schedules.CosineDecay(0.005, epochs * len(training))
    model.compile(
        keras.optimizers.Adam(rate),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    model.fit(training, epochs=epochs, shuffle=False, verbose=2)
    return model.evaluate(scoring, verbose=0, return_dict=True)["accuracy"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset")
    parser.add_argument("--held-out", default="validation", metavar="SPLIT")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    accuracy = train(arguments.dataset, arguments.held_out, arguments.epochs)
    print(f"Accuracy on {arguments.held_out}: {accuracy:.1%}")
