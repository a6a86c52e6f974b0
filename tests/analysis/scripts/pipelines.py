"""Input pipelines whose slow stage takes a known time (Keras 3). The argument picks one."""

import sys
import time

import keras
import numpy as np
import tensorflow as tf


def sleeping(seconds, value):
    def sleep(x):
        time.sleep(seconds)
        return x

    return tf.ensure_shape(tf.numpy_function(sleep, [value], tf.float32), value.shape)


def slow(x):
    return sleeping(0.03, x)


def wide(x):
    return sleeping(0.04, x)


def serial(x):
    return sleeping(0.01, x)


def generate():
    while True:
        time.sleep(0.03)
        yield np.ones((4, 8), "float32")


def one_file(_):
    return batches.take(50).map(slow)


batches = tf.data.Dataset.from_tensors(np.ones((4, 8), "float32")).repeat()
if sys.argv[1] == "edge":
    data = batches.map(slow)
elif sys.argv[1] == "wide":
    data = batches.map(wide, num_parallel_calls=16).map(serial)
elif sys.argv[1] == "interleave":
    data = tf.data.Dataset.range(9).interleave(one_file, cycle_length=2)
else:
    data = tf.data.Dataset.from_generator(generate, output_signature=tf.TensorSpec((4, 8)))
options = tf.data.Options()
options.autotune.enabled = False
options.threading.private_threadpool_size = 20
data = data.map(lambda x: (x, x)).prefetch(2).with_options(options)

model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(8)])
model.compile("sgd", "mse")
model.fit(data, steps_per_epoch=100, verbose=0)
