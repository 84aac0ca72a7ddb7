"""What a YOLO dataset's YAML file says of its keypoints."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from shardmill.model.errors import UsageError
from shardmill.model.keypoints import Keypoints
from shardmill.sources.annotations.points import (
    MOST_POINTS,
    joined_points,
    named_points,
    numbered_points,
)
from shardmill.sources.annotations.yolo_config import YoloConfig
from shardmill.sources.annotations.yolo_lines import Pose


def stated_pose(config: YoloConfig) -> Pose:
    shape = _numbers(config.pose["kpt_shape"])
    if len(shape) != 2 or not 0 < shape[0] <= MOST_POINTS or shape[1] not in (2, 3):
        raise UsageError(
            f"kpt_shape in {config.file} is {config.pose['kpt_shape']!r:.60}. Give the number of "
            f"keypoints, up to {MOST_POINTS:,}, and 2 or 3 values for each, as in [17, 3]."
        )
    return Pose(*shape)


def keypoints_of(config: YoloConfig, pose: Pose) -> Keypoints:
    """Points have the names of `kpt_names` where all classes agree on them, or else numbers."""
    stated = config.pose.get("kpt_names")
    lists = list(stated.values()) if isinstance(stated, dict) else [stated]
    named = named_points(lists[0]) if lists and lists.count(lists[0]) == len(lists) else None
    is_whole = named is not None and len(named.names) == pose.points
    keypoints = joined_points([named if named and is_whole else numbered_points(pose.points)])
    if not config.pose.get("flip_idx"):
        return keypoints
    mirrored = _numbers(config.pose["flip_idx"])
    if sorted(mirrored) != list(range(pose.points)):
        raise UsageError(
            f"flip_idx in {config.file} does not name each of the {pose.points} keypoints once, "
            "counted from 0. Correct it, or remove it."
        )
    return replace(keypoints, mirrored=tuple(mirrored))


def _numbers(stored: Any) -> list[int]:
    texts = stored if isinstance(stored, list) else []
    are_numbers = all(
        isinstance(text, str) and text.isdecimal() and len(text) < 9 for text in texts
    )
    return list(map(int, texts)) if are_numbers else []
