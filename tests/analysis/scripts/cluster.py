"""Two workers train in step on loopback. One prepares its batches slowly, unless `--fixed`."""

import argparse
import json
import os
import socket
import subprocess
import sys
import time


def prepare_batch(seconds):
    time.sleep(seconds)


def work(delay):
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        weights = tf.Variable(tf.ones((256, 256)), aggregation=tf.VariableAggregation.MEAN)

    def replica_step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.random.normal((64, 256)) @ weights))
        weights.assign_sub(0.01 * tape.gradient(loss, weights))
        return loss

    @tf.function
    def train_step():
        return strategy.reduce("MEAN", strategy.run(replica_step), axis=None)

    for _ in range(100):
        prepare_batch(delay)
        float(train_step())


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir")
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()
    if "TF_CONFIG" in os.environ:
        slow = json.loads(os.environ["TF_CONFIG"])["task"]["index"] == 1 and not args.fixed
        return work(0.06 if slow else 0)

    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    workers = []
    for index in range(2):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        environment = dict(os.environ, TF_CONFIG=config)
        workers.append(subprocess.Popen([sys.executable, *sys.argv], env=environment))
    return max([worker.wait() for worker in workers])


if __name__ == "__main__":
    sys.exit(main())
