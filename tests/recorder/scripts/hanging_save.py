"""A save that never ends."""

import sys
import time

import tensorflow.compat.v1 as tf


class StuckSession(tf.Session):
    def run(self, *args, **kwargs):
        wait_for_the_disk()


def wait_for_the_disk():
    time.sleep(600)


tf.Variable(1.0)
tf.train.Saver().save(StuckSession(), sys.argv[1])
