"""Classifies points on two spirals (TensorFlow 1.15).

The accuracy is built inside the loop, so the graph grows and every step is slower than the last.
"""

import numpy as np
import tensorflow as tf


def spirals(count):
    arm, turn = np.random.randint(2, size=count), np.random.rand(count) * 8
    angle = turn + np.pi * arm
    return np.stack([turn * np.cos(angle), turn * np.sin(angle)], axis=1), arm


np.random.seed(0)
points = tf.placeholder(tf.float32, (None, 2), name="points")
arms = tf.placeholder(tf.int64, (None,), name="arms")
x = points
for depth in range(3):
    x = tf.layers.dense(x, 256, tf.nn.relu, name=f"hidden_{depth}")
logits = tf.layers.dense(x, 2, name="logits")
train = tf.train.AdamOptimizer().minimize(tf.losses.sparse_softmax_cross_entropy(arms, logits))

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(300):
        batch = dict(zip((points, arms), spirals(512)))
        session.run(train, batch)
        accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), arms), tf.float32))
        print(step, session.run(accuracy, batch))
