"""A model with one heavy layer, and an input with a known delay, for any TensorFlow."""

import time

import numpy as np
import tensorflow as tf

BATCH, WIDTH = 256, 1024
DELAY_S = 0.03
X, Y = np.ones((BATCH, 64), "float32"), np.ones((BATCH, 1), "float32")


def make_model(keras=tf.keras):
    inputs = keras.Input((64,))
    hidden = keras.layers.Dense(WIDTH, activation="relu", name="narrow")(inputs)
    hidden = keras.layers.Dense(WIDTH, activation="relu", name="wide")(hidden)
    return keras.Model(inputs, keras.layers.Dense(1, name="head")(hidden), name="net")


class SlowInput:
    """Nothing is prefetched, so each step waits as long as one batch takes."""

    def __init__(self):
        self.seconds = []

    def read(self, index):
        start = time.perf_counter()
        time.sleep(DELAY_S)
        self.seconds.append(time.perf_counter() - start)
        return X

    def dataset(self):
        def load(index):
            batch = tf.numpy_function(self.read, [index], tf.float32)
            return tf.reshape(batch, X.shape), Y

        options = tf.data.Options()
        options.experimental_optimization.apply_default_optimizations = False
        if hasattr(options.experimental_optimization, "inject_prefetch"):
            options.experimental_optimization.inject_prefetch = False
        return tf.data.Dataset.range(10**6).map(load).with_options(options)


class Stopwatch:
    def __init__(self):
        self.starts, self.seconds = [], []

    def start(self, *args, **kwargs):
        self.starts.append(time.time())
        self._start = time.perf_counter()

    def stop(self, *args, **kwargs):
        self.seconds.append(time.perf_counter() - self._start)

    __enter__, __exit__ = start, stop


class BatchTimer(tf.keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.watch = Stopwatch()

    def on_train_batch_begin(self, batch, logs=None):
        self.watch.start()

    def on_train_batch_end(self, batch, logs=None):
        self.watch.stop()
