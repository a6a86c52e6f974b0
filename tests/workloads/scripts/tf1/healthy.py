"""A conv net with nothing wrong (Keras 2.2.4, TF 1.15). conv_wide is by far its heaviest layer.

--trace-every N compiles the model with RunOptions, and keeps every Nth step as
timeline_<step>.json and as run metadata in the event file.
"""

import argparse
import json
import os
import time

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tensorflow.python.client import timeline


def build_model():
    return keras.Sequential(
        [
            layers.Conv2D(24, 3, padding="same", activation="relu", input_shape=(24, 24, 3)),
            layers.Conv2D(64, 5, padding="same", activation="relu", name="conv_wide"),
            layers.MaxPooling2D(4),
            layers.BatchNormalization(),
            layers.Conv2D(16, 3, activation="relu"),
            layers.Flatten(),
            layers.Dense(32, activation="relu"),
            layers.Dropout(0.2),
            layers.Dense(10, activation="softmax"),
        ]
    )


class Monitor(keras.callbacks.Callback):
    """Logs the loss, writes traces, saves the weights each epoch and keeps the times."""

    def __init__(self, logdir, metadata, trace_every):
        super().__init__()
        self.logdir, self.metadata, self.trace_every = logdir, metadata, trace_every
        self.step_s, self.save_s, self.saved, self.traced = [], [], [], []

    def on_train_begin(self, logs=None):
        self.writer = tf.summary.FileWriter(self.logdir, tf.get_default_graph())

    def on_batch_begin(self, batch, logs=None):
        self.started = time.perf_counter()

    def on_batch_end(self, batch, logs=None):
        step = len(self.step_s)
        self.step_s.append(round(time.perf_counter() - self.started, 6))
        loss = tf.Summary.Value(tag="loss", simple_value=logs["loss"])
        self.writer.add_summary(tf.Summary(value=[loss]), step)
        if self.trace_every and step % self.trace_every == 0:
            self.writer.add_run_metadata(self.metadata, f"batch{step}", step)
            trace = timeline.Timeline(self.metadata.step_stats)
            with open(os.path.join(self.logdir, f"timeline_{step}.json"), "w") as out:
                out.write(trace.generate_chrome_trace_format())
            self.traced.append(step)

    def on_epoch_end(self, epoch, logs=None):
        started = time.perf_counter()
        self.model.save_weights(os.path.join(self.logdir, f"weights-{epoch + 1:02d}.h5"))
        self.save_s.append(round(time.perf_counter() - started, 6))
        self.saved.append(len(self.step_s) - 1)

    def on_train_end(self, logs=None):
        self.writer.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--trace-every", type=int, default=0, help="0 turns tracing off")
    args = parser.parse_args()

    np.random.seed(0)
    tf.set_random_seed(0)
    x = np.random.rand(640, 24, 24, 3).astype("float32")
    y = np.random.randint(10, size=len(x))

    metadata, tracing = tf.RunMetadata(), {}
    if args.trace_every:
        options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        tracing = {"options": options, "run_metadata": metadata}
    model = build_model()
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **tracing)
    monitor = Monitor(args.logdir, metadata, args.trace_every)
    history = model.fit(x, y, batch_size=32, epochs=args.epochs, verbose=0, callbacks=[monitor])

    print(
        json.dumps(
            {
                "final_loss": float(history.history["loss"][-1]),
                "traced_steps": monitor.traced,
                "saved_after_steps": monitor.saved,
                "save_s": monitor.save_s,
                "step_s": monitor.step_s,
            }
        )
    )


if __name__ == "__main__":
    main()
