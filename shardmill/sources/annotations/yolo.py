"""YOLO: a text file for each image, beside it or in `labels/` beside `images/`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

from shardmill.model.annotations import Fault, Objects, Problem
from shardmill.model.errors import UsageError
from shardmill.model.labels import LabelMap
from shardmill.model.rejections import Reason, Rejected, Rejection
from shardmill.model.rows import Row
from shardmill.model.splits import TRAIN, VALIDATION
from shardmill.model.text import listing
from shardmill.sources.annotations.membership import Membership, settle
from shardmill.sources.annotations.per_image import shared_labels
from shardmill.sources.annotations.yolo_config import (
    YoloConfig,
    darknet_config,
    find_yaml,
    is_names_file,
)
from shardmill.sources.annotations.yolo_lines import Pose, YoloFile, pose_in, read_yolo
from shardmill.sources.annotations.yolo_pose import keypoints_of, stated_pose
from shardmill.sources.base import Item, OpenedSource, one_part
from shardmill.sources.doubts import Doubt
from shardmill.sources.encoding import read_lines
from shardmill.sources.paths.files import (
    ANNOTATION_FOLDERS,
    File,
    endings,
    pairing_key,
    plain_path,
    read_each,
    split_named,
    walk,
    without_image_suffix,
)
from shardmill.sources.paths.look import FirstLook, Glance
from shardmill.sources.paths.names import suffix_of
from shardmill.sources.paths.partners import files_for
from shardmill.storage import Location, locate

_MOST_TRIED = 200
_LINES_TO_TELL = 5  # in fewer, a polygon may pass for points within a box


def open_yolo(look: FirstLook) -> OpenedSource | None:
    """Returns the source if it is YOLO's YAML file, or a folder of YOLO labels."""
    config, encoding = find_yaml(look), look.options.text_encoding
    has_labels = any(_has_labels(seen, look, config) for seen in look.glances)
    if config is None and has_labels:
        config = darknet_config(look.location, look.glances, encoding)
    # Class folders, masks and other formats' boxes may come with such a YAML file too.
    if config is None or (look.glances and not has_labels and not look.options.source_format):
        return None
    dataset = _YoloFolders(config, look)
    source = OpenedSource("yolo", one_part(lambda: dataset.rows(source)), has_boxes=True)
    source.warnings += dataset.listed.warnings + shared_labels(dataset.labels)
    source.has_splits = any(dataset.listed.splits.values())
    source.read = {file.location.path for file in dataset.used}
    _choose_shape(dataset, source)
    if config.names and config.file:
        source.detected["class names"] = config.file.name
    else:
        config.names = {index: str(index) for index in dataset.used_classes()}
        source.notes.append("Classes are named by their numbers. A classes.txt would name them.")
    ids = {name: index + 1 for index, name in config.names.items()}
    source.classes = LabelMap.from_ids(ids, detection=True)
    return source


def _choose_shape(dataset: _YoloFolders, source: OpenedSource) -> None:
    """Settles what long lines hold, and what is kept of them."""
    config, options = dataset.config, dataset.look.options
    wants_points = options.task == "keypoints"
    first = [files[0].location for files in islice(dataset.labels.values(), _MOST_TRIED)]
    pose = None
    if not config.keypoints:
        pose = pose_in(first, options.text_encoding, 1 if wants_points else _LINES_TO_TELL)
    elif wants_points:
        pose = stated_pose(config)
    config.keypoints |= pose is not None
    if pose and wants_points:
        dataset.shape, source.keypoints = pose, keypoints_of(config, pose)
    elif pose:
        source.notes.append("Each line is a box and its keypoints, which --task keypoints stores.")
    if options.task == "instances" and not config.keypoints:
        dataset.shape = "mask"
        files = map(dataset.read, dataset.labels)
        source.has_instances = any(isinstance(file, YoloFile) and file.boxes for file in files)


def _has_labels(seen: Glance, look: FirstLook, config: YoloConfig | None) -> bool:
    """Whether a folder has YOLO's text files, and not captions or lists."""
    texts = [file for file in seen.files("txt") if not is_names_file(file.name)]
    if texts and not look.insists and not seen.is_within(ANNOTATION_FOLDERS):
        stems = set(map(without_image_suffix, seen.images))
        texts = [file for file in texts if file.name[:-4] in stems]
    misses, names = 0, config.names if config else {}
    for file in texts[:_MOST_TRIED]:  # the first ones may be empty, as negatives are
        try:
            labels = read_yolo(file, names, look.options.text_encoding, keypoints=True)
            if labels.boxes or labels.faults:
                return True
        except Rejected:
            if (misses := misses + 1) == 5:
                break
    return False


@dataclass
class _YoloFolders:
    config: YoloConfig
    look: FirstLook
    shape: Pose | Literal["mask"] | None = None

    @cached_property
    def files(self) -> list[File]:
        root = self.config.root
        return self.look.files if root == self.look.location else walk(root, self.look.exclude)

    @cached_property
    def used(self) -> set[File]:
        return {file for files in self.labels.values() for file in files}

    @cached_property
    def images(self) -> dict[str, File]:
        """Every image by its id."""
        options = self.look.options
        masks = locate(options.masks) if options.masks else None
        root = options.image_root
        files = walk(locate(root), self.look.exclude) if root else self.files
        files = [f for f in files if f.is_image and (not f.is_among_masks or self._own_label(f))]
        return {file.relative: file for file in files if not file.is_below(masks)}

    @cached_property
    def _texts(self) -> dict[str, File]:
        texts = (f for f in self.files if suffix_of(f.relative) == "txt")
        return {file.relative: file for file in texts if not is_names_file(file.name)}

    def _own_label(self, image: File) -> File | None:
        """As Ultralytics has it: in `labels/` in place of the last `images/`, else beside it."""
        above, found, below = f"/{image.relative}".rpartition("/images/")
        paths = [f"{above}/labels/{below}"[1:]] * bool(found) + [image.relative]
        names = (f"{stem}.txt" for path in paths for stem in (without_image_suffix(path), path))
        return next(filter(None, map(self._texts.get, names)), None)

    @cached_property
    def labels(self) -> dict[str, list[File]]:
        """Each image's label files. Other folders are searched where that rule finds none."""
        found = {i: [own] for i, f in self.images.items() if (own := self._own_label(f))}
        settled = {self.images[image].split for image in found}
        spare = self._texts.keys() - {files[0].relative for files in found.values()}
        for image, paths in files_for(self.images, sorted(spare)).items():
            files = [self._texts[path] for path in paths]
            if self.images[image].split not in settled:
                found[image] = [f for f in files if f.is_within(ANNOTATION_FOLDERS)] or files
        return found

    @cached_property
    def listed(self) -> Membership:
        """Each image's split: from the lists where there are any, else from its folders."""
        lists: dict[str | None, list[str]] = {}
        absent = []
        for split, paths in self.config.splits.items():
            for path in paths:
                found = self._listed_in(path)
                if found is None:
                    absent.append(f"{path!r}, which {self._name} gives for {split},")
                else:
                    lists.setdefault(split, []).extend(found)
        if absent and not lists:
            raise UsageError(
                f"{absent[0]} is not in {self.config.root}. Correct the path, or move the file "
                "into the dataset's folder."
            )
        if not self.images:
            raise UsageError(
                f"{self.config.root} has YOLO labels but no images. Give the folder that holds "
                "both, or name the folder of the images with --image-root."
            )
        listed = (
            settle(lists) if lists else Membership({i: f.split for i, f in self.images.items()})
        )
        listed.warnings += [f"{what} does not exist or has no images." for what in absent]
        return listed

    @property
    def _name(self) -> str:
        return self.config.file.name if self.config.file else "the dataset"

    def _listed_in(self, path: str) -> list[str] | None:
        """Returns the ids of the images in a folder or a list file; None if it is not there."""
        if path in ("", "."):
            return list(self.images)
        for ending in endings(path):  # Roboflow writes ../train/images for train/images
            if suffix_of(ending) == "txt" and (self.config.root / ending).is_file():
                folder = ending.rpartition("/")[0]
                lines = read_lines(self.config.root / ending, self.look.options.text_encoding)
                return [self._id(line, folder) for line in lines]
            for prefix in dict.fromkeys((ending, pairing_key(f"{ending}/").rstrip("/"))):
                if found := [name for name in self.images if name.startswith(f"{prefix}/")]:
                    return found
            if split_named(ending.partition("/")[0]):
                break  # without its split's name, the rest could be another split's folder
        return None

    def _id(self, line: str, folder: str) -> str:
        path = plain_path(line)
        for ending in endings(path):
            for candidate in (f"{folder}/{ending}", ending):
                if candidate in self.images:
                    return candidate
        return path

    def read(self, image_id: str) -> YoloFile | Rejected | None:
        if not (labels := self.labels.get(image_id)):
            return None
        if len(labels) > 1:
            detail = f"its labels could be {labels[0].relative} or {labels[1].relative}"
            return Rejected(Reason.BAD_ANNOTATION, detail)
        file, encoding = labels[0].location, self.look.options.text_encoding
        names = self.config.names_for(file)
        try:
            return read_yolo(
                file, names, encoding, keypoints=self.config.keypoints, shape=self.shape
            )
        except Rejected as rejected:
            return rejected

    def used_classes(self) -> set[int]:
        files = read_each(self.read, self.listed.splits, self.config.root)
        return {int(box.label) for f in files if isinstance(f, YoloFile) for box in f.boxes}

    def rows(self, source: OpenedSource) -> Iterator[Item]:
        yield from self.listed.problems
        ids = sorted(self.listed.splits)
        unlabelled: list[str] = []
        labelled_splits = set()
        read = read_each(self.read, ids, self.config.root)
        for number, (image_id, labels) in enumerate(zip(ids, read, strict=True), 1):
            image, split = self.images.get(image_id), self.listed.splits[image_id]
            if image is None:
                yield Rejection(
                    image_id, number, Reason.MISSING, "listed, but there is no such file"
                )
                continue
            if labels is None:
                unlabelled.append(image_id)
                labels = YoloFile()
            else:
                labelled_splits.add(split)
            if isinstance(labels, Rejected):
                yield Rejection(image_id, number, labels.reason, labels.detail)
                continue
            yield from (Problem(image_id, fault, detail) for fault, detail in labels.faults)
            row = Row(image_id, number, image.location.path, image_id, split=split)
            row.objects, row.fingerprint = Objects(tuple(labels.boxes)), image.fingerprint
            yield row
        self._tell_of_negatives(unlabelled, labelled_splits, source)
        yield from self._strays()

    def _tell_of_negatives(
        self, unlabelled: list[str], labelled_splits: set[str | None], source: OpenedSource
    ) -> None:
        if not unlabelled:
            return
        if not labelled_splits:
            raise UsageError(
                f"No image in {self.config.root} has a label file. The labels of "
                f"{unlabelled[0]} belong in a text file of the same name, beside it or in labels/."
            )
        source.notes.append(f"An image with no label file is a negative: {listing(unlabelled, 3)}.")
        for split in sorted({self.listed.splits[i] for i in unlabelled} - labelled_splits, key=str):
            whose = f"the {split} split" if split else "no split"
            cause = f"The images of {whose} have no label files, and so no boxes."
            if split in (TRAIN, VALIDATION) and self.look.glances:
                source.doubts.append(Doubt(cause))
            else:
                source.warnings.append(cause)

    def _strays(self) -> Iterator[Problem]:
        folders = {image.location.parent for image in self.images.values()}
        for label in self._texts.values():
            if label in self.used:
                continue
            beside = label.location.parent in folders and _has_boxes(label.location)
            if beside or label.is_within(ANNOTATION_FOLDERS):
                yield Problem(label.relative, Fault.NO_IMAGE, "it is the label file of no image")
        for image_id in sorted(self.images.keys() - self.listed.splits.keys()):
            yield Problem(image_id, Fault.NOT_LISTED, "left out: it is in no split's list")


def _has_boxes(file: Location) -> bool:
    try:
        return bool(read_yolo(file, None, None, keypoints=True).boxes)
    except Rejected:  # a README, or a list of images
        return False
