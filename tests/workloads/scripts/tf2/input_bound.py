"""Train a small CNN on JPEG images with a pipeline that cannot keep up.

Of the four map stages (decode, denoise, augment, normalize), `denoise` is the slow one.
--fixed caches its result, so it runs once per image.
"""

import argparse
import json
import statistics
import time

import keras
import numpy as np
import tensorflow as tf

BATCH = 16


class Stopwatch(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.steps = []

    def on_train_batch_begin(self, batch, logs=None):
        self.start = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.steps.append(time.perf_counter() - self.start)


def decode(jpeg, label):
    image = tf.io.decode_jpeg(jpeg, channels=3)
    return tf.ensure_shape(tf.cast(image, tf.float32), (48, 48, 3)), label


def denoise(image, label):
    patches = tf.image.extract_patches(image[None], [1, 5, 5, 1], [1] * 4, [1] * 4, "SAME")
    neighbours = tf.transpose(tf.reshape(patches, (48, 48, 25, 3)), (0, 1, 3, 2))
    return tf.math.top_k(neighbours, 13).values[..., -1], label


def augment(image, label):
    return tf.image.random_flip_left_right(image), label


def normalize(images, labels):
    return images / 127.5 - 1.0, labels


def make_dataset(cache):
    pixels = np.random.randint(0, 256, (128, 48, 48, 3), dtype="uint8")
    jpegs = [tf.io.encode_jpeg(image).numpy() for image in pixels]
    data = tf.data.Dataset.from_tensor_slices((jpegs, np.random.randint(0, 10, 128)))
    data = data.map(decode, num_parallel_calls=2)
    data = data.map(denoise)
    if cache:
        data = data.cache()
    data = data.repeat().shuffle(32).map(augment)
    return data.batch(BATCH, drop_remainder=True).map(normalize).prefetch(2)


def build_model():
    return keras.Sequential(
        [
            keras.Input((48, 48, 3)),
            keras.layers.Conv2D(16, 3, strides=2, activation="relu"),
            keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(10),
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", default="logs/input_bound")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=50, help="steps per epoch")
    parser.add_argument("--fixed", action="store_true", help="cache the denoised images")
    parser.add_argument("--profile", action="store_true", help="profile steps 20 to 25")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    model = build_model()
    model.compile(
        optimizer="adam", loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    board = keras.callbacks.TensorBoard(
        args.logdir, write_graph=False, profile_batch=(20, 25) if args.profile else 0
    )
    data = make_dataset(cache=args.fixed)
    watch = Stopwatch()
    start = time.perf_counter()
    model.fit(
        data,
        epochs=args.epochs,
        steps_per_epoch=args.steps,
        shuffle=False,
        callbacks=[board, watch],
        verbose=2,
    )
    print(
        json.dumps(
            {
                "total_s": round(time.perf_counter() - start, 3),
                "steps": len(watch.steps),
                "first_step_ms": round(1e3 * watch.steps[0], 2),
                "median_step_ms": round(1e3 * statistics.median(watch.steps[1:]), 2),
            }
        )
    )


if __name__ == "__main__":
    main()
