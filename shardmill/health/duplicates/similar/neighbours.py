"""The nearest outlines, with a bounded number of comparisons for each picture.

Outlines are put in clusters, and each view of a picture is compared with the nearest few clusters.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.health.duplicates.similar.outlines import MIRROR, TERMS, VIEWS, Outlines, normalized

Numbers = NDArray[np.intp]

NEIGHBOURS = 12  # of one view in one cluster, and as many as most pictures need in all
MOST_NEIGHBOURS = 32
_CLUSTER = 256  # outlines, on average
_LARGEST_CLUSTER = 1024
_CLUSTERS_FOR_A_VIEW = 3
_ROUNDS = 4
_SAMPLE = 48  # outlines for each centre
_PRODUCTS_AT_ONCE = 1 << 18
_LOWEST = -(1 << 13)  # no product of two outlines is as low


class Neighbours(NamedTuple):
    """For each picture, `MOST_NEIGHBOURS` of the `members`, nearest first; -1 where there is none.

    `views` says which of the picture's views each is nearest to, and `products` how near.
    """

    members: Numbers
    views: Numbers
    products: Numbers


def find_centres(sample: Outlines, count: int, *, or_mirrored: bool = False) -> Outlines:
    """Returns the centres of `count` clusters, by k-means. The outlines are in a random order."""
    sample = sample[: sample_size(count)]
    centres = sample[:count]
    for _ in range(_ROUNDS):
        both = np.concatenate([centres, centres * MIRROR]) if or_mirrored else centres
        mirrored, nearest = np.divmod(nearest_centres(sample, both), count)
        turned = np.where(mirrored[:, None], sample * MIRROR, sample)
        sums = np.column_stack([np.bincount(nearest, term, count) for term in turned.T]).astype(
            float
        )
        centres = np.where(sums.any(axis=1, keepdims=True), normalized(sums), centres)
    return centres


def sample_size(centres: int) -> int:
    return max(_SAMPLE * centres, 8192)


def nearest_centres(outlines: Outlines, centres: Outlines) -> Numbers:
    step = math.ceil(_PRODUCTS_AT_ONCE / len(centres))
    starts = range(0, len(outlines), step)
    return np.concatenate([(outlines[at : at + step] @ centres.T).argmax(axis=1) for at in starts])


class Clusters:
    """Some outlines, ready to be searched."""

    def __init__(self, outlines: Outlines) -> None:
        centres = find_centres(outlines, math.ceil(len(outlines) / _CLUSTER))
        nearest = nearest_centres(outlines, centres)
        order = nearest.argsort(kind="stable")
        clusters = np.split(order, np.flatnonzero(np.diff(nearest[order])) + 1)
        # A crowd of like pictures becomes several clusters, of which a view still meets only a few.
        self._members = [
            cluster[start : start + _LARGEST_CLUSTER]
            for cluster in clusters
            for start in range(0, len(cluster), _LARGEST_CLUSTER)
        ]
        self._centres = centres[[nearest[members[0]] for members in self._members]]
        self._outlines = [outlines[members] for members in self._members]

    def nearest(self, views: Outlines, own: Numbers) -> Neighbours:
        """Takes the `views` of some pictures, and which member each is itself, or -1."""
        rows, each = views.reshape(-1, TERMS), min(_CLUSTERS_FOR_A_VIEW, len(self._members))
        visits = best(rows, self._centres, each)[0].ravel()
        order = visits.argsort(kind="stable")
        members = np.full((len(visits), NEIGHBOURS), -1)
        products = np.full(members.shape, _LOWEST)
        for some in np.split(order, np.flatnonzero(np.diff(visits[order])) + 1):
            cluster = visits[some[0]]
            most = min(NEIGHBOURS, len(self._members[cluster]))
            places, products[some, :most] = best(rows[some // each], self._outlines[cluster], most)
            members[some, :most] = self._members[cluster][places]
        return _merged(members.reshape(len(views), -1), products.reshape(len(views), -1), own)


def best(rows: Outlines, others: Outlines, count: int) -> tuple[Numbers, Numbers]:
    """Returns which `count` of the others have the highest products with each row, and those.

    The highest comes first. Each one's place rides in the product's fraction, which settles ties
    and spares an argsort.
    """
    bits = len(others).bit_length()
    kind = np.float32 if bits <= 11 else np.float64
    fractions = (np.arange(len(others)) / (1 << bits)).astype(kind)
    found, step = np.empty((len(rows), count), kind), math.ceil(_PRODUCTS_AT_ONCE / len(others))
    for start in range(0, len(rows), step):
        products = (rows[start : start + step] @ others.T).astype(kind, copy=False)
        np.add(products, fractions, out=products)
        products.partition(-count, axis=1)
        found[start : start + step] = products[:, -count:]
    packed = (np.sort(found, axis=1)[:, ::-1] * (1 << bits)).astype(np.intp)
    return packed & ((1 << bits) - 1), packed >> bits


def _merged(members: Numbers, products: Numbers, own: Numbers) -> Neighbours:
    """Keeps the nearest view of each member, plain and mirrored, and then the nearest members."""
    views = np.arange(members.shape[1]) * 2 * len(VIEWS) // members.shape[1]
    nearness = (products - _LOWEST) << 4 | views  # 18 bits
    found = (members * 2 + views // len(VIEWS)) << 18 | nearness
    found.sort(axis=1)
    members, wanted = found >> 19, np.ones(found.shape, np.bool_)
    wanted[:, :-1] = found[:, :-1] >> 18 != found[:, 1:] >> 18
    wanted &= (members >= 0) & (members != own[:, None])
    found = np.where(wanted, (found & (1 << 18) - 1) << 40 | members + 1, 0)
    found.partition(-MOST_NEIGHBOURS, axis=1)
    found = np.sort(found[:, -MOST_NEIGHBOURS:], axis=1)[:, ::-1]
    return Neighbours((found & (1 << 40) - 1) - 1, found >> 40 & 15, (found >> 44) + _LOWEST)
