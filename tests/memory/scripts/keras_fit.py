"""A Keras model whose memory is mostly one layer's weights, and what goes with them."""

import sys

import keras
import numpy as np

layers = keras.layers.Dense(1000), keras.layers.Dense(1000, name="wide"), keras.layers.Dense(4)
model = keras.Sequential([keras.Input((8,)), *layers])
model.compile(sys.argv[1], "mse", jit_compile=False)
model.fit(np.ones((96, 8), "float32"), np.ones((96, 4), "float32"), batch_size=8, verbose=0)
