"""Train a small CNN on synthetic images. Nothing is wrong with this run.

`conv_wide` does about nine tenths of the arithmetic.
"""

import argparse
import json
import statistics
import time

import keras
import numpy as np
import tensorflow as tf


class Stopwatch(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.steps = []

    def on_train_batch_begin(self, batch, logs=None):
        self.start = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.steps.append(time.perf_counter() - self.start)


def build_model():
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            layers.Conv2D(32, 3, padding="same", activation="relu", name="conv_stem"),
            layers.Conv2D(64, 5, padding="same", activation="relu", name="conv_wide"),
            layers.MaxPooling2D(4, name="pool"),
            layers.BatchNormalization(name="norm"),
            layers.Conv2D(64, 3, padding="same", activation="relu", name="conv_top"),
            layers.GlobalAveragePooling2D(name="gap"),
            layers.Dense(64, activation="relu", name="hidden"),
            layers.Dense(10, name="logits"),
        ],
        name="cnn",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", default="logs/healthy_cnn")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=40, help="steps per epoch")
    parser.add_argument("--jit", action="store_true", help="compile the step with XLA")
    parser.add_argument("--profile", action="store_true", help="profile steps 10 to 14")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    images = np.random.rand(512, 32, 32, 3).astype("float32")
    labels = np.random.randint(0, 10, 512)
    data = tf.data.Dataset.from_tensor_slices((images, labels))
    data = data.shuffle(512).repeat().batch(32, drop_remainder=True).prefetch(2)

    model = build_model()
    model.compile(
        optimizer="adam",
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        jit_compile=args.jit,
    )
    board = keras.callbacks.TensorBoard(
        args.logdir, write_graph=False, profile_batch=(10, 14) if args.profile else 0
    )
    watch = Stopwatch()
    start = time.perf_counter()
    model.fit(
        data,
        epochs=args.epochs,
        steps_per_epoch=args.steps,
        shuffle=False,
        callbacks=[board, watch],
        verbose=2,
    )
    print(
        json.dumps(
            {
                "total_s": round(time.perf_counter() - start, 3),
                "steps": len(watch.steps),
                "first_step_ms": round(1e3 * watch.steps[0], 2),
                "median_step_ms": round(1e3 * statistics.median(watch.steps[1:]), 2),
            }
        )
    )


if __name__ == "__main__":
    main()
