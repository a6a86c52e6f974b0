"""Prints the activity of some of Lightning's functions. A profile function is the sampler."""

import json
import sys
import tempfile

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import LearningRateMonitor, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger

from tb_steptime.recorder.base import threads
from tb_steptime.recorder.timing.sampling.activities import place_of

WATCHED = ("log_metrics", "_extract_stats", "format_meter", "update_metrics", "get_metrics")
seen = {}


def sample(frame, event, function):
    held = frame.f_locals if frame.f_code.co_name == "make_tensors" else None  # see native_calls.py
    if event == "call" and frame.f_code.co_name in WATCHED:
        seen[frame.f_code.co_name] = place_of(threads.chain(frame)).activity
    elif event == "c_call" and held:
        seen.setdefault("lists", []).append(place_of(threads.chain(frame)).detail)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(2, 1)

    def training_step(self, batch, index):
        loss = self.net(batch).sum()
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def make_tensors(arrays, numbers):
    torch.tensor(arrays)
    torch.tensor(arrays), torch.tensor(numbers)


torch.set_num_threads(3)
with tempfile.TemporaryDirectory() as folder:
    callbacks = [LearningRateMonitor("step"), TQDMProgressBar(refresh_rate=2)]
    trainer = lightning.Trainer(
        max_epochs=1, logger=CSVLogger(folder), callbacks=callbacks, log_every_n_steps=1
    )
    sys.setprofile(sample)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 2)))
    make_tensors([np.ones(2)] * 2, [1.0] * 9)
    sys.setprofile(None)
print("\n" + json.dumps(seen))
