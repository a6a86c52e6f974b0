"""A `tf.function` loop on a slow input, with checkpoints. Prints its stopwatch's times."""

import json

import tensorflow as tf
from common import SlowInput, Stopwatch, make_model

tf.compat.v1.enable_eager_execution()
steps, saves, source = Stopwatch(), Stopwatch(), SlowInput()
model, optimizer = make_model(), tf.keras.optimizers.SGD(1e-4)
manager = tf.train.CheckpointManager(tf.train.Checkpoint(model=model), "checkpoints", 1)


@tf.function
def learn(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x) - y))
    weights = model.trainable_weights
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return loss


@tf.function
def scale(x, by):
    return x * by


for number, (x, y) in enumerate(source.dataset().take(60), start=1):
    with steps:
        learn(x, y)
    if number % 20 == 0:
        with saves:
            manager.save()
for factor in (1, 2):
    scale(x, by=factor)
times = {"step_s": steps.seconds, "save_s": saves.seconds, "input_s": source.seconds}
print(json.dumps({**times, "saves_began": saves.starts}))
