"""Small image classifier fed by tf.data (TF 1.15).

The pipeline has three map stages: decode, denoise and flip. Denoise is slow,
so nearly all of a step is IteratorGetNext. It is also deterministic: --fixed
caches its output and prefetches, so only the first pass over the data pays.
"""

import argparse
import json
import time

import numpy as np
import tensorflow as tf

EXAMPLES, BATCH, SIDE = 64, 16, 32


def decode(raw, label):
    image = tf.reshape(tf.decode_raw(raw, tf.uint8), (SIDE, SIDE, 3))
    return tf.cast(image, tf.float32) / 255.0, label


def denoise(image, label):
    large = tf.image.resize_bicubic(image[None], (128, 128))
    smooth = tf.nn.depthwise_conv2d(large, tf.fill((7, 7, 3, 1), 1 / 49.0), [1] * 4, "SAME")
    return tf.image.resize_area(smooth, (SIDE, SIDE))[0], label


def flip(image, label):
    return tf.image.random_flip_left_right(image), label


def make_dataset(fixed):
    raw = [np.random.bytes(SIDE * SIDE * 3) for _ in range(EXAMPLES)]
    labels = np.random.randint(10, size=EXAMPLES)
    dataset = tf.data.Dataset.from_tensor_slices((raw, labels)).map(decode).map(denoise)
    if fixed:
        dataset = dataset.cache()
    dataset = dataset.repeat().map(flip).batch(BATCH)
    return dataset.prefetch(1) if fixed else dataset


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", required=True)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--trace-every", type=int, default=0, help="0 turns tracing off")
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()

    np.random.seed(0)
    tf.set_random_seed(0)
    images, labels = tf.data.make_one_shot_iterator(make_dataset(args.fixed)).get_next()
    x = tf.layers.conv2d(images, 8, 3, strides=2, activation=tf.nn.relu)
    x = tf.layers.conv2d(x, 16, 3, strides=2, activation=tf.nn.relu)
    logits = tf.layers.dense(tf.layers.flatten(x), 10)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train_op = tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss)
    summary_op = tf.summary.scalar("loss", loss)

    step_s, traced = [], []
    with tf.Session() as session, tf.summary.FileWriter(args.logdir, session.graph) as writer:
        session.run(tf.global_variables_initializer())
        for step in range(args.steps):
            options = metadata = None
            if args.trace_every and step % args.trace_every == 0:
                options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
                metadata = tf.RunMetadata()
            started = time.perf_counter()
            _, loss_value, summary = session.run(
                [train_op, loss, summary_op], options=options, run_metadata=metadata
            )
            step_s.append(round(time.perf_counter() - started, 6))
            writer.add_summary(summary, step)
            if metadata is not None:
                writer.add_run_metadata(metadata, f"step_{step:03d}", step)
                traced.append(step)

    print(
        json.dumps(
            {
                "fixed": args.fixed,
                "final_loss": float(loss_value),
                "traced_steps": traced,
                "step_s": step_s,
            }
        )
    )


if __name__ == "__main__":
    main()
