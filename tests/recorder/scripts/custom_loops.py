"""A tour of TensorFlow 2 without `fit`. Each part is a span."""

import os
import sys
import time

import keras
import tensorflow as tf

from tb_steptime import span

os.chdir(sys.argv[1])
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, name="only")], name="net")
optimizer = keras.optimizers.SGD()
optimizer.build(model.trainable_variables)
ones = tf.ones((8, 4))


def learn(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x))
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


@tf.function
def run(x, training):
    return learn(x) if training else tf.reduce_mean(model(x))


@tf.function
def scaled(batch, by):
    return batch["x"] * 2 if by else batch["x"]


def brighten(row):
    return tf.sqrt(row)


def slow_rows():
    for _ in range(10):
        time.sleep(0.05)
        yield ones


with span("loop"):
    for batch in tf.data.Dataset.from_tensors(ones).repeat(12).map(brighten):
        run(batch, True)
    run(ones, False)

with span("retraces"):
    scaled({"x": ones}, 1)
    scaled({"x": ones}, 2)
    scaled({"x": ones[:2]}, 2)
    scaled({"x": tf.cast(ones[:2], "int32")}, 2)
    scaled({"x": ones}, 1)

with span("fresh"):
    for _ in range(3):
        tf.function(brighten)(ones)

with span("growth"):
    growing = tf.data.Dataset.from_tensors(ones)
    for _ in range(6):
        growing = growing.map(brighten)
        next(iter(growing.take(1)))
        next(iter(tf.data.Dataset.from_tensors(ones).prefetch(1)))

with span("generator"):
    signature = tf.TensorSpec((8, 4))
    for batch in tf.data.Dataset.from_generator(slow_rows, output_signature=signature):
        run(batch, True)

with span("eager"):
    for _ in range(8):
        learn(ones)
    model(ones)

with span("by hand"):
    variable = tf.Variable(1.0)
    for _ in range(3):
        with tf.GradientTape() as tape:
            square = variable**2
        variable.assign_sub(0.1 * tape.gradient(square, variable))

with span("checkpoints"):
    checkpoint = tf.train.Checkpoint(variable=variable)
    manager = tf.train.CheckpointManager(checkpoint, "managed", max_to_keep=1)
    checkpoint.restore(manager.latest_checkpoint)
    manager.save()
    checkpoint.restore(checkpoint.save("plain/model"))
    tf.saved_model.save(checkpoint, "saved")

with span("own profiler"):
    tf.profiler.experimental.start("theirs")
    for _ in range(8):
        run(ones, True)
    tf.profiler.experimental.stop()
