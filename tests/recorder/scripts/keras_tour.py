"""A tour of one Keras: keras, tf_keras or tensorflow.keras. Each part is a span."""

import importlib
import os
import sys
import time

import numpy as np
import tensorflow as tf

from tb_steptime import span

keras = importlib.import_module(sys.argv[1])
layers = keras.layers
os.chdir(sys.argv[2])
is_keras3 = hasattr(keras, "ops")
is_eager = tf.executing_eagerly()
x, y = np.ones((32, 5, 4), "float32"), np.ones((32, 1), "float32")


class Chatty(keras.callbacks.Callback):
    def on_batch_end(self, batch, logs=None):
        time.sleep(0.05)


class Failing(keras.callbacks.Callback):
    def on_batch_end(self, batch, logs=None):
        raise KeyError


class Batches(keras.utils.Sequence):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        time.sleep(0.05)
        return x[:4], y[:4]


inner_input = keras.Input((4,))
inner = keras.Model(inner_input, layers.Dense(3, name="deep")(inner_input), name="inner")
shared = layers.Dense(4, name="shared")
sequences = keras.Input((5, 4))
hidden = shared(shared(layers.SimpleRNN(4, name="rnn")(sequences)))
hidden = inner(layers.Dense(4, name="shared_1")(hidden))
model = keras.Model(sequences, layers.Dense(1, name="head")(hidden), name="net")
model.compile("adam", "mse")

with span("fit"):
    checkpoint = keras.callbacks.ModelCheckpoint("epoch.keras" if is_keras3 else "epoch.h5")
    callbacks = [Chatty(), checkpoint]
    model.fit(x, y, 4, epochs=2, verbose=0, validation_data=(x[:8], y[:8]), callbacks=callbacks)

with span("predict"):
    for _ in range(3):
        model.predict(x[:4], verbose=0)

with span("saves"):
    model.save_weights("a.weights.h5")
    model.load_weights("a.weights.h5")
    keras.models.save_model(model, "a.h5")
    keras.models.load_model("a.h5", compile=False)

with span("sequence"):
    (model.fit if is_eager else model.fit_generator)(Batches(), verbose=0)

with span("after a failure"):
    try:
        model.fit(x, y, verbose=0, callbacks=[Failing()])
    except KeyError:
        model.train_on_batch(x, y)

if is_eager:
    small = keras.Sequential([keras.Input((5, 4)), layers.Flatten(), layers.Dense(1, name="only")])
    with span("several at once"):
        small.compile("sgd", "mse", steps_per_execution=4)
        small.fit(x, y, 4, verbose=0)

    with span("eagerly"):
        small.compile("sgd", "mse", run_eagerly=True)
        small.fit(x, y, 4, verbose=0)

    with span("export"):
        small.export("exported")
        loaded = tf.saved_model.load("exported")
        loaded.serve(x)
