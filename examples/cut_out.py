"""Makes a classification set of a detection set: an example for each box, labelled as it is.

shardmill build SOURCE OUTPUT --step examples/cut_out.py:cut_out --size 96
"""

from math import ceil, floor

import shardmill

LEAST_SIDE = 8


def cut_out(example):
    crops = []
    for box in example.boxes:
        window = floor(box.xmin), floor(box.ymin), ceil(box.xmax), ceil(box.ymax)
        crop = example.image.crop(window)
        if min(crop.size) >= LEAST_SIDE and not box.is_crowd:
            columns = {**example.columns, "truncated": box.truncated}
            crops.append(shardmill.Example(image=crop, labels=[box.label], columns=columns))
    return crops
