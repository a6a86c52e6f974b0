"""Two threads, each with a callback of its own, and a third that has none."""

import os
import sys
import threading

import keras
import numpy as np

from tb_steptime import StepTimeCallback

together = threading.Barrier(3)


def train(name, steps):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    wait = lambda logs: together.wait()  # noqa: E731
    callbacks = [keras.callbacks.LambdaCallback(on_train_end=wait)]
    callbacks += [StepTimeCallback(os.path.join(sys.argv[1], name))] if name else []
    callbacks += [keras.callbacks.LambdaCallback(on_train_begin=wait)]
    model.fit(np.ones((steps, 4)), np.ones(steps), 1, verbose=0, callbacks=callbacks)


threads = [threading.Thread(target=train, args=one) for one in (("a", 30), ("b", 50), ("", 70))]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
