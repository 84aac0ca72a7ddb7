"""Trains a small PyTorch classifier, and resumes in mid-epoch with any number of processes.

    torchrun --nproc-per-node 2 examples/train_pytorch.py out run/ --stop-after 100
    torchrun --nproc-per-node 3 examples/train_pytorch.py out run/

It also runs with plain `python`. The checkpoint in run/ holds one integer for the data: how many
examples all processes together have had. `run/seen-RANK.txt` lists the epoch and id of each.
"""

import argparse
import contextlib
import math
import os
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

import shardmill


def small_network(classes: int) -> nn.Module:
    layers = []
    for filters in (16, 32, 64):
        layers += [nn.LazyConv2d(filters, 3, stride=2), nn.GroupNorm(4, filters), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def as_input(images: torch.Tensor) -> torch.Tensor:
    """From uint8 with the channels last."""
    return images.permute(0, 3, 1, 2) / 255


def train(arguments: argparse.Namespace, rank: int, ranks: int) -> None:
    file = arguments.run / "checkpoint.pt"
    saved = torch.load(file) if file.exists() else {"dataset": arguments.dataset, "done": 0}
    # A resumed job reads the version that it began with, whatever has been built since.
    source = shardmill.data_source(
        saved["dataset"], "train", size=64, keys=["image", "label", "id"]
    )
    sampler = shardmill.EpochSampler(len(source), seed=0, rank=rank, world_size=ranks)
    loader = DataLoader(source, arguments.batch_size, sampler=sampler, num_workers=2)

    network = small_network(len(source.classes))
    network(as_input(torch.from_numpy(source[0]["image"][None])))  # gives the lazy layers a size
    optimizer = torch.optim.Adam(network.parameters(), 0.003)
    if "network" in saved:
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
    model = nn.parallel.DistributedDataParallel(network) if ranks > 1 else network

    def save(done: int) -> None:
        state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"dataset": source.path, "done": done}, file.with_suffix(".new"))
        file.with_suffix(".new").replace(file)

    done, stop = saved["done"], min(arguments.epochs * len(source), arguments.stop_after)
    while done < stop:
        epoch, start = divmod(done, len(source))
        end = (epoch + 1) * len(source)
        sampler.set_epoch(epoch, start)
        # The first ranks may have one more batch. `join` keeps the others in step meanwhile.
        with model.join() if ranks > 1 else contextlib.nullcontext():
            for batch in loader:
                logits = model(as_input(batch["image"]))
                loss = nn.functional.cross_entropy(logits, batch["label"], ignore_index=-1)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                with open(arguments.run / f"seen-{rank}.txt", "ab") as seen:
                    seen.writelines(b"%d %b\n" % (epoch, id) for id in batch["id"])
                # Counted here, since the loader's workers have read further ahead.
                done = min(done + arguments.batch_size * ranks, end)
                if rank == 0:
                    save(done)
                    print(f"epoch {epoch}, {done} examples, loss {loss.item():.3f}")
                if done >= stop:
                    break
            else:
                done = end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset")
    parser.add_argument("run", type=Path, help="a folder for the checkpoint")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=16, help="of each process")
    parser.add_argument("--stop-after", type=int, default=math.inf, metavar="EXAMPLES")
    parser.add_argument("--rendezvous", default="env://", help="how the processes find each other")
    arguments = parser.parse_args()
    arguments.run.mkdir(parents=True, exist_ok=True)
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if ranks > 1:
        torch.distributed.init_process_group(
            "gloo", arguments.rendezvous, rank=rank, world_size=ranks
        )
    train(arguments, rank, ranks)
    if ranks > 1:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
