"""Every Keras: 2.2, `tf.keras`, `tf_keras` and Keras 3. It uses whichever backend is active."""

from __future__ import annotations

from ... import kit
from . import layers, loops, losses, optimizers, options, saves, signs, trial, waits
from .loops import if_the_loop_fails

__all__ = ["ADAPTER", "if_the_loop_fails"]

_FRAMEWORK = kit.Framework(
    packages={"keras": r"2\.([2-9]|1\d)\.|3\.", "tf_keras": r"2\."},
    input_callers=("data_utils.py", "py_dataset_adapter.py"),
    plumbing=("traceback_utils.py",),
    savers=("ModelCheckpoint", "BackupAndRestore"),
    signs=signs.SIGNS,
    loops=signs.LOOPS,
)
_HOOKED = loops, layers, losses, optimizers, saves, waits, options
ADAPTER = kit.Adapter(
    _FRAMEWORK, [module.HOOKS for module in _HOOKED], [layers.Reporter], trial.HOOKS
)
