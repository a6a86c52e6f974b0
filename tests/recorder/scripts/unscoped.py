"""A TensorFlow 1 graph with bare variables, and names that mislead."""

import numpy as np
import tensorflow as tf

x = tf.placeholder(tf.float32, [None, 256])
product = tf.matmul(x, tf.Variable(tf.ones([256, 512]) / 256, name="wide"))
hidden = tf.tanh(product)
cost = tf.reduce_mean(tf.layers.dense(hidden, 64, name="momentum"))
update = tf.train.AdamOptimizer(name="my_opt").minimize(cost)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(100):
        session.run(update, {x: np.ones((32, 256), "float32")})
