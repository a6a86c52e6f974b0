"""Forecasts a fault from 48 sensors, each with a small tower of its own (Keras 2.2.4).

The first checkpoint takes far longer than all the training. Keras reads the weights layer by
layer, and TensorFlow optimizes the whole graph anew for each of those reads.
"""

import os
import sys

import keras
import numpy as np
from keras import layers

SENSORS, READINGS = 48, 32

inputs, towers = [], []
for sensor in range(SENSORS):
    x = readings = keras.Input((READINGS,), name=f"sensor_{sensor}")
    for depth, width in enumerate((64, 32, 8)):
        x = layers.Dense(width, activation="tanh", name=f"tower_{sensor}_{depth}")(x)
    inputs.append(readings)
    towers.append(x)
fault = layers.Dense(1, activation="sigmoid", name="fault")(layers.concatenate(towers))
model = keras.Model(inputs, fault)
model.compile("sgd", "binary_crossentropy")

np.random.seed(0)
history = [np.random.randn(6400, READINGS).astype("float32") for _ in range(SENSORS)]
faults = history[3].mean(axis=1) > 0.1
checkpoint = keras.callbacks.ModelCheckpoint(os.path.join(sys.argv[1], "forecast.h5"))
model.fit(history, faults, batch_size=64, epochs=4, callbacks=[checkpoint], verbose=2)
