"""PyTorch, and the trainers that are built on it: Lightning, Transformers and Accelerate."""

from __future__ import annotations

import os

from ... import kit
from . import (
    backend,
    calls,
    collectives,
    compiles,
    graphs,
    loaders,
    options,
    profiler,
    saves,
    signs,
    trainers,
    trial,
)
from .inductor import spans

_FRAMEWORK = kit.Framework(
    packages={"torch": r"2\.([3-9]|\d\d)\."},
    libraries=(
        *("lightning", "lightning_fabric", "pytorch_lightning"),
        *("transformers", "accelerate", "deepspeed", "ray"),
    ),
    rank=backend.rank,
    fetchers=(os.path.join("torch", "utils", "data", "_utils", "fetch.py"),),
    plumbing=("_contextlib.py",),
    generated=((r"c[a-z2-7]{51}\.py", "<compiled>"),),
    savers=("ModelCheckpoint",),
    signs=signs.SIGNS,
    loops=signs.LOOPS,
)
_HOOKED = (
    *(backend, profiler, calls, collectives, graphs, compiles, spans),
    *(loaders, saves, options, trainers),
)
ADAPTER = kit.Adapter(_FRAMEWORK, [module.HOOKS for module in _HOOKED], (calls.Gate,), trial.HOOKS)
