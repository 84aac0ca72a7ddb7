"""Plots a batch as a model would get it, with its labels, boxes and masks. Needs matplotlib.

python examples/plot_batch.py out batch.png --augment
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import shardmill

SIZE = 224


def caption(label, classes) -> str:
    if label.ndim:  # multi-hot
        return ", ".join(classes[number] for number in np.flatnonzero(label))
    if label.dtype.kind == "f":
        return f"{label:g}"
    return classes[label] if label >= 0 else "no label"


def plot(path: str, split: str = "train", augment: bool = False) -> Figure:
    classes = shardmill.open(path).classes
    batches = shardmill.load_numpy(
        path, split, batch_size=12, size=SIZE, augment=augment, ragged=True, seed=0
    )
    batch = next(batches)

    figure = Figure(figsize=(10, 8), layout="constrained")
    for row, image in enumerate(batch["image"]):
        axes = figure.add_subplot(3, 4, row + 1)
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set_axis_off()
        if "label" in batch:
            axes.set_title(caption(batch["label"][row], classes), parse_math=False)
        if "mask" in batch:
            objects = np.ma.masked_equal(batch["mask"][row, ..., 0], 0)
            axes.imshow(objects % 20, cmap="tab20", vmin=0, vmax=19, alpha=0.5)
        if "boxes" in batch:
            for box, label in zip(batch["boxes"][row], batch["box_labels"][row], strict=True):
                top, left, bottom, right = box * SIZE - 0.5
                colour, size = f"C{label % 10}", (right - left, bottom - top)
                axes.add_patch(Rectangle((left, top), *size, fill=False, color=colour))
                name = classes[label]
                axes.text(left, top, name, color=colour, size=7, va="top", parse_math=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset")
    parser.add_argument("picture", help="the file to write, such as batch.png")
    parser.add_argument("--split", default="train")
    parser.add_argument("--augment", action="store_true")
    arguments = parser.parse_args()
    plot(arguments.dataset, arguments.split, arguments.augment).savefig(arguments.picture)
