"""Train a small transformer classifier on synthetic tokens. Nothing is wrong with this run.

The layers nest three deep and reuse names: every block has an `attention` and an `mlp`.
The `mlp` of `block_1` is eight times as wide as the others.
"""

import argparse
import json
import statistics
import time

import keras
import numpy as np
import tensorflow as tf

VOCAB, LENGTH, WIDTH = 2000, 64, 64


class Stopwatch(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.steps = []

    def on_train_batch_begin(self, batch, logs=None):
        self.start = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.steps.append(time.perf_counter() - self.start)


class Block(keras.layers.Layer):
    def __init__(self, hidden, **kwargs):
        super().__init__(**kwargs)
        self.attention = keras.layers.MultiHeadAttention(4, WIDTH // 4, name="attention")
        self.norm_a = keras.layers.LayerNormalization(name="norm_a")
        self.mlp = keras.Sequential(
            [
                keras.layers.Dense(hidden, activation="relu", name="expand"),
                keras.layers.Dense(WIDTH, name="project"),
            ],
            name="mlp",
        )
        self.norm_b = keras.layers.LayerNormalization(name="norm_b")

    def build(self, shape):
        self.attention.build(shape, shape)
        for layer in (self.norm_a, self.mlp, self.norm_b):
            layer.build(shape)

    def call(self, x):
        x = self.norm_a(x + self.attention(x, x))
        return self.norm_b(x + self.mlp(x))


def build_model():
    tokens = keras.Input((LENGTH,), dtype="int32")
    x = keras.layers.Embedding(VOCAB, WIDTH, name="embed")(tokens)
    for i, hidden in enumerate([256, 2048, 256]):
        x = Block(hidden, name=f"block_{i}")(x)
    x = keras.layers.GlobalAveragePooling1D(name="pool")(x)
    return keras.Model(tokens, keras.layers.Dense(4, name="head")(x), name="encoder")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", default="logs/transformer")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=30, help="steps per epoch")
    parser.add_argument("--jit", action="store_true", help="compile the step with XLA")
    parser.add_argument("--profile", action="store_true", help="profile steps 10 to 12")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    tokens = np.random.randint(0, VOCAB, (1024, LENGTH)).astype("int32")
    data = tf.data.Dataset.from_tensor_slices((tokens, tokens[:, 0] % 4))
    data = data.repeat().batch(32, drop_remainder=True).prefetch(2)

    model = build_model()
    model.compile(
        optimizer="adam",
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        jit_compile=args.jit,
    )
    board = keras.callbacks.TensorBoard(
        args.logdir, write_graph=False, profile_batch=(10, 12) if args.profile else 0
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
