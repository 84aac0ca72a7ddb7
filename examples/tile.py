"""Cuts large images into overlapping tiles, each with the boxes that lie in it.

shardmill build SOURCE OUTPUT --step examples/tile.py:tile
"""

from dataclasses import replace

SIDE, OVERLAP = 320, 64
LEAST_VISIBLE = 0.3  # the share of a box that a tile must hold


def tile(example):
    width, height = example.image.size
    for top in starts(height):
        for left in starts(width):
            window = left, top, min(left + SIDE, width), min(top + SIDE, height)
            boxes = (within(box, *window) for box in example.boxes)
            yield replace(
                example,
                image=example.image.crop(window),
                mask=example.mask and example.mask.crop(window),
                boxes=[box for box in boxes if box],
                columns={**example.columns, "left": left, "top": top},
            )


def starts(length):
    """The last tile ends at the edge."""
    last = max(length - SIDE, 0)
    return [*range(0, last, SIDE - OVERLAP), last]


def within(box, left, top, right, bottom):
    """Returns the box in the tile's pixels, or None if too little of it is there."""
    xmin, xmax = max(box.xmin, left), min(box.xmax, right)
    ymin, ymax = max(box.ymin, top), min(box.ymax, bottom)
    inside = max(xmax - xmin, 0) * max(ymax - ymin, 0)
    whole = (box.xmax - box.xmin) * (box.ymax - box.ymin)
    if inside < LEAST_VISIBLE * whole:
        return None
    return replace(
        box,
        xmin=xmin - left,
        ymin=ymin - top,
        xmax=xmax - left,
        ymax=ymax - top,
        truncated=box.truncated or inside < whole,
    )
