"""Train a click model with many small embedding tables, saving it every five steps.

The model is tiny but has many variables, so the run spends most of its time saving.
--fixed saves once per epoch.
"""

import argparse
import json
import os
import statistics
import time
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

FEATURES = 40


class Stopwatch(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.steps = []

    def on_train_batch_begin(self, batch, logs=None):
        self.start = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.steps.append(time.perf_counter() - self.start)


class ClickModel(keras.Model):
    """A functional model that times its own saves."""

    save_seconds: ClassVar = []

    def save(self, *args, **kwargs):
        start = time.perf_counter()
        super().save(*args, **kwargs)
        ClickModel.save_seconds.append(time.perf_counter() - start)


def build_model():
    inputs = [keras.Input((8,), dtype="int32", name=f"ids_{i}") for i in range(FEATURES)]
    pooled = [
        keras.layers.GlobalMaxPooling1D()(keras.layers.Embedding(16, 6)(ids)) for ids in inputs
    ]
    x = keras.layers.Dense(512, activation="relu")(keras.layers.Concatenate()(pooled))
    return ClickModel(inputs, keras.layers.Dense(1)(x), name="clicks")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", default="logs/frequent_saves")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100, help="steps per epoch")
    parser.add_argument("--fixed", action="store_true", help="save once per epoch")
    parser.add_argument("--profile", action="store_true", help="profile steps 9 to 12")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    ids = tuple(np.random.randint(0, 16, (FEATURES, 2048, 8)).astype("int32"))
    clicks = (ids[0][:, :1] > 7).astype("float32")
    data = tf.data.Dataset.from_tensor_slices((ids, clicks))
    data = data.batch(256, drop_remainder=True).cache().repeat().prefetch(2)

    model = build_model()
    model.compile(optimizer="adam", loss=keras.losses.BinaryCrossentropy(from_logits=True))
    path = os.path.join(args.logdir, "checkpoints", "latest.keras")
    checkpoint = keras.callbacks.ModelCheckpoint(path, save_freq="epoch" if args.fixed else 5)
    board = keras.callbacks.TensorBoard(
        args.logdir, write_graph=False, profile_batch=(9, 12) if args.profile else 0
    )
    watch = Stopwatch()
    start = time.perf_counter()
    model.fit(
        data,
        epochs=args.epochs,
        steps_per_epoch=args.steps,
        shuffle=False,
        callbacks=[watch, checkpoint, board],
        verbose=2,
    )
    saves = ClickModel.save_seconds
    print(
        json.dumps(
            {
                "total_s": round(time.perf_counter() - start, 3),
                "steps": len(watch.steps),
                "first_step_ms": round(1e3 * watch.steps[0], 2),
                "median_step_ms": round(1e3 * statistics.median(watch.steps[1:]), 2),
                "saves": len(saves),
                "save_total_s": round(sum(saves), 3),
                "first_save_ms": round(1e3 * saves[0], 2),
                "median_save_ms": round(1e3 * statistics.median(saves), 2),
                "checkpoint_bytes": os.path.getsize(path),
            }
        )
    )


if __name__ == "__main__":
    main()
