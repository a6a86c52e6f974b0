"""TensorFlow, from 1.15 on. Where versions keep a function in different modules, all are listed."""

from __future__ import annotations

import json
import os

from ... import kit
from . import (
    backend,
    compiles,
    datasets,
    estimators,
    functions,
    growth,
    iterators,
    options,
    ownership,
    profilers,
    saves,
    sessions,
    shape_compiles,
    signs,
    tapes,
    trial,
    waits,
)


def _rank() -> str | None:
    with kit.guarded(KeyError, TypeError, ValueError):
        place = json.loads(os.environ["TF_CONFIG"])["task"]
        return f"{place['type']}:{place['index']}"
    return None


def _environment(settings: kit.Settings) -> dict[str, str]:
    """The default CPU allocator reports nothing to a profile."""
    return {"TF_CPU_ALLOCATOR_USE_BFC": "true"} if settings.memory else {}


_FRAMEWORK = kit.Framework(
    packages={"tensorflow": r"1\.15\.|2\."},
    rank=_rank,
    environment=_environment,
    input_callers=("script_ops.py",),
    plumbing=("traceback_utils.py", "dispatch.py", "deprecation.py"),
    generated=((r"(__autograph_generated_file|tmp)\w{8}\.py", "<autograph>"),),
    savers=("CheckpointSaverHook",),
    signs=signs.SIGNS,
    checkpoint_files=(".index", ".meta", ".data-*"),
)
_HOOKED = (
    *(backend, profilers, sessions, functions, iterators, tapes, ownership, waits),
    *(saves, compiles, growth, datasets, estimators, options, shape_compiles),
)
ADAPTER = kit.Adapter(_FRAMEWORK, [module.HOOKS for module in _HOOKED], trial=trial.HOOKS)
