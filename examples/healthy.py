"""Learns to sort digits with a small transformer (Keras 3). Nothing is wrong with this run."""

import os
import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

DIGITS, LENGTH, WIDTH = 10, 48, 64


class Block(layers.Layer):
    def __init__(self, hidden, **kwargs):
        super().__init__(**kwargs)
        self.norm = layers.LayerNormalization(name="norm")
        self.attention = layers.MultiHeadAttention(2, WIDTH // 2, name="attention")
        self.feed_forward = keras.Sequential(
            [layers.Dense(hidden, "relu", name="up"), layers.Dense(WIDTH, name="down")],
            name="feed_forward",
        )

    def build(self, shape):
        self.norm.build(shape)
        self.attention.build(shape, shape)
        self.feed_forward.build(shape)

    def call(self, x):
        x = self.norm(x + self.attention(x, x))
        return x + self.feed_forward(x)


def build_model():
    digits, places = (keras.Input((LENGTH,), dtype="int32") for _ in range(2))
    x = layers.Embedding(DIGITS, WIDTH, name="digit")(digits)
    x = layers.Add(name="sum")([x, layers.Embedding(LENGTH, WIDTH, name="place")(places)])
    x = Block(256, name="block_1")(x)
    x = Block(1024, name="block_2")(x)
    return keras.Model([digits, places], layers.Dense(DIGITS, name="head")(x), name="sorter")


def examples(count):
    digits = np.random.randint(DIGITS, size=(count, LENGTH), dtype="int32")
    places = np.tile(np.arange(LENGTH, dtype="int32"), (count, 1))
    data = tf.data.Dataset.from_tensor_slices(((digits, places), np.sort(digits)))
    options = tf.data.Options()
    options.autotune.enabled = False  # its thread can take seconds to stop at an epoch's end
    return data.batch(32, drop_remainder=True).prefetch(2).with_options(options)


keras.utils.set_random_seed(0)
model = build_model()
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
checkpoint = keras.callbacks.ModelCheckpoint(os.path.join(sys.argv[1], "sorter.keras"))
model.fit(
    examples(3200),
    epochs=4,
    shuffle=False,
    validation_data=examples(320),
    callbacks=[checkpoint],
    verbose=2,
)
