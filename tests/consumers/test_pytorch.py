"""`data_source` and `EpochSampler` in PyTorch's own `DataLoader`, and the example that resumes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader, Subset, WeightedRandomSampler

import shardmill

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_pytorch.py"


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_two_workers_give_every_record_in_the_samplers_order(built, start):
    source, dataset = shardmill.data_source(built / "photos"), shardmill.open(built / "photos")
    sampler = shardmill.EpochSampler(len(source), seed=1)
    loader = DataLoader(
        source,
        8,
        sampler=sampler,
        num_workers=2,
        multiprocessing_context=start,
        persistent_workers=True,
    )
    assert source[0]["id"]  # a fork then inherits what was opened
    for epoch in range(2):
        sampler.set_epoch(epoch)
        batches = list(loader)
        assert len(batches) == len(loader) == 7
        records = dataset.split("train").fetch(sampler)
        assert [i.decode() for batch in batches for i in batch["id"]] == [r.id for r in records]
        assert_array_equal(torch.cat([b["image"] for b in batches]), [r.pixels for r in records])
        assert torch.cat([b["label"] for b in batches]).tolist() == [r.label for r in records]
        assert torch.cat([b["age"] for b in batches]).isnan().sum() == 1


def test_boxes_are_padded_for_the_default_collation_alone(built):
    source = shardmill.data_source(built / "boxes", size=48, box_format="xyxy")
    expected = shardmill.collate([source[n] for n in range(20)])
    (batch,) = DataLoader(Subset(source, range(20)), 20, num_workers=2)
    assert type(batch) is dict and batch["boxes"].shape == (20, 2, 4)
    for key in ("image", "mask", "boxes", "box_labels", "is_crowd", "num_boxes"):
        assert_array_equal(batch[key], expected[key])
    elements = next(iter(DataLoader(source, 20, num_workers=2, collate_fn=list)))
    assert [len(element["boxes"]) for element in elements] == expected["num_boxes"].tolist()


def test_several_labels_and_lists_of_text(built):
    (batch,) = DataLoader(shardmill.data_source(built / "tags"), 6)
    at = batch["id"].index(b"1.v1.jpg")
    assert (batch["label"][at].tolist(), batch["notes"][at]) == ([0, 1, 1], [b"x", b""])


def test_the_recipes_for_transforms_and_balance(built):
    def prepare(element):
        return torch.from_numpy(element["image"]).permute(2, 0, 1) / 255, element["label"]

    source = shardmill.data_source(built / "photos", transform=prepare)
    labels = torch.tensor(source.labels)
    sampler = WeightedRandomSampler(1 / labels.bincount()[labels], len(source))
    images, targets = next(iter(DataLoader(source, 4, sampler=sampler)))
    assert (images.shape, images.dtype, targets.dtype) == (
        (4, 3, 32, 32),
        torch.float32,
        torch.int64,
    )


def train(dataset, run, ranks, *options):
    """Starts the processes as torchrun would. They meet through a file, and on loopback."""
    rendezvous = f"file://{run}/rendezvous-{ranks}"
    command = [sys.executable, EXAMPLE, dataset, run, "--rendezvous", rendezvous, *options]
    env = os.environ | {
        "WORLD_SIZE": str(ranks),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    processes = [subprocess.Popen(command, env=env | {"RANK": str(r)}) for r in range(ranks)]
    try:
        assert [process.wait(200) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
    return sorted(line for log in run.glob("seen-*") for line in log.read_text().splitlines())


def test_the_example_resumes_in_mid_epoch_with_other_ranks(built, tmp_path):
    # Of the 53 examples, three ranks get 13, 12 and 12 of the 37 left: one has a batch more.
    options = "--epochs", "2", "--batch-size", "4"
    first = train(built / "photos", tmp_path, 2, *options, "--stop-after", "16")
    assert len(first) == torch.load(tmp_path / "checkpoint.pt")["done"] == 16
    seen = train(built / "photos", tmp_path, 3, *options)
    ids = list(shardmill.open(built / "photos").split("train").ids())
    assert seen == sorted(f"{epoch} {id}" for epoch in (0, 1) for id in ids)
