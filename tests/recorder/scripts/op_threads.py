"""One session's training step, with as many threads as the argument says."""

import sys

import tensorflow as tf

v1 = tf.compat.v1
v1.disable_eager_execution()
train = v1.train.GradientDescentOptimizer(0.1).minimize(tf.square(v1.Variable(1.0)))
with v1.Session(config=v1.ConfigProto(intra_op_parallelism_threads=int(sys.argv[1]))) as session:
    session.run(v1.global_variables_initializer())
    session.run(train)
