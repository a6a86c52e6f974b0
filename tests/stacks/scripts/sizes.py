"""Trains a model with every kind of product, and prints each layer's FLOPs as worked out on paper.

The argument is the kind of loop. The last batch of an epoch is smaller, so the graph is traced
with the batch size left open.
"""

import json
import sys

import numpy as np
import tensorflow as tf

LOOP, BATCH = sys.argv[1], 16
if sys.argv[2:] == ["tf_keras"]:
    import tf_keras as keras
else:
    keras = tf.keras
layers = keras.layers

if LOOP == "mirrored":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
else:
    strategy = tf.distribute.get_strategy()


class Windows(layers.Layer):
    """Folds windows into the batch, so that the first size is no longer the batch's."""

    def build(self, shape):
        self.mix = self.add_weight(name="mix", shape=(32, 32))

    def call(self, x):
        windows = tf.reshape(x, (-1, 3, 32))
        return tf.reshape(tf.einsum("bti,io->bto", windows, self.mix), (-1, 9, 32))


with strategy.scope():
    images = keras.Input((12, 12, 3))
    x = layers.Conv2D(8, 3, strides=2, activation="relu", name="strided")(images)  # 5 by 5
    x = layers.DepthwiseConv2D(3, depth_multiplier=2, name="depthwise")(x)  # 3 by 3
    x = layers.Conv2DTranspose(4, 3, strides=3, name="transposed")(x)  # 9 by 9
    x = layers.BatchNormalization(name="norm")(x)
    x = layers.Conv1D(32, 3, padding="same", name="along")(layers.Reshape((9, 36))(x))
    x = Windows(name="windows")(layers.Dropout(0.1)(x))
    x = layers.MultiHeadAttention(2, 8, name="attention")(x, x)
    x = layers.LSTM(24, return_sequences=True, name="first")(x)
    x = layers.Dense(20, name="momentum")(x)
    x = layers.Bidirectional(layers.GRU(12), name="second")(x)
    model = keras.Model(images, layers.Dense(1, name="head")(x), name="net")
    optimizer = keras.optimizers.Adam(name="my_opt")
    options = {
        "several": {"steps_per_execution": 4},
        "xla": {"jit_compile": True},
    }
    model.compile(optimizer, "mse", **options.get(LOOP, {}))

products = {
    "strided": 5 * 5 * 8 * 3 * 3 * 3,
    "depthwise": 3 * 3 * 16 * 3 * 3,
    "transposed": 3 * 3 * 16 * 3 * 3 * 4,
    "norm": 0,
    "along": 9 * 32 * 3 * 36,
    "windows": 9 * 32 * 32,
    "attention": 4 * 9 * 32 * 16 + 2 * 9 * 9 * 16,
    "first": 9 * 4 * 24 * (32 + 24),
    "momentum": 9 * 24 * 20,
    "second": 2 * 9 * 3 * 12 * (20 + 12),
    "head": 24,
}
x = np.random.rand(BATCH * 13 + 6, 12, 12, 3).astype("float32")


def update(batch):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(batch, training=True) ** 2)
    weights = model.trainable_weights
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))


if LOOP in ("eager", "function"):
    signature = [tf.TensorSpec((None, 12, 12, 3))]
    step = update if LOOP == "eager" else tf.function(update, input_signature=signature)
    steps = 12
    for _ in range(steps):
        step(tf.constant(x[:BATCH]))
else:
    steps = 14 * 3
    model.fit(x, x[:, 0, 0, :1], batch_size=BATCH, epochs=3, verbose=0)

truth = {
    "flops": {name: 2 * BATCH * count for name, count in products.items()},
    "parameters": {name: model.get_layer(name).count_params() for name in products},
}
print(json.dumps({**truth, "steps": steps, "batch_size": BATCH}))
