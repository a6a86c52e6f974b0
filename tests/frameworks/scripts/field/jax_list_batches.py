"""JAX: jnp.array is given nested Python lists, and inspects every number in them."""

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
corpus = {
    "tokens": rng.integers(1000, size=(2048, 256)).tolist(),
    "mask": rng.integers(2, size=(2048, 256)).tolist(),
}
params = {"table": jnp.asarray(rng.normal(size=(1000, 32)), "float32"), "head": jnp.zeros(32)}
optimizer = optax.adam(1e-2)
state = optimizer.init(params)


@jax.jit
def update(params, state, batch):
    def loss_of(params):
        pooled = (params["table"][batch["tokens"]] * batch["mask"][..., None]).mean(1)
        return jnp.mean((pooled @ params["head"] - 1) ** 2)

    loss, grads = jax.value_and_grad(loss_of)(params)
    changes, state = optimizer.update(grads, state)
    return optax.apply_updates(params, changes), state, loss


for step in range(100):
    first = step * 64 % 2048
    rows = {name: column[first : first + 64] for name, column in corpus.items()}
    batch = {
        name: np.array(values) if FIXED else jnp.array(values) for name, values in rows.items()
    }  # cause
    params, state, loss = update(params, state, batch)
    loss.block_until_ready()
    ends.append(time.perf_counter())
print(
    json.dumps(
        {"train_s": round(ends[-1] - ends[0], 2), "total_s": round(time.perf_counter() - START, 2)}
    )
)
