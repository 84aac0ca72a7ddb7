"""`data_source` in Grain, and the ArrayRecord export."""

import grain
import numpy as np
from array_record.python.array_record_data_source import ArrayRecordDataSource

import shardmill
from shardmill.records.example import parse_example


def ids(batches):
    return [bytes(id).decode() for batch in batches for id in batch["id"]]


def test_an_epoch_and_a_checkpoint(built):
    def batches():
        source = shardmill.data_source(built / "photos")
        return iter(grain.MapDataset.source(source).shuffle(seed=1).batch(8).to_iter_dataset())

    unbroken, restored = batches(), batches()
    first = next(unbroken)
    assert (first["image"].shape, first["label"].dtype) == ((8, 32, 32, 3), np.int64)
    restored.set_state(unbroken.get_state())
    rest = ids(unbroken)
    assert ids(restored) == rest
    assert sorted(ids([first]) + rest) == sorted(
        shardmill.open(built / "photos").split("train").ids()
    )


def test_a_data_loader_with_two_workers_restores_its_checkpoint(built):
    def elements():
        source = shardmill.data_source(built / "boxes", max_boxes=2)
        sampler = grain.samplers.IndexSampler(len(source), shuffle=True, seed=0, num_epochs=1)
        batch = grain.transforms.Batch(4)
        return iter(
            grain.DataLoader(
                data_source=source, sampler=sampler, operations=[batch], worker_count=2
            )
        )

    unbroken, restored = elements(), elements()
    first = next(unbroken)
    assert first["boxes"].shape == (4, 2, 4)
    restored.set_state(unbroken.get_state())
    rest = ids(unbroken)
    assert ids(restored) == rest
    assert sorted(ids([first]) + rest) == sorted(shardmill.open(built / "boxes").ids())


def test_collate_pads_boxes(built):
    source = grain.MapDataset.source(shardmill.data_source(built / "boxes"))
    batch = source.batch(16, batch_fn=shardmill.collate)[0]
    assert batch["boxes"].shape == (16, 2, 4)
    assert (batch["box_labels"] > 0).sum(axis=1).tolist() == batch["num_boxes"].tolist()


def test_array_record_reads_the_export_by_position(built):
    files = sorted(map(str, (built / "photos-arrayrecord").glob("train-*.array_record")))
    stored = shardmill.open(built / "photos").split("train")
    for source in (ArrayRecordDataSource(files), grain.sources.ArrayRecordDataSource(files)):
        assert len(source) == 53
        assert all(parse_example(source[n]) == stored[n].features for n in reversed(range(53)))
