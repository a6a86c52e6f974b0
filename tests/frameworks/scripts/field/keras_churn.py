import json
import os
import sys
import time

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np
from keras import layers

keras.utils.set_random_seed(0)
features = np.random.normal(size=(6400, 30)).astype("float32")
churned = (features[:, :4].sum(1) + features[:, 4] * features[:, 5] > 0).astype("float32")[:, None]

model = keras.Sequential(
    [
        keras.Input((30,)),
        layers.Dense(64, activation="relu"),
        layers.Dense(64, activation="relu"),
        layers.Dense(64, activation="relu"),
        layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile(
    optimizer="adam",
    loss="binary_crossentropy",
    metrics=["accuracy"],
    jit_compile="--fixed" in sys.argv,  # cause
)

t0 = time.time()
history = model.fit(features, churned, batch_size=64, epochs=3, validation_split=0.2, verbose=2)
print("best validation accuracy", max(history.history["val_accuracy"]))
print(f"trained in {time.time() - t0:.1f}s")
print(json.dumps({"weights": [float(abs(each).sum()) for each in model.get_weights()]}))
