"""JAX and Optax: the L-BFGS update is not under jit, so its line search's loops are compiled again in every step."""

import argparse
import json
import time

START = time.perf_counter()
parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--logdir")
FIXED = parser.parse_args().fixed
ends = []

import jax
import jax.numpy as jnp
import numpy as np
import optax

rng = np.random.default_rng(0)
points = jnp.asarray(rng.normal(size=(16384, 32)), "float32")
targets = jnp.sin(points[:, 0]) * points[:, 1]
params = {"hidden": jnp.asarray(rng.normal(size=(32, 128)) / 6, "float32"), "out": jnp.zeros(128)}


@jax.jit
def loss_of(params):
    return jnp.mean((jnp.tanh(points @ params["hidden"]) @ params["out"] - targets) ** 2)


optimizer = optax.lbfgs()
state = optimizer.init(params)


def update(params, state):
    loss, grads = jax.value_and_grad(loss_of)(params)
    changes, state = optimizer.update(
        grads, state, params, value=loss, grad=grads, value_fn=loss_of
    )  # cause
    return optax.apply_updates(params, changes), state, loss


if FIXED:
    update = jax.jit(update)

for step in range(10):
    params, state, loss = update(params, state)  # cause
    loss.block_until_ready()
    ends.append(time.perf_counter())
print(
    json.dumps(
        {"train_s": round(ends[-1] - ends[0], 2), "total_s": round(time.perf_counter() - START, 2)}
    )
)
