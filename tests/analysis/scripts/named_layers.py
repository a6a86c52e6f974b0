"""Misleading name scopes: the second call of `shared` takes the name of another layer."""

import sys

import keras
import numpy as np

layers = keras.layers
shared = layers.Dense(32, name="shared")
inputs = keras.Input((4, 32))
x = layers.Dense(32, name="shared_1")(shared(shared(layers.LSTM(32, name="rnn")(inputs))))
model = keras.Model(
    inputs, keras.Sequential([layers.Dense(1, name="fc")], name="inner")(x), name="net"
)
model.compile("sgd", "mse", run_eagerly=sys.argv[1] == "eager", jit_compile=False)
model.fit(np.random.rand(640, 4, 32), np.random.rand(640, 1), verbose=0)
