"""`fit` on a slow input, with a checkpoint after each epoch. Prints its stopwatch's times."""

import json

import tensorflow as tf
from common import BatchTimer, SlowInput, Stopwatch, make_model

steps, saves, source = BatchTimer(), Stopwatch(), SlowInput()


class TimedCheckpoint(tf.keras.callbacks.ModelCheckpoint):
    def on_epoch_end(self, epoch, logs=None):
        with saves:
            super().on_epoch_end(epoch, logs)


model = make_model()
model.compile("sgd", "mse")
checkpoint = TimedCheckpoint("model.weights.h5", save_weights_only=True)
model.fit(source.dataset(), steps_per_epoch=20, epochs=3, verbose=0, callbacks=[steps, checkpoint])
times = {"step_s": steps.watch.seconds, "save_s": saves.seconds, "input_s": source.seconds}
print(json.dumps({**times, "saves_began": saves.starts}))
