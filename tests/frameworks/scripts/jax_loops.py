"""The shapes that a JAX loop takes. Each gives its weights and its stopwatch's times."""

import copy
import functools
import inspect
import operator
import tempfile
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from common import Stopwatch, digest, finish, part
from flax import nnx

x = jnp.asarray(np.random.default_rng(0).random((256, 256), dtype="float32"))
STEPS = 60
delays = {"forward": [], "backward": []}


def pause(phase, seconds, value):
    def wait(value):
        start = time.perf_counter()
        time.sleep(seconds)
        delays[phase].append(time.perf_counter() - start)
        return value

    return jax.pure_callback(wait, jax.ShapeDtypeStruct(value.shape, value.dtype), value)


@jax.custom_vjp
def delayed(value):
    return value


delayed.defvjp(
    lambda value: (pause("forward", 0.06, value), None),
    lambda _, gradient: (pause("backward", 0.08, gradient),),
)


class Slow(nn.Module):
    def __call__(self, value):
        return delayed(value)


class Block(nn.Module):
    @nn.compact
    def __call__(self, value):
        return nn.Dense(256, name="down")(nn.relu(nn.Dense(1024, name="up")(value)))


class Net(nn.Module):
    is_slow: bool = False

    def setup(self):
        self.blocks, self.slow = [Block(), nn.remat(Block)()], Slow()

    def encode(self, value):
        return self.blocks[1](self.blocks[0](value))

    def __call__(self, value):
        return self.slow(self.encode(value)) if self.is_slow else self.encode(value)


def setup(is_slow=False):
    net, optimizer = Net(is_slow), optax.chain(optax.clip_by_global_norm(1), optax.adam(1e-3))
    parameters = net.init(jax.random.key(0), x)

    def gradient(parameters, x):
        return jax.value_and_grad(lambda p: jnp.mean(net.apply(p, x) ** 2))(parameters)

    def update(parameters, state, gradients):
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(parameters, updates), state

    def train(state, x):
        loss, gradients = gradient(state[0], x)
        return update(*state, gradients), loss

    return net, (parameters, optimizer.init(parameters)), train, gradient, update


def timed(step, state, read, steps=STEPS):
    """The stopwatch goes around all steps but the first, and waits for the last."""
    state, _ = jax.block_until_ready(step(state, x))
    watch = Stopwatch()
    with watch("steps"):
        for _ in range(steps - 1):
            state, loss = step(state, x)
            read(loss)
        jax.block_until_ready(state)
    return {**watch.laps, "weights": digest(jax.tree.leaves(state))}


@part
def never_waits():
    _, state, train, *_ = setup()
    return timed(jax.jit(train, donate_argnums=0), state, lambda loss: None)


@part
def reads_the_loss():
    _, state, train, *_ = setup()
    return timed(jax.jit(train), state, float)


@part
def compiled_ahead():
    _, state, train, *_ = setup()
    return timed(jax.jit(train).lower(state, x).compile(), state, lambda loss: None)


@part
def update_apart():
    _, state, _, gradient, update = setup()
    gradient, update = jax.jit(gradient), jax.jit(update)

    def step(state, x):
        loss, gradients = gradient(state[0], x)
        return update(*state, gradients), loss

    return timed(step, state, lambda loss: None)


@part
def with_a_scan():
    _, state, train, *_ = setup()

    def twice(state, x):
        return jax.lax.scan(lambda state, _: train(state, x), state, length=2)

    return timed(jax.jit(twice), state, lambda loss: None, 30)


@part
def planted():
    _, state, train, *_ = setup(is_slow=True)
    return {**timed(jax.jit(train), state, float, 18), **delays}


class Stack(nnx.Module):
    def __init__(self, rngs):
        self.layers = nnx.List([nnx.Linear(256, 1024, rngs=rngs), nnx.Linear(1024, 256, rngs=rngs)])
        self.norm = nnx.BatchNorm(256, rngs=rngs)

    def __call__(self, value):
        return self.norm(self.layers[1](nnx.relu(self.layers[0](value))))


@part
def with_nnx():
    model = Stack(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)

    @nnx.jit
    def train(model, optimizer, x):
        loss, gradients = nnx.value_and_grad(lambda model: jnp.mean(model(x) ** 2))(model)
        optimizer.update(model, gradients)
        return loss

    def step(_, x):
        loss = train(model, optimizer, x)
        return loss, loss

    return {**timed(step, None, float), "weights": digest(jax.tree.leaves(nnx.state(model)))}


@functools.partial(jax.jit, static_argnames="rate")
def scaled(values, rate=1.0):
    return values * rate


@part
def compiles():
    scaled(np.ones(3, "float32"), rate=0.5)
    scaled(np.ones(3, "float32"), rate=0.25)  # another rate
    scaled(np.ones(4, "float32"), rate=0.25)  # another shape
    scaled(np.ones(4, "float32"), rate=0.25)


@part
def stand_in():
    class Holder:
        @functools.partial(jax.jit, static_argnums=0)
        def twice(self, value):
            return 2 * value

    negated = jax.jit(operator.neg)
    return {
        "method": float(Holder().twice(2.0)),
        "transformed": float(jax.vmap(jax.grad(scaled))(jnp.ones(2)).sum()),
        "nested": float(jax.jit(scaled)(3.0)),
        "facts": [scaled.__name__, str(inspect.signature(scaled)), repr(scaled)[:30]],
        "kinds": [isinstance(scaled, kind) for kind in (jax.stages.Wrapped, type(jnp.where))],
        "exported": jax.export.export(scaled)(1.0).fun_name,
        "shape": str(scaled.eval_shape(x).shape),
        "copied": float(copy.deepcopy(negated)(2.0)),
    }


def is_due(step, latest):
    time.sleep(0.3 * (step % 2 == 0))
    return step % 2 == 0


@part
def saves():
    """Both halves of a save are slowed down, so that they are long on any machine."""
    state, watch = {"w": jnp.ones((4096, 4096)).block_until_ready()}, Stopwatch()
    slowly = ocp.AsyncOptions(post_finalization_callback=lambda: time.sleep(0.4))
    with tempfile.TemporaryDirectory() as folder:
        options = ocp.CheckpointManagerOptions(should_save_fn=is_due, async_options=slowly)
        with ocp.CheckpointManager(folder, options=options) as manager:
            for step in range(4):
                with watch("skipped" if step % 2 else "blocked"):
                    manager.save(step, args=ocp.args.StandardSave(state))
                with watch("skipped" if step % 2 else "waited"):
                    manager.wait_until_finished()
            with watch("load"):
                manager.restore(2, args=ocp.args.StandardRestore(state))
    return watch.laps


finish()
