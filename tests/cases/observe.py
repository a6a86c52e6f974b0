"""`observe.py SCRIPT [ARGUMENT...]` runs it with fixed seeds, and prints what it has trained."""

import json
import random
import runpy
import sys

import numpy as np
import tensorflow as tf

sys.argv = sys.argv[1:]
weights, fed = [], []
random.seed(0)
np.random.seed(0)
if tf.__version__.startswith("1."):
    from tensorflow.python.client.session import Session
    from tensorflow.python.framework import random_seed

    # By default an op's seed depends on how many ops came before it.
    random_seed.get_seed = lambda seed: (1, seed or 7)
    import keras

    # Keras 2.2's updates race with each other, so no two runs give the same weights. The batches
    # that it trains on stand in for them.
    call = keras.backend.Function.__call__

    def note_and_call(function, inputs):
        if function.name == "train_function":
            fed.append(sum(float(np.sum(each)) for each in inputs) * (len(fed) + 1))
        return call(function, inputs)

    keras.backend.Function.__call__ = note_and_call
    leave = Session.__exit__

    def read_and_leave(session, *error):
        weights.extend(session.run(tf.trainable_variables()))
        return leave(session, *error)

    Session.__exit__ = read_and_leave
else:
    tf.random.set_seed(0)

left = runpy.run_path(sys.argv[0], run_name="__main__")
held = list(left.values())
held += [one for each in held if type(each).__module__ == "__main__" for one in vars(each).values()]
for each in held:
    if isinstance(each, type):
        continue
    if hasattr(each, "get_weights") and hasattr(each, "layers"):
        weights.extend(each.get_weights())
    elif isinstance(each, tf.Variable) and tf.executing_eagerly():
        weights.append(each.numpy())
    elif isinstance(each, tf.compat.v1.Session) and not each._closed:
        weights.extend(each.run(each.graph.get_collection("trainable_variables")))
seen = {"weights": [float(np.abs(each).astype("float64").sum()) for each in fed or weights]}
if "losses" in left:
    seen["losses"] = [float(each) for each in left["losses"]]
print(json.dumps(seen))
