"""CTC line recogniser that decodes every training batch (Keras 2.2.4, TF 1.15).

K.ctc_decode is called inside the loop, so each step adds ops to the graph and
takes longer than the one before. --fixed builds the decoder once.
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

BATCH, FRAMES, FEATURES, CLASSES, LABEL_LENGTH = 16, 32, 24, 11, 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", required=True)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--trace-every", type=int, default=0, help="0 turns tracing off")
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()

    os.makedirs(args.logdir, exist_ok=True)
    np.random.seed(0)
    tf.set_random_seed(0)

    frames = keras.Input((FRAMES, FEATURES), name="frames")
    x = layers.Conv1D(48, 3, padding="same", activation="relu", name="strokes")(frames)
    probs = layers.Dense(CLASSES, activation="softmax", name="characters")(x)
    labels = tf.placeholder(tf.int32, (BATCH, LABEL_LENGTH), name="labels")
    lengths = np.full(BATCH, FRAMES, dtype="int32")
    with tf.name_scope("loss"):
        label_lengths = np.full((BATCH, 1), LABEL_LENGTH)
        loss = tf.reduce_mean(K.ctc_batch_cost(labels, probs, lengths[:, None], label_lengths))
    train_op = tf.train.AdamOptimizer(1e-2).minimize(loss)
    if args.fixed:
        decoder = K.ctc_decode(probs, input_length=lengths)[0][0]

    session = K.get_session()
    writer = tf.summary.FileWriter(args.logdir, session.graph)
    step_s, decode_s, graph_ops, traced = [], [], [], []
    for step in range(args.steps):
        started = time.perf_counter()
        batch = np.random.rand(BATCH, FRAMES, FEATURES).astype("float32")
        truth = np.random.randint(CLASSES - 1, size=(BATCH, LABEL_LENGTH))
        options = metadata = None
        if args.trace_every and step % args.trace_every == 0:
            options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
            metadata = tf.RunMetadata()
        _, loss_value, predicted = session.run(
            [train_op, loss, probs],
            {frames: batch, labels: truth},
            options=options,
            run_metadata=metadata,
        )

        decode_started = time.perf_counter()
        if args.fixed:
            text = session.run(decoder, {probs: predicted})
        else:
            text = K.get_value(K.ctc_decode(predicted, input_length=lengths)[0][0])
        decode_s.append(round(time.perf_counter() - decode_started, 6))

        writer.add_summary(
            tf.Summary(
                value=[
                    tf.Summary.Value(tag="loss", simple_value=loss_value),
                    tf.Summary.Value(tag="decoded_characters", simple_value=(text >= 0).sum()),
                ]
            ),
            step,
        )
        if metadata is not None:
            writer.add_run_metadata(metadata, f"step{step}", step)
            traced.append(step)
        step_s.append(round(time.perf_counter() - started, 6))
        graph_ops.append(session.graph.version)
    writer.close()

    print(
        json.dumps(
            {
                "fixed": args.fixed,
                "final_loss": float(loss_value),
                "traced_steps": traced,
                "graph_ops": graph_ops,
                "decode_s": decode_s,
                "step_s": step_s,
            }
        )
    )


if __name__ == "__main__":
    main()
