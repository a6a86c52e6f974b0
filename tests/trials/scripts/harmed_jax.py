"""A JAX script whose static argument decides a shape."""

import functools

import jax
import jax.numpy as jnp


@functools.partial(jax.jit, static_argnames="keep")
def step(weights, x, keep):
    x = x[: int(keep * len(x))]
    return weights - 0.1 * jax.grad(lambda w: jnp.mean((x @ w - 1) ** 2))(weights)


weights = jnp.zeros((4, 2))
for keep in (1.0, 0.5, 0.25):
    weights = step(weights, jnp.ones((8, 4)), keep=keep)
