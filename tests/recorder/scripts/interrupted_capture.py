"""The user starts a profiler in the middle of the recorder's first capture."""

import sys

import tensorflow as tf

from tb_steptime import step

for number in range(12):
    if number == 6:
        tf.profiler.experimental.start(sys.argv[1])
    with step():
        tf.matmul(tf.ones((8, 8)), tf.ones((8, 8)))
    if number == 9:
        tf.profiler.experimental.stop()
