"""JAX, with Flax (Linen and NNX), Optax and Orbax."""

from __future__ import annotations

import re
import sys
from typing import Any

from ... import kit
from . import backend, compiles, devices, eager, functions, layers, profiler, saves, signs, trial


def _rank() -> str | None:
    with kit.guarded():  # not imported, or only partly
        state = sys.modules["jax._src.distributed"].global_state
        if state.num_processes > 1:
            return f"worker:{state.process_id}"
    return None


def _check_version(jax: Any) -> None:
    if re.match(r"0\.([0-8]\.|9\.0)", jax.__version__):
        compiles.HOOKS.blown = True  # they would fail on the first trace
        kit.cannot_record(
            "steps",
            f"JAX {jax.__version__} is too old: the recorder needs 0.9.1 or later to tell training "
            "steps from other calls",
        )


backend.HOOKS.on_import("jax", _check_version)

_FRAMEWORK = kit.Framework(
    packages={"jax": r"0\."},
    rank=_rank,
    plumbing=("traceback_util.py",),
    signs=signs.SIGNS,
)
_HOOKED = backend, profiler, functions, eager, devices, compiles, layers, saves
ADAPTER = kit.Adapter(_FRAMEWORK, [module.HOOKS for module in _HOOKED], trial=trial.HOOKS)
