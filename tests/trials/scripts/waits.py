"""Each example takes a while to arrive, and a flag sets the loader's workers."""

import argparse
import os
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--steps", type=int, default=40)
args = parser.parse_args()
torch.set_num_threads(1)


class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 4 * args.steps

    def __getitem__(self, index):
        time.sleep(0.025)
        return torch.rand(4)


net = torch.nn.Linear(4, 1)
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    net = torch.nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for x in torch.utils.data.DataLoader(Remote(), 4, shuffle=True, num_workers=args.workers):
    optimizer.zero_grad()
    net(x).square().mean().backward()
    optimizer.step()
