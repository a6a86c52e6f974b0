"""Lightning: the loader's worker is spawned again for each epoch. The cured run should get no fault."""

import argparse
import json
import time

START = time.perf_counter()
parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--logdir")
FIXED = parser.parse_args().fixed
ends = []

import lightning as L
import torch
from torch import nn


class Signals(torch.utils.data.Dataset):
    def __len__(self):
        return 12288

    def __getitem__(self, index):
        wave = torch.sin(torch.arange(512) * (index % 8 + 1) / 20) + torch.randn(512)
        return torch.fft.rfft(wave).abs()[:256] / 50, index % 8


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 8)
        )

    def training_step(self, batch, index):
        return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def on_train_batch_end(self, *_):
        ends.append(time.perf_counter())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    torch.manual_seed(0)
    if FIXED:
        loader = torch.utils.data.DataLoader(
            Signals(), 32, num_workers=1, multiprocessing_context="spawn", persistent_workers=True
        )
    else:
        loader = torch.utils.data.DataLoader(
            Signals(), 32, num_workers=1, multiprocessing_context="spawn"
        )  # cause
    trainer = L.Trainer(
        max_epochs=3, logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    trainer.fit(Classifier(), loader)
    print(
        json.dumps(
            {
                "train_s": round(ends[-1] - ends[0], 2),
                "total_s": round(time.perf_counter() - START, 2),
            }
        )
    )
