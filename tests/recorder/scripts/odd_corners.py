"""Parts of TensorFlow 2 that the hooks could upset."""

import json
import os
import sys

import tensorflow as tf
import tf_keras as keras

os.chdir(sys.argv[1])
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
with strategy.scope():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, name="only")], name="net")
    optimizer = keras.optimizers.Adam()


def learn(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x))
    optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))


@tf.function
def mirrored_step():
    for x in tf.data.Dataset.from_tensors(tf.ones((8, 4))).map(tf.sqrt):
        model(x)
    strategy.run(learn, args=(tf.ones((8, 4)),))


for _ in range(8):
    mirrored_step()

checkpoint = tf.train.Checkpoint(variable=tf.Variable(1.0))
checkpoint.save("background", options=tf.train.CheckpointOptions(enable_async=True))
checkpoint.sync()

list(tf.data.Dataset.range(4).map(lambda number: number + 1).snapshot("snapshots"))
print(json.dumps({"fingerprints": os.listdir("snapshots")}))
