"""Saves a model with the usual callback and with a fix that is given as a file of code."""

import sys

import h5py
import keras
import numpy as np
from keras import backend

exec(open(sys.argv[1]).read())  # noqa: SIM115

model = keras.Sequential([keras.layers.Dense(4, input_shape=(4,)) for _ in range(12)])
model.compile("adam", "mse")
model.fit(np.random.rand(8, 4), np.random.rand(8, 4), verbose=0)

session, calls = backend.get_session(), []
run = session.run
session.run = lambda *args, **kwargs: calls.append(1) or run(*args, **kwargs)


def save(callback):
    del calls[:]
    callback.set_model(model)
    callback.on_epoch_end(0)
    arrays = {}
    with h5py.File(callback.filepath, "r") as file:
        file.visititems(lambda k, v: arrays.update({k: v[()]}) if hasattr(v, "shape") else None)
    return arrays, len(calls)


usual, usual_calls = save(keras.callbacks.ModelCheckpoint("usual.h5"))
fixed, fixed_calls = save(globals()["FastCheckpoint"]("fixed.h5"))
assert len(usual) > 24 and usual.keys() == fixed.keys()
assert usual and all(np.array_equal(usual[name], fixed[name]) for name in usual)
print(usual_calls, fixed_calls)
