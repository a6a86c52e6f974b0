"""A Keras script that an edit can harm."""

import numpy as np
import tensorflow as tf

x = np.random.rand(64, 4).astype("float32")
model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1)])
model.compile(tf.keras.optimizers.SGD(0.05), "mse")
data = tf.data.Dataset.from_tensor_slices((x, x[:, :1] + 5)).batch(8).repeat()
model.fit(data, steps_per_epoch=1000, verbose=0)
print(model.evaluate(x[:8], x[:8, :1] + 5, verbose=0))
