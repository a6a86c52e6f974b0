"""Lightning: a logger and the progress bar are updated after every short step."""

import argparse
import json
import time

START = time.perf_counter()
parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--logdir")
FIXED = parser.parse_args().fixed
ends = []

import tempfile

import lightning as L
import torch
from lightning.pytorch.callbacks import LearningRateMonitor, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from torch import nn


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 4))

    def training_step(self, batch, index):
        scores = self.net(batch[0])
        loss = nn.functional.cross_entropy(scores, batch[1])
        self.log_dict(
            {"loss": loss, "accuracy": (scores.argmax(1) == batch[1]).float().mean()}, prog_bar=True
        )
        return loss

    def on_train_batch_end(self, *_):
        ends.append(time.perf_counter())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


torch.manual_seed(0)
batches = list(zip(torch.randn(1000, 16, 32), torch.randint(4, (1000, 16))))
with tempfile.TemporaryDirectory() as folder:
    loggers = [CSVLogger(folder)]
    callbacks = [
        LearningRateMonitor("step"),
        TQDMProgressBar(refresh_rate=100 if FIXED else 1),
    ]  # cause
    trainer = L.Trainer(
        max_epochs=3,
        logger=loggers,
        callbacks=callbacks,
        log_every_n_steps=100 if FIXED else 1,
        enable_checkpointing=False,
    )  # cause
    trainer.fit(Classifier(), torch.utils.data.DataLoader(batches, batch_size=None))
print()
print(
    json.dumps(
        {"train_s": round(ends[-1] - ends[0], 2), "total_s": round(time.perf_counter() - START, 2)}
    )
)
