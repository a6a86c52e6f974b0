"""A model that writes as it runs, in the way that the second argument names."""

import atexit
import logging
import queue
import sys

held, losses = [], []
atexit.register(lambda: print(type(held[0].latest), type(held[0].head.weight), losses))

import torch  # noqa: E402
from limited import Net, limit  # noqa: E402

path, how = sys.argv[1:]
log = open(path, "w")  # noqa: SIM115
logging.basicConfig(stream=log, level=logging.INFO)
batches = queue.Queue()
batches.put(None)


class Noisy(Net):
    def forward(self, x):
        self.latest = x * 1
        if how == "handle":
            log.write("forward\n")
        elif how == "waits":
            batches.get()
        elif how == "file":
            with open(path, "a") as file:
                file.write("forward\n")
        else:
            print("forward", file=log)
            logging.info("forward")
        return super().forward(x)


model = Noisy(8)
held.append(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
limit(300)
for _ in range(2):
    loss = model(torch.randn(64, 80, 8)).square().mean()
    log.write(f"{loss.item()}\n")
    loss.backward()
    losses.append(loss.item())
    optimizer.step()
