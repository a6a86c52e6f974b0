"""A step that fills a large shuffle buffer, just when the first trace is due."""

import sys

import tensorflow as tf

weight = tf.Variable(1.0)


@tf.function
def learn(batch):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(weight * tf.cast(batch, "float32"))
    weight.assign_sub(1e-9 * tape.gradient(loss, weight))


quick = tf.data.Dataset.range(5 * 8).batch(8)
shuffled = tf.data.Dataset.range(1000).repeat().shuffle(1_500_000).batch(8).take(100)
for dataset in [quick, shuffled] if sys.argv[1] == "new pass" else [quick.concatenate(shuffled)]:
    for batch in dataset:
        learn(batch)
