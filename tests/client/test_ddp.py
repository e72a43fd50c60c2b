"""Two real DDP ranks, with two workers each. Run as a module, this file is one rank."""

import json
import os
import signal
import subprocess
import sys
from datetime import timedelta
from operator import attrgetter
from pathlib import Path

import torch
from torch import distributed, nn
from torchdata.stateful_dataloader import StatefulDataLoader

import corevault
from corevault.torch import Indexed, Stream
from tests.samples import photo

IMAGES, BATCH, EPOCHS, KILLED_AT = 53, 4, 3, (1, 3)


def train(folder, rank, run):
    store = f"file://{folder}/{run}.store"
    distributed.init_process_group("gloo", store, timedelta(seconds=120), world_size=2, rank=rank)
    vault = corevault.connect(folder / "vault")
    if run == "whole":
        check_agreement(vault.dataset("changing"), rank)
    stream = Stream(vault.dataset("pets"), target=attrgetter("name"))
    # Spawned workers have no process group to learn their rank from.
    start = "spawn" if (run, rank) == ("whole", 1) else "fork"
    loader = StatefulDataLoader(
        stream, BATCH, num_workers=2, persistent_workers=True, multiprocessing_context=start
    )
    model = nn.parallel.DistributedDataParallel(nn.Conv2d(3, 1, 3))
    checkpoint, first = folder / f"{rank}.pt", 0
    if run == "resumed":
        first, state = torch.load(checkpoint)
        loader.load_state_dict(state)
    with (folder / f"{run}-{rank}.jsonl").open("w", buffering=1) as log:
        for epoch in range(first, EPOCHS):
            stream.set_epoch(epoch)
            for step, (images, names) in enumerate(loader, 1):
                model(images / 255).mean().backward()  # waits for the other rank's batch
                print(json.dumps([epoch, names]), file=log)
                if run == "killed" and (epoch, step) == KILLED_AT:
                    torch.save((epoch, loader.state_dict()), checkpoint)
                    (folder / f"{rank}.saved").touch()
                    while not (folder / f"{1 - rank}.saved").exists():
                        os.sched_yield()
                    os.killpg(0, signal.SIGKILL)
    distributed.barrier()
    distributed.destroy_process_group()


def check_agreement(dataset, rank):
    """An image arrives after one rank has looked, and before the other has."""

    def in_turn(action, name):
        if rank == 0:
            result = action()
            dataset.put(name, photo())
        distributed.barrier()
        if rank == 1:
            result = action()
        distributed.barrier()
        return result

    stream = in_turn(lambda: Stream(dataset), "a")
    assert len(stream) == 1
    assert len(in_turn(lambda: Indexed(dataset), "b")) == 3
    in_turn(lambda: stream.set_epoch(1), "c")
    assert len(stream) == 2
    if rank == 0:  # validation on one rank must not wait for the other
        assert len(Indexed(dataset)) == len(Stream(dataset, rank=0, world_size=1)) == 5


def launch(folder, run, code):
    """Each rank's (epoch, names) for every step."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.client.test_ddp", folder, str(rank), run],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"},
            start_new_session=True,
        )
        for rank in range(2)
    ]
    try:
        assert [rank.wait(200) for rank in ranks] == [code, code]
    finally:
        for rank in ranks:
            if rank.poll() is None:
                os.killpg(rank.pid, signal.SIGKILL)
    logs = [(folder / f"{run}-{rank}.jsonl").read_text().splitlines() for rank in range(2)]
    return [list(map(json.loads, log)) for log in logs]


def test_ranks_finish_three_epochs_and_a_killed_run_resumes(tmp_path):
    with corevault.create(tmp_path / "vault") as vault:
        pets = vault.dataset("pets")
        for start in range(0, IMAGES, 20):
            pets.put_many((f"{n}.png", photo(n, 48, 48)) for n in range(start, min(start + 20, IMAGES)))
        vault.dataset("changing").put_many((name, photo()) for name in "xy")
        everything = set(pets)

    whole = launch(tmp_path, "whole", 0)
    assert [epoch for epoch, _ in whole[0]] == [epoch for epoch, _ in whole[1]]
    epochs = [
        tuple(name for steps in whole for epoch, names in steps if epoch == wanted for name in names)
        for wanted in range(EPOCHS)
    ]
    assert len(set(epochs)) == EPOCHS
    for names in epochs:
        assert (set(names), len(names)) == (everything, IMAGES + 1)

    killed, resumed = launch(tmp_path, "killed", -signal.SIGKILL), launch(tmp_path, "resumed", 0)
    for rank in range(2):
        assert killed[rank][-1][0] == resumed[rank][0][0] == KILLED_AT[0]
        assert killed[rank] + resumed[rank] == whole[rank]


if __name__ == "__main__":
    train(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
