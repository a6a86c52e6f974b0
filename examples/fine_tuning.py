"""Trains a head on a frozen convolutional body, then all of it (Keras 3). Nothing is wrong."""

import os
import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

CLASSES = 10


def examples(count):
    images = np.random.rand(count, 32, 32, 3).astype("float32")
    data = tf.data.Dataset.from_tensor_slices((images, np.random.randint(CLASSES, size=count)))
    options = tf.data.Options()
    options.autotune.enabled = False  # its thread can take seconds to stop at an epoch's end
    return data.batch(32).prefetch(2).with_options(options)


keras.utils.set_random_seed(0)
body = keras.Sequential(
    [
        layers.Conv2D(24, 3, padding="same", activation="relu", name="stem"),
        layers.MaxPooling2D(name="pool"),
        layers.Conv2D(64, 3, padding="same", activation="relu", name="edges"),
        layers.BatchNormalization(name="norm"),
        layers.Conv2D(96, 3, strides=2, padding="same", activation="relu", name="shapes"),
    ],
    name="body",
)
head = [
    layers.Flatten(),
    layers.Dense(512, "relu", name="hidden"),
    layers.Dense(CLASSES, name="logits"),
]
model = keras.Sequential([keras.Input((32, 32, 3)), body, *head], name="classifier")
checkpoint = keras.callbacks.ModelCheckpoint(os.path.join(sys.argv[1], "classifier.keras"))
training, validation = examples(2400), examples(160)

for trainable, epochs, rate in ((False, 2, 1e-3), (True, 4, 1e-4)):
    body.trainable = trainable
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss)
    model.fit(
        training,
        epochs=epochs,
        shuffle=False,
        validation_data=validation,
        callbacks=[checkpoint],
        verbose=2,
    )
