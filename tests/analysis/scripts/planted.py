"""Trains a small model with one planted fault, or with `--fixed` without it."""

import argparse
import json
import time

import keras
import numpy as np
import tensorflow as tf

STEPS = 240


def summarise_weights(model):
    values = np.concatenate([weight.numpy().ravel() for weight in model.weights])
    return sorted(values[:120_000].tolist())[::1000]


class WeightLogger(keras.callbacks.Callback):
    def __init__(self, every):
        super().__init__()
        self.every = every

    def on_train_batch_end(self, batch, logs=None):
        if batch % self.every == 0:
            self.quantiles = summarise_weights(self.model)


class History(keras.callbacks.Callback):
    def __init__(self, keep):
        super().__init__()
        self.keep, self.activations = keep, []

    def on_train_batch_end(self, batch, logs=None):
        self.activations.append(np.ones(20_000))
        del self.activations[: -self.keep]


class Recall(keras.layers.Layer):
    """Attends to a memory of which more is in use after every step."""

    def __init__(self, growth, **kwargs):
        super().__init__(**kwargs)
        self.growth = growth
        self.memory = self.add_weight(shape=(64 + 40 * STEPS, 256), trainable=False)
        self.used = self.add_weight(shape=(), initializer="zeros", dtype="int32", trainable=False)

    def call(self, x):
        self.used.assign_add(self.growth)
        memory = self.memory[: 64 + self.used]
        return x + tf.nn.softmax(tf.matmul(x, memory, transpose_b=True)) @ memory


def slow_examples(x, y, delay):
    while True:
        time.sleep(delay)
        yield x, y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "fault", choices=["callback", "memory", "slowdown", "datasets", "generator"]
    )
    parser.add_argument("--logdir")
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    x, y = np.random.rand(128, 256).astype("float32"), np.random.rand(128, 1).astype("float32")
    layers = [keras.layers.Dense(512, "relu"), keras.layers.Dense(256)]
    if args.fault == "slowdown":
        layers.append(Recall(0 if args.fixed else 40, name="recall"))
    model = keras.Sequential([keras.Input((256,)), *layers, keras.layers.Dense(1)], name="net")
    model.compile("sgd", "mse", jit_compile=False)
    data = tf.data.Dataset.from_tensors((x, y)).repeat()
    steps, callbacks = STEPS, []
    if args.fault == "callback":
        callbacks.append(WeightLogger(every=100 if args.fixed else 1))
    elif args.fault == "memory":
        steps = 12 * STEPS
        callbacks.append(History(keep=2 if args.fixed else steps))
    elif args.fault == "generator":
        data = slow_examples(x, y, 0 if args.fixed else 0.03)

    if args.fault == "datasets":
        base = data = tf.data.Dataset.from_tensors((x, y))
        for _ in range(80):
            data = (base if args.fixed else data).map(lambda x, y: (x * 0.99, y))
            for batch in data:
                model.train_on_batch(*batch)
    else:
        model.fit(data, steps_per_epoch=steps, callbacks=callbacks, shuffle=False, verbose=0)
    print(json.dumps({"fixed": args.fixed}))


if __name__ == "__main__":
    main()
