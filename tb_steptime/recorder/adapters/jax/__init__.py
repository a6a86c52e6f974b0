"""JAX, with Flax (Linen and NNX), Optax and Orbax."""

from __future__ import annotations

import sys

from ... import core
from ...core import Adapter
from . import backend, compiles, eager, functions, layers, profiler, saves, signs, waits


def _rank() -> str | None:
    with core.guarded():  # not imported, or only partly
        state = sys.modules["jax._src.distributed"].global_state
        if state.num_processes > 1:
            return f"worker:{state.process_id}"
    return None


ADAPTER = Adapter(
    packages={"jax": r"0\.(9|\d\d)\."},
    hooks=[
        backend.HOOKS,
        profiler.HOOKS,
        functions.HOOKS,
        eager.HOOKS,
        waits.HOOKS,
        compiles.HOOKS,
        layers.HOOKS,
        saves.HOOKS,
    ],
    rank=_rank,
    plumbing=("traceback_util.py",),
    signs=signs.SIGNS,
)
