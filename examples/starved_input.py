"""Tells the pitch of a tone from its spectrogram (Keras 3).

`add_echo` costs more than the model does, and runs on one clip at a time, so training waits for it.
"""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

RATE, PITCHES = 8000, 12


def synthesize(pitch):
    hertz = 220 * 2 ** (tf.cast(pitch, tf.float32) / PITCHES)
    return tf.sin(2 * np.pi * hertz * tf.range(RATE, dtype=tf.float32) / RATE), pitch


def add_echo(wave, pitch):
    room = tf.random.normal((512, 1, 1)) * tf.exp(-tf.linspace(0.0, 6.0, 512))[:, None, None]
    return tf.nn.conv1d(wave[None, :, None], room, 1, "SAME")[0, :, 0], pitch


def to_spectrogram(waves, pitches):
    return tf.math.log1p(tf.abs(tf.signal.stft(waves, 256, 256))), pitches


keras.utils.set_random_seed(0)
clips = tf.data.Dataset.range(PITCHES).repeat().shuffle(64)
clips = clips.map(synthesize)
clips = clips.map(add_echo)
clips = clips.batch(16, drop_remainder=True).map(to_spectrogram).prefetch(2)

model = keras.Sequential(
    [
        keras.Input((31, 129)),
        layers.Conv1D(64, 3, activation="relu", name="timbre"),
        layers.GlobalAveragePooling1D(name="pool"),
        layers.Dense(PITCHES, activation="softmax", name="pitch"),
    ],
    name="tuner",
)
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(clips, epochs=3, steps_per_epoch=50, shuffle=False, verbose=2)
