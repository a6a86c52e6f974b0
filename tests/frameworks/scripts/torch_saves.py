"""Each way to save and load, with its stopwatch's time, and the calls that are neither."""

import os
import pickle
import tempfile
import time

import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from common import Stopwatch, finish, results
from torch import nn

net, watch = nn.Sequential(*(nn.Linear(1024, 2048) for _ in range(8))), Stopwatch()
state = net.state_dict()


class Files(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.load("example.pt")


class SlowWriter(dcp.FileSystemWriter):
    """Makes the background part of a save long on any machine."""

    def finish(self, *args, **kwargs):
        time.sleep(0.4)
        super().finish(*args, **kwargs)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    with watch("torch.save"):
        torch.save(state, "net.pt")
    with watch("torch.load"):
        loaded = torch.load("net.pt")
    with watch("save_file"):
        safetensors.torch.save_file(state, "net.safetensors")
    with watch("load_model"):
        safetensors.torch.load_model(net, "net.safetensors")
    with watch("checkpoint.save"):
        dcp.save(state, checkpoint_id="sharded")
    with watch("checkpoint.load"):
        dcp.load(state, checkpoint_id="sharded")
    with watch("checkpoint.async_save"):
        future = dcp.async_save(state, checkpoint_id="later", storage_writer=SlowWriter("later"))
    with watch("background"):
        future.result()
    results["bytes"] = os.path.getsize("net.pt")

    pickle.loads(pickle.dumps(torch.ones(3)))
    with open("example.pt", "wb") as file, watch("torch.save"):
        torch.save(torch.ones(3), file)
    list(torch.utils.data.DataLoader(Files()))
    os.chdir("/")

results.update(watch.laps)
finish()
