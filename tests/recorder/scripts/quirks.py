"""Parts of TensorFlow and Keras that are easily misread or upset. Each part is a span."""

import inspect
import json
import os
import pickle
import sys
import time
import warnings

import keras
import numpy as np
import tensorflow as tf

from tb_steptime import StepTimeCallback, span

os.chdir(sys.argv[1])
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
facts = {}
count = tf.Variable(0, dtype="int64")
advance = tf.function(lambda: count.assign_add(1))

with span("interval"):
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(count=count), "managed", 1, step_counter=count, checkpoint_interval=10
    )
    facts["written"] = []
    for _ in range(40):
        advance()
        facts["written"] += filter(None, [manager.save()])

with span("sync"):
    checkpoint = tf.train.Checkpoint(large=tf.Variable(tf.zeros(1 << 25)))
    checkpoint.write("background", options=tf.train.CheckpointOptions(enable_async=True))
    start = time.perf_counter()
    checkpoint.sync()
    facts["sync_s"] = time.perf_counter() - start


def slow_rows():
    for _ in range(6):
        time.sleep(0.05)
        yield np.ones((2, 4), "float32")


rows = tf.data.Dataset.from_generator(slow_rows, output_signature=tf.TensorSpec((2, 4)))
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
spread = strategy.experimental_distribute_dataset(rows)
for name, dataset, method in (
    ("distributed", spread, "__next__"),
    ("distributed optional", spread, "get_next_as_optional"),
    ("optional", rows, "get_next_as_optional"),
):
    fetch = getattr(iter(dataset), method)
    with span(name):
        for _ in range(5):
            fetch()

model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
callback = StepTimeCallback("unused")
copier = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: pickle.dumps(callback))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    data = tf.data.Dataset.from_tensors((tf.ones((2, 4)), tf.ones((2, 1))))
    model.fit(data, steps_per_epoch=2, verbose=0, callbacks=[callback, copier])
facts["warnings_from"] = [each.filename for each in caught]
facts["save_arguments"] = inspect.getfullargspec(tf.train.Checkpoint.save).args

with span("new layers"):
    x, end = tf.ones((1, 1)), time.perf_counter() + 8
    while time.perf_counter() < end:
        keras.layers.ReLU()(x)

print(json.dumps(facts))
