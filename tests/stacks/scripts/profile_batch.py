"""`fit` with TensorBoard's own profile of one batch, and no recorder."""

import json
import time

import tensorflow as tf
from common import BatchTimer, SlowInput, make_model

start, steps = time.time(), BatchTimer()
model = make_model()
model.compile("sgd", "mse")
board = tf.keras.callbacks.TensorBoard("logs", profile_batch=50)
model.fit(SlowInput().dataset(), steps_per_epoch=40, epochs=3, verbose=0, callbacks=[board, steps])
print(json.dumps({"start": start, "end": time.time(), "step_starts": steps.watch.starts}))
