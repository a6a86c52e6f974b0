"""Trains with every source of randomness, and prints a hash of the weights.

The arguments are a Keras, "estimator" or "recurrent", and optionally a log directory to record to
from code.
"""

import hashlib
import importlib
import json
import random
import sys
import tempfile

import numpy as np
import tensorflow as tf

flavour, logdir = sys.argv[1], sys.argv[2:]
random.seed(0)
np.random.seed(0)
tf.compat.v1.set_random_seed(0)
x, y = np.random.rand(64, 8).astype("float32"), np.random.rand(64, 1).astype("float32")


def jitter(features, labels):
    return features + tf.random.normal((8,)), labels


def dataset():
    return tf.data.Dataset.from_tensor_slices((x, y)).shuffle(64).map(jitter).batch(8)


def with_keras():
    keras = importlib.import_module(flavour)
    if tf.executing_eagerly():
        keras.utils.set_random_seed(0)
    layers = keras.layers
    inputs = keras.Input((8,))
    model = keras.Model(inputs, layers.Dense(1)(layers.Dropout(0.5)(layers.Dense(16)(inputs))))
    # The optimizers of Keras 2.2 race with themselves: no two runs agree, recorded or not.
    model.compile("adam" if tf.executing_eagerly() else tf.train.AdamOptimizer(), "mse")
    data = {"x": dataset()} if tf.executing_eagerly() else {"x": x, "y": y, "batch_size": 8}
    callbacks = []
    if logdir:
        from tb_steptime import StepTimeCallback

        callbacks.append(StepTimeCallback(logdir[0], trace_every=3))
    for _ in range(2):
        model.fit(**data, epochs=2, verbose=0, validation_data=(x[:8], y[:8]), callbacks=callbacks)
        model.predict(x, verbose=0)
    return model.get_weights()


def with_recurrent_layers():
    """The recorder puts the loops of Keras 2 into name scopes, and watches eager ops."""
    import tf_keras as keras

    keras.utils.set_random_seed(0)
    tf.config.experimental.enable_op_determinism()
    layers = keras.layers
    model = keras.Sequential(
        [
            layers.Embedding(5, 8, mask_zero=True),
            layers.LSTM(8, return_sequences=True),
            layers.Bidirectional(layers.GRU(8, dropout=0.2)),
            layers.Dense(1),
        ]
    )
    model.compile("adam", "mse")
    tokens = (x * 5).astype("int32")
    model.fit(tokens, y, batch_size=8, verbose=0)
    for _ in range(8):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(tokens, training=True) - y) ** 2)
        model.optimizer.minimize(loss, model.trainable_weights, tape)
    return model.get_weights()


def model_fn(features, labels, mode):
    hidden = tf.nn.dropout(tf.layers.dense(features, 16), rate=0.5)
    loss = tf.losses.mean_squared_error(labels, tf.layers.dense(hidden, 1))
    train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def with_estimator():
    hooks = []
    if logdir:
        from tb_steptime import StepTimeHook

        hooks.append(StepTimeHook(logdir[0], trace_every=3))
    with tempfile.TemporaryDirectory() as folder:
        config = tf.estimator.RunConfig(folder, tf_random_seed=0)
        estimator = tf.estimator.Estimator(model_fn, config=config)
        for _ in range(2):
            estimator.train(lambda: dataset().repeat(2), hooks=hooks)
        return [estimator.get_variable_value(name) for name in estimator.get_variable_names()]


weights = {"estimator": with_estimator, "recurrent": with_recurrent_layers}.get(
    flavour, with_keras
)()
digest = hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in weights)).hexdigest()
print(json.dumps([digest, random.random(), np.random.rand()]))
