"""PyTorch and Transformers: a full garbage collection runs after every step."""

import argparse
import json
import time

START = time.perf_counter()
parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--logdir")
FIXED = parser.parse_args().fixed
ends = []

import gc

import torch
from transformers import GPT2Config, GPT2LMHeadModel


def release_memory():
    gc.collect()  # cause
    torch.cuda.empty_cache()


torch.manual_seed(0)
config = GPT2Config(
    vocab_size=500, n_positions=32, n_embd=96, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0
)
model = GPT2LMHeadModel(config)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
texts = torch.randint(500, (50, 16, 32))

for step, tokens in enumerate(texts):
    model(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if FIXED:
        if step == len(texts) - 1:
            release_memory()
    else:
        release_memory()  # cause
    ends.append(time.perf_counter())
print(
    json.dumps(
        {"train_s": round(ends[-1] - ends[0], 2), "total_s": round(time.perf_counter() - START, 2)}
    )
)
