"""Prints XLA's own analysis of the step that it trains with."""

import json

import jax
import jax.numpy as jnp


@jax.jit
def step(weights, x):
    gradients = jax.grad(lambda w: (jnp.tanh(x @ w[0]) @ w[1]).mean())(weights)
    return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients)


weights, x = (jnp.ones((64, 512)), jnp.ones((512, 4))), jnp.ones((256, 64))
for _ in range(12):
    weights = jax.block_until_ready(step(weights, x))
plan = step.lower(weights, x).compile().memory_analysis()
sizes = plan.argument_size_in_bytes, plan.output_size_in_bytes, plan.temp_size_in_bytes
print(json.dumps({"bytes": sum(sizes), "temporary": sizes[2]}))
