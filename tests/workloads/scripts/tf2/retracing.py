"""Train an MLP in a custom loop with a decaying noise level.

The noise level reaches `train_step` as a Python float, so every new value traces a new
graph, and every graph stays in memory. --fixed passes it as a tensor.
"""

import argparse
import contextlib
import json
import resource
import statistics
import time

import keras
import numpy as np
import tensorflow as tf


def build_model():
    hidden = [keras.layers.Dense(width, activation="relu") for width in (256, 1024, 256)]
    return keras.Sequential([keras.Input((128,)), *hidden, keras.layers.Dense(1)])


def peak_rss_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", default="logs/retracing")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--fixed", action="store_true", help="pass the noise level as a tensor")
    parser.add_argument("--profile", action="store_true", help="profile steps 10 to 12")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    x = np.random.randn(2048, 128).astype("float32")
    data = tf.data.Dataset.from_tensor_slices((x, np.sin(x[:, :1])))
    data = data.repeat().batch(256, drop_remainder=True).take(args.steps)

    model = build_model()
    optimizer = keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)

    @tf.function
    def train_step(x, y, noise):
        x += noise * tf.random.normal(tf.shape(x))
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True) - y))
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    writer = tf.summary.create_file_writer(args.logdir)
    seconds = []
    start = time.perf_counter()
    for step, (x, y) in enumerate(data):
        if args.profile and step == 10:
            tf.profiler.experimental.start(args.logdir)
        noise = 0.5 * 0.98**step
        if args.fixed:
            noise = tf.constant(noise)
        marker = contextlib.nullcontext()
        if args.profile:
            marker = tf.profiler.experimental.Trace("train", step_num=step, _r=1)
        step_start = time.perf_counter()
        with marker:
            loss = float(train_step(x, y, noise))
        seconds.append(time.perf_counter() - step_start)
        if args.profile and step == 12:
            tf.profiler.experimental.stop()
        if step == 0:
            rss_after_first_step = peak_rss_mib()
        with writer.as_default(step=step):
            tf.summary.scalar("loss", loss)
    print(
        json.dumps(
            {
                "total_s": round(time.perf_counter() - start, 3),
                "steps": len(seconds),
                "first_step_ms": round(1e3 * seconds[0], 2),
                "median_step_ms": round(1e3 * statistics.median(seconds[1:]), 2),
                "traces": train_step.experimental_get_tracing_count(),
                "rss_growth_mib": round(peak_rss_mib() - rss_after_first_step, 1),
            }
        )
    )


if __name__ == "__main__":
    main()
