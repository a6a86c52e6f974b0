"""Trains two models under `fit`, or bare variables in a loop that resumes from its checkpoint.

The arguments are `fit` or `loop`, a directory for checkpoints, and the step to stop at.
"""

import os
import sys

import keras
import numpy as np
import tensorflow as tf

how, folder, last = sys.argv[1], sys.argv[2], int(sys.argv[3])
x = np.ones((64 * 20, 256), "float32")


def loop():
    wide = tf.Variable(tf.ones((256, 1024)) / 256, name="wide")
    out = tf.Variable(tf.ones((1024, 1)), name="out")

    def update(batch):
        with tf.GradientTape() as tape:
            hidden = tf.tanh(batch @ wide)
            loss = tf.reduce_mean(hidden @ out)
        for weight, gradient in zip((wide, out), tape.gradient(loss, (wide, out)), strict=True):
            weight.assign_sub(1e-6 * gradient)

    done = tf.Variable(0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(wide=wide, done=done), folder, 1)
    manager.restore_or_initialize()
    step = tf.function(update) if int(done) == 0 else update  # eager after a restart
    for number in range(int(done), last):
        step(tf.constant(x[:64]))
        if number == 99:
            done.assign(100)
            manager.save()
    os._exit(0)


def fit():
    for width in (64, 1024):
        keras.backend.clear_session()  # so both have the same names
        model = keras.Sequential(
            [keras.Input((256,)), keras.layers.Dense(width), keras.layers.Dense(1)]
        )
        model.compile("adam", "mse")
        save = keras.callbacks.ModelCheckpoint(os.path.join(folder, "model.keras"))
        model.fit(x, x[:, :1], 64, last // 40, 0, [save], validation_data=(x[:64], x[:64, :1]))


{"loop": loop, "fit": fit}[how]()
