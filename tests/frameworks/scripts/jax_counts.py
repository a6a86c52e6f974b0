"""Batches of ids, of which the last in each epoch is smaller, in JAX without a library."""

import jax
import numpy as np


@jax.jit
def step(weights, key, ids):
    def loss(weights):
        return (weights["words"][ids] @ weights["head"] * jax.random.uniform(key)).mean()

    return jax.tree.map(lambda w, g: w - g, weights, jax.grad(loss)(weights))


weights = {"words": np.ones((9, 4), "float32"), "head": np.ones((4, 4), "float32")}
for rows in (6, 6, 6, 2) * 3:
    weights = step(weights, jax.random.PRNGKey(0), np.zeros((rows, 5), "int32"))
print("{}")
