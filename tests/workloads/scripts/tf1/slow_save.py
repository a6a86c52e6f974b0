"""Click model with many embedding branches, checkpointed every epoch (Keras 2.2.4, TF 1.15).

The first checkpoint takes far longer than the later ones. --fixed reads all
weights with one call before saving; the .h5 file holds the same data.
"""

import argparse
import json
import os
import time

import keras
import numpy as np
import tensorflow as tf
from keras import backend as K
from keras import layers

VOCAB, LENGTH, FIELDS = 9, 12, 4


def build_model(branches):
    inputs, pooled = [], []
    for b in range(branches):
        fields = [keras.Input((LENGTH,), dtype="int32") for _ in range(FIELDS)]
        x = layers.concatenate([layers.Embedding(VOCAB, 6)(f) for f in fields])
        x = layers.Conv1D(6, 2, activation="relu", name=f"branch{b}_conv")(x)
        inputs += fields
        pooled.append(layers.GlobalMaxPooling1D()(x))
    output = layers.Dense(1, activation="sigmoid", name="click")(layers.concatenate(pooled))
    model = keras.Model(inputs, output)
    model.compile("adam", "binary_crossentropy")
    return model


class PrefetchingCheckpoint(keras.callbacks.ModelCheckpoint):
    """Fetches every weight at once, then lets Keras write its usual file."""

    def on_epoch_end(self, epoch, logs=None):
        fetch = K.batch_get_value
        weights = self.model.weights + self.model.optimizer.weights
        values = dict(zip(weights, fetch(weights)))
        K.batch_get_value = lambda wanted: [values[w] for w in wanted]
        try:
            super().on_epoch_end(epoch, logs)
        finally:
            K.batch_get_value = fetch


class Stopwatch(keras.callbacks.Callback):
    """Times each batch, and the checkpoint callback that it wraps."""

    def __init__(self, checkpoint):
        super().__init__()
        self.checkpoint = checkpoint
        self.step_s, self.save_s = [], []

    def on_train_begin(self, logs=None):
        self.checkpoint.set_model(self.model)

    def on_batch_begin(self, batch, logs=None):
        self.started = time.perf_counter()

    def on_batch_end(self, batch, logs=None):
        self.step_s.append(round(time.perf_counter() - self.started, 6))

    def on_epoch_end(self, epoch, logs=None):
        started = time.perf_counter()
        self.checkpoint.on_epoch_end(epoch, logs)
        self.save_s.append(round(time.perf_counter() - started, 6))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", required=True)
    parser.add_argument("--branches", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()

    os.makedirs(args.logdir, exist_ok=True)
    np.random.seed(0)
    tf.set_random_seed(0)
    model = build_model(args.branches)
    x = [np.random.randint(VOCAB, size=(640, LENGTH)) for _ in model.inputs]
    y = (x[0][:, 0] > 4).astype("float32")

    checkpoint = PrefetchingCheckpoint if args.fixed else keras.callbacks.ModelCheckpoint
    watch = Stopwatch(checkpoint(os.path.join(args.logdir, "model-{epoch:02d}.h5")))
    history = model.fit(x, y, batch_size=64, epochs=args.epochs, verbose=0, callbacks=[watch])

    print(
        json.dumps(
            {
                "fixed": args.fixed,
                "layers_with_weights": sum(1 for layer in model.layers if layer.weights),
                "parameters": model.count_params(),
                "graph_ops": len(tf.get_default_graph().get_operations()),
                "final_loss": float(history.history["loss"][-1]),
                "save_s": watch.save_s,
                "step_s": watch.step_s,
            }
        )
    )


if __name__ == "__main__":
    main()
