"""Text classifier under MonitoredTrainingSession with traces and checkpoints (TF 1.15).

Run it twice with the same --logdir: the second run resumes from the last
checkpoint. With --crash the process dies after its last step without a final
save, so the next run repeats the steps since that checkpoint.
"""

import argparse
import json
import os
import time

import numpy as np
import tensorflow as tf

VOCAB, LENGTH, BATCH = 100000, 20, 128


class TraceHook(tf.train.SessionRunHook):
    """Adds the run metadata of every Nth step to the event file."""

    def __init__(self, logdir, every):
        self.logdir, self.every, self.traced = logdir, every, []

    def after_create_session(self, session, coord):
        self.step = int(session.run(tf.train.get_global_step()))

    def before_run(self, run_context):
        self.step += 1
        if self.step % self.every == 0:
            options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
            return tf.train.SessionRunArgs(None, options=options)
        return None

    def after_run(self, run_context, run_values):
        if self.step % self.every == 0:
            writer = tf.summary.FileWriterCache.get(self.logdir)
            writer.add_run_metadata(run_values.run_metadata, f"step_{self.step}", self.step)
            self.traced.append(self.step)


class SaveTimer(tf.train.CheckpointSaverListener):
    def __init__(self):
        self.saves = []

    def before_save(self, session, global_step_value):
        self.started = time.time()

    def after_save(self, session, global_step_value):
        self.saves.append(
            {
                "step": int(global_step_value),
                "start": self.started,
                "seconds": round(time.time() - self.started, 6),
            }
        )


def build_model(words, labels):
    with tf.variable_scope("embed"):
        table = tf.get_variable("table", (VOCAB, 64))
        x = tf.reshape(tf.nn.embedding_lookup(table, words), (-1, LENGTH * 64))
    with tf.variable_scope("encoder"):
        x = tf.layers.dense(x, 768, tf.nn.relu)
        x = tf.layers.dense(x, 128, tf.nn.relu)
    logits = tf.layers.dense(x, 4, name="logits")
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    tf.summary.scalar("loss", loss)
    tf.summary.histogram("logit_values", logits)
    return tf.train.AdagradOptimizer(0.05).minimize(loss, tf.train.get_or_create_global_step())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", required=True)
    parser.add_argument("--steps", type=int, default=75, help="steps to run in this process")
    parser.add_argument("--crash", action="store_true")
    args = parser.parse_args()

    np.random.seed(0)
    tf.set_random_seed(0)
    words = tf.placeholder(tf.int32, (None, LENGTH), name="words")
    labels = tf.placeholder(tf.int32, (None,), name="labels")
    train_op = build_model(words, labels)

    tracer, timer = TraceHook(args.logdir, every=10), SaveTimer()
    saver = tf.train.CheckpointSaverHook(
        args.logdir,
        save_steps=30,
        listeners=[timer],
        saver=tf.train.Saver(save_relative_paths=True),
    )
    step_s = []

    def report():
        print(
            json.dumps(
                {
                    "first_step": tracer.step - len(step_s) + 1,
                    "last_step": tracer.step,
                    "traced_steps": tracer.traced,
                    "saves": timer.saves,
                    "step_s": step_s,  # includes the hooks, and so the saves
                }
            ),
            flush=True,
        )

    with tf.train.MonitoredTrainingSession(
        checkpoint_dir=args.logdir,
        hooks=[tracer, saver],
        save_checkpoint_secs=None,
        save_checkpoint_steps=None,
        save_summaries_steps=5,
        log_step_count_steps=10,
    ) as session:
        for _ in range(args.steps):
            batch = np.random.randint(VOCAB, size=(BATCH, LENGTH))
            started = time.perf_counter()
            session.run(train_op, {words: batch, labels: batch[:, 0] % 4})
            step_s.append(round(time.perf_counter() - started, 6))
        if args.crash:
            tf.summary.FileWriterCache.get(args.logdir).flush()
            report()
            os._exit(1)
    tf.summary.FileWriterCache.get(args.logdir).flush()
    report()


if __name__ == "__main__":
    main()
