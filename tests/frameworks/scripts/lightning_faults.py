"""Faults in the arguments of Lightning's `Trainer`. The argument names one."""

import os
import sys
import tempfile

import lightning as L
import torch
from common import finish, results, weights
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(1)


class Net(L.LightningModule):
    def __init__(self, frozen):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256))
        self.register_buffer("table", torch.zeros(frozen))

    def training_step(self, batch, index):
        return self.body(batch).square().mean()

    def validation_step(self, batch, index):
        self.body(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-3)


def batches(count, size=128):
    return torch.utils.data.DataLoader(torch.randn(count, size, 256), batch_size=None)


def anomalies():
    net.body.extend(nn.Tanh() for _ in range(100))
    trainer = L.Trainer(max_epochs=1, detect_anomaly=True, **QUIET)  # anomalies
    data = batches(200, 4)
    trainer.fit(net, data)


QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
which = sys.argv[1]
net = Net(8_000_000 if "saves" in which else 1)
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    if which == "saves_by_step":
        saver = ModelCheckpoint(every_n_train_steps=3)  # saves_by_step
        L.Trainer(max_epochs=1, callbacks=[saver], **QUIET).fit(net, batches(240))
    elif which == "saves_by_default":
        trainer = L.Trainer(max_epochs=70, enable_progress_bar=False)  # saves_by_default
        trainer.fit(net, batches(4))
    elif which == "validates":
        trainer = L.Trainer(max_epochs=1, val_check_interval=5, enable_checkpointing=False, **QUIET)
        trainer.fit(net, batches(200), batches(40))  # validates
    elif which == "validates_each_epoch":
        trainer = L.Trainer(max_epochs=40, enable_checkpointing=False, enable_progress_bar=False)
        trainer.fit(net, batches(5), batches(40))  # validates_each_epoch
    elif which == "anomalies":
        anomalies()
    os.chdir("/")
results["weights"] = weights(net)
finish()
