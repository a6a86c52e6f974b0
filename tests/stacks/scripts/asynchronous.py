"""Loops whose calls return before their work is done, as on a GPU. The first argument names one.

Each prints the time of a step by its own stopwatch, and that of a call alone. Those that wait for
every step also print each one's time, from its call until its result is there.
"""

import importlib
import json
import statistics
import sys
import time

import numpy as np
import tensorflow as tf

STEPS, WIDTH = 60, 640

if sys.argv[1] == "on_a_stand_in_gpu":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.config.experimental.set_synchronous_execution(False)
x = tf.ones((WIDTH, WIDTH))
weights = [tf.Variable(tf.random.normal(x.shape) / WIDTH) for _ in range(2)]
calls, starts, ends = [], [], []


@tf.function
def learn(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.tanh(x @ weights[0]) @ weights[1])
    for weight, gradient in zip(weights, tape.gradient(loss, weights)):
        weight.assign_sub(1e-6 * gradient)
    return loss


def train(batch=x):
    start = time.perf_counter()
    loss = learn(batch)
    calls.append(time.perf_counter() - start)
    return loss


def laps():
    return [end - start for start, end in zip(starts, ends)]


def pace(every=1):
    return statistics.median(b - a for a, b in zip(ends, ends[1:])) / every


def read_each(read=float):
    for _ in range(STEPS):
        starts.append(time.perf_counter())
        read(train())
        ends.append(time.perf_counter())
    return pace()


def read_unseen():
    """NumPy gets at the buffer without passing through Python."""
    return read_each(np.asarray)


def read_every_tenth():
    for number in range(1, STEPS + 1):
        loss = train()
        if number % 10 == 0:
            loss.numpy()
            ends.append(time.perf_counter())
    return pace(10)


def read_in_the_end():
    float(train())
    start = time.perf_counter()
    print([train() for _ in range(STEPS)][-1])
    return (time.perf_counter() - start) / STEPS


def dataset():
    """An iterator waits for all that was launched before it fetches."""
    for batch in tf.data.Dataset.from_tensors(x).repeat(STEPS):
        starts.append(time.perf_counter())
        train(batch)
    ends.extend([*starts[1:], time.perf_counter()])
    return pace()


def save(prefix):
    checkpoint = tf.train.Checkpoint(small=tf.Variable(1.0))
    float(train())
    start = time.perf_counter()
    for _ in range(STEPS):
        loss = train()
    checkpoint.write(prefix)
    float(loss)
    return (time.perf_counter() - start) / STEPS


def fail():
    check = tf.function(lambda x: tf.debugging.check_numerics(learn(x), "loss"))
    nan = x * float("nan")
    for _ in range(3):
        float(check(x))
    try:
        check(nan)
        tf.test.experimental.sync_devices()
    except tf.errors.InvalidArgumentError:
        return "raised"
    return "lost"


def on_a_stand_in_gpu():
    """Runs the recorder's code for a GPU, though this second CPU is never behind."""
    from tb_steptime.recorder.adapters.tensorflow import backend

    tf.config.experimental.set_synchronous_execution(True)
    backend.local_gpus = lambda context: context.devices()[1:]
    backend.DEVICE.synchronize()
    return read_each()


def chore():
    time.sleep(0.05)


def read_shape():
    return read_each(lambda loss: loss.shape)


def slow_python():
    for _ in range(STEPS):
        starts.append(time.perf_counter())
        float(train())
        ends.append(time.perf_counter())
        chore()
    return statistics.median(laps())


def fit(flavour, verbose, logs="loss"):
    keras = importlib.import_module(flavour)

    class Model(keras.Model):
        def call(self, x):
            return x

        def train_step(self, data):
            return {logs: learn.python_function(data)}

    model = Model()
    model.compile("sgd")
    marks = keras.callbacks.LambdaCallback(
        on_batch_begin=lambda batch, logs: starts.append(time.perf_counter()),
        on_batch_end=lambda batch, logs: ends.append(time.perf_counter()),
    )
    data = tf.data.Dataset.from_tensors(x).repeat()
    model.fit(data, steps_per_epoch=STEPS, verbose=int(verbose), callbacks=[marks])
    return pace()


step = globals()[sys.argv[1]](*sys.argv[2:])
call = calls and statistics.median(calls)
print("\n" + json.dumps({"step_s": step, "laps_s": laps(), "call_s": call}))
