"""tf.estimator image classifier profiled with ProfilerHook (TF 1.15)."""

import argparse
import json
import time

import numpy as np
import tensorflow as tf


def input_fn():
    random = np.random.RandomState(0)
    images = tf.random.uniform((256, 28, 28, 1))
    dataset = tf.data.Dataset.from_tensor_slices((images, random.randint(10, size=256)))
    return dataset.repeat().batch(32).prefetch(1)


def model_fn(features, labels, mode):
    x = features
    for block, filters in enumerate((16, 64), start=1):
        with tf.variable_scope(f"block{block}"):
            x = tf.layers.conv2d(x, filters, 5, padding="same", activation=tf.nn.relu)
            x = tf.layers.max_pooling2d(x, 2, 2)
    x = tf.layers.dense(tf.layers.flatten(x), 64, tf.nn.relu)
    logits = tf.layers.dense(x, 10)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


class Stopwatch(tf.train.SessionRunHook, tf.train.CheckpointSaverListener):
    def __init__(self):
        self.step_s, self.saves = [], []

    def before_run(self, run_context):
        self.step_started = time.perf_counter()

    def after_run(self, run_context, run_values):
        self.step_s.append(round(time.perf_counter() - self.step_started, 6))

    def before_save(self, session, global_step_value):
        self.save_started = time.time()

    def after_save(self, session, global_step_value):
        self.saves.append(
            {
                "step": int(global_step_value),
                "start": self.save_started,
                "seconds": round(time.time() - self.save_started, 6),
            }
        )

    def end(self, session, global_step_value=None):
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", required=True)
    parser.add_argument("--steps", type=int, default=60)
    args = parser.parse_args()

    config = tf.estimator.RunConfig(
        model_dir=args.logdir,
        tf_random_seed=0,
        save_checkpoints_steps=25,
        save_summary_steps=10,
        log_step_count_steps=10,
    )
    watch = Stopwatch()
    profiler = tf.train.ProfilerHook(save_steps=15, output_dir=args.logdir, show_memory=True)
    tf.estimator.Estimator(model_fn, config=config).train(
        input_fn, steps=args.steps, hooks=[watch, profiler], saving_listeners=[watch]
    )

    print(json.dumps({"saves": watch.saves, "step_s": watch.step_s}))


if __name__ == "__main__":
    main()
