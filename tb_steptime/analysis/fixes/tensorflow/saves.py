"""Fixes for saves."""

from __future__ import annotations

import math

from ....model.records import SaveEnd
from ....store.run import Run
from .version import version

_PREFETCH = """\
import contextlib
{imports}

@contextlib.contextmanager
def weights_fetched_at_once(model):
    weights = model.weights + getattr(getattr(model, "optimizer", None), "weights", [])
    fetch = K.batch_get_value
    values = dict(zip(map(id, weights), fetch(weights)))
    K.batch_get_value = lambda wanted: [values[id(w)] for w in wanted]
    try:
        yield
    finally:
        K.batch_get_value = fetch

class FastCheckpoint(ModelCheckpoint):  # use it in place of ModelCheckpoint
    def on_epoch_end(self, epoch, logs=None):
        with weights_fetched_at_once(self.model):  # or put this around model.save(...)
            super().on_epoch_end(epoch, logs)"""
_KERAS = "from keras import backend as K\nfrom keras.callbacks import ModelCheckpoint"
_TF_KERAS = (
    "from tensorflow.python.keras import backend as K\n"
    "from tensorflow.python.keras.callbacks import ModelCheckpoint"
)
_NO_GRAPPLER = (
    "config = tf.compat.v1.ConfigProto()\n"
    "config.graph_options.rewrite_options.disable_meta_optimizer = True\n"
    "session = tf.compat.v1.Session(config=config)"
)


def for_many_calls(kind: str, end: SaveEnd) -> tuple[str, str]:
    """A first save or load that makes many session calls."""
    files = {frame[1] for frame in end.caller_stack or ()}
    own_keras = any(file.startswith("keras/") for file in files)
    if kind == "save" and any("keras/" in file for file in files):
        fix = "Fetch all the weights with one call before saving. The file is the same."
        code = _PREFETCH.format(imports=_KERAS if own_keras else _TF_KERAS)
    else:
        fix = (
            "Handle all variables in one call, or turn off graph optimisation, which can "
            "slow steps."
        )
        code = _NO_GRAPPLER
    return fix, code


def for_frequent_saves(run: Run, api: str, wanted: int, every: float) -> str:
    """Code that saves every `wanted` steps instead of `every`."""
    if "ModelCheckpoint" in api:
        if version(run) < (2,):
            return f"ModelCheckpoint(path, period={math.ceil(wanted / every)})  # epochs"
        return f"keras.callbacks.ModelCheckpoint(path, save_freq={wanted})"
    if "BackupAndRestore" in api:
        return f"keras.callbacks.BackupAndRestore(backup_dir, save_freq={wanted})"
    if "Hook" in api or not api:
        return f"tf.compat.v1.train.CheckpointSaverHook(logdir, save_steps={wanted})"
    return f"if step % {wanted} == 0:\n    ...  # the call to {api}"
