"""What the recorder costs. Prints a Markdown table; run it on a quiet machine.

    .venv/bin/python benchmarks/overhead.py [--seconds 100]

Two processes differ by more than the recorder costs, so a process is compared with itself: short
blocks of steps run in turn with the hooks in place and with them taken out.

    empty step     the median difference between such blocks, on a model that does next to nothing
    hooks          the same on a real model, as a share of its step
    thread         the CPU time of the sampler and writer, as a share of a run at default settings
    first minute   in that run's log, the recorder's own time and how much longer traced steps took
    later traces   the same, as a share of the rest of the run

The file also runs inside the training environments, so it keeps to Python 3.7.
"""

# ruff: noqa: B905

import argparse
import gc
import inspect
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 150
BLOCK_S = 0.02

stand_ins = []  # hooks that are no method's: owner, name, with the hook and without


def repeated(step):
    """A loop is a function that runs blocks of steps, and calls `begin` and `end` around each."""

    def run(steps, blocks=1, begin=int, end=int):
        for block in range(blocks):
            begin(block)
            for _ in range(steps):
                step()
            end(block)

    return run


def session_loop(width):
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    x = tf.random.normal((width, width))
    for _ in range(1 if width == 1 else 6):
        x = tf.nn.relu(tf.matmul(x, tf.Variable(tf.random.normal((width, width), stddev=0.01))))
    train = tf.train.GradientDescentOptimizer(1e-3).minimize(tf.reduce_mean(x))
    session = tf.Session()
    session.run(tf.global_variables_initializer())

    return repeated(lambda: session.run(train))


def keras_loop(width):
    import keras
    import numpy as np
    import tensorflow as tf

    hidden = [keras.layers.Dense(width, activation="relu") for _ in range(1 if width == 1 else 6)]
    model = keras.Sequential([keras.layers.InputLayer((width,)), *hidden])
    model.compile("sgd", "mse")
    x = np.ones((width, width), "float32")
    if tf.executing_eagerly():
        fit = partial(model.fit, tf.data.Dataset.from_tensors((x, x)).repeat(), shuffle=False)
    else:
        fit = partial(model.fit_generator, itertools.repeat((x, x)), workers=0)

    def run(steps, blocks=1, begin=int, end=int):
        marks = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda block, _: begin(block), on_epoch_end=lambda block, _: end(block)
        )
        fit(steps_per_epoch=steps, epochs=blocks, callbacks=[marks], verbose=0)

    return run


def function_loop(width):
    import tensorflow as tf

    shape = (width, width)
    weights = [tf.Variable(tf.random.normal(shape) / 100) for _ in range(1 if width == 1 else 6)]

    @tf.function
    def train():
        with tf.GradientTape() as tape:
            x = tf.ones(shape)
            for weight in weights:
                x = tf.nn.relu(x @ weight)
        for weight, gradient in zip(weights, tape.gradient(x, weights)):
            weight.assign_sub(1e-6 * gradient)

    return repeated(train)


def torch_loop(width):
    import torch
    from torch import nn

    torch.set_num_threads(1)
    layers = [nn.Linear(width, width) for _ in range(1 if width == 1 else 6)]
    model = nn.Sequential(*(each for layer in layers for each in (layer, nn.ReLU())))
    optimizer, criterion = torch.optim.SGD(model.parameters(), lr=1e-6), nn.MSELoss()
    data = torch.ones(1, width, width).expand(10**7, -1, -1)
    batches = iter(torch.utils.data.DataLoader(data, batch_size=None))

    def train():
        x = next(batches)
        optimizer.zero_grad()
        criterion(model(x), x).backward()
        optimizer.step()

    return repeated(train)


def jax_loop(width):
    import jax
    import jax.numpy as jnp

    def loss(weights):
        x = jnp.ones((width, width))
        for weight in weights:
            x = jax.nn.relu(x @ weight)
        return x.mean()

    def descend(weights):
        return [w - 1e-6 * g for w, g in zip(weights, jax.grad(loss)(weights))]

    state = SimpleNamespace(step=jax.jit(descend))
    state.weights = [jnp.eye(width) for _ in range(1 if width == 1 else 6)]
    stand_ins.append((state, "step", state.step, state.step._steptime_function.compiled))

    def train():
        state.weights = jax.block_until_ready(state.step(state.weights))

    return repeated(train)


# Each with its environment, and the width of its real model.
CASES = {
    "TensorFlow 1.15, session.run": ("tf1", session_loop, 256),
    "TensorFlow 1.15, Keras 2.2 fit": ("tf1", keras_loop, 256),
    "TensorFlow 2, Keras 3 fit": ("tf2", keras_loop, 256),
    "TensorFlow 2, tf.function loop": ("tf2", function_loop, 256),
    "PyTorch, small": ("torch", torch_loop, 256),
    "PyTorch": ("torch", torch_loop, 512),
    "JAX, small": ("torch", jax_loop, 256),
    "JAX": ("torch", jax_loop, 512),
}


def is_hook(value):
    return type(value) is type(main) and "tb_steptime" in value.__code__.co_filename


def hooked_methods():
    return [
        (owner, name, value, inspect.unwrap(value, stop=lambda inner: not is_hook(inner)))
        for owner in gc.get_objects()
        if issubclass(type(owner), type) or owner is sys.modules.get("torch.autograd", main)
        for name, value in vars(owner).items()
        if is_hook(value) and hasattr(value, "__wrapped__")
    ]


def compare(run):
    """The seconds that a step takes, and those that the hooks add to it."""
    methods = hooked_methods() + stand_ins
    assert methods
    times = []

    def begin(block):
        for owner, name, wrapper, original in methods:
            setattr(owner, name, wrapper if block % 4 in (0, 3) else original)
        times.append(time.perf_counter())

    def end(block):
        times[-1] = time.perf_counter() - times[-1]

    run(10)
    run(20, 1, begin, end)
    steps = max(2, int(BLOCK_S / (times.pop() / 20)))
    run(steps, 4 * ROUNDS, begin, end)
    rounds = [times[first : first + 4] for first in range(0, len(times), 4)]
    plain = statistics.median(b + c for _, b, c, _ in rounds)
    added = statistics.median(a + d - b - c for a, b, c, d in rounds)
    return plain / (2 * steps), added / (2 * steps)


def measure(case, logdir, seconds):
    """Runs in the training environment."""
    from tb_steptime import record
    from tb_steptime.recorder import session

    _, loop, width = CASES[case]
    with record(os.path.join(logdir, "blocks"), budget=0):
        _, empty = compare(loop(1))
        run = loop(width)
        step, hooks = compare(run)
    with record(logdir):
        start = time.perf_counter()
        run(int(seconds / step))
        busy = time.clock_gettime(time.pthread_getcpuclockid(session.current().writer.thread))
        thread = busy / (time.perf_counter() - start)
    print(json.dumps([empty, step, hooks / step, thread]))


def tracing_costs(logdir):
    """The share that traces took of the first minute, and of the rest of the run."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    (file,) = Path(logdir).glob("steptime/events.*")
    values = (v for event in LegacyEventFileLoader(str(file)).Load() for v in event.summary.value)
    records = [json.loads(text) for value in values for text in value.tensor.string_val]
    steps = [
        row
        for record in records
        if record["type"] == "steps"
        for row in zip(record["start"], record["duration_ns"], record["traced"])
    ]
    usual = statistics.median(duration for _, duration, _ in steps)
    costs = [(r["start"], r["duration_ns"]) for r in records if r["type"] == "overhead"]
    costs += [(start, duration - usual) for start, duration, traced in steps if traced]
    minute = records[0]["start"] + 60 * 10**9
    first = sum(cost for start, cost in costs if start < minute)
    later = sum(cost for start, cost in costs if start >= minute)
    return first / 60e9, later / (steps[-1][0] - minute)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=100, help="of the run at default settings")
    parser.add_argument("--only", default="", metavar="TEXT", help="just the loops with this name")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.seconds < 70:
        parser.error("--seconds must be 70 or more, to get past the first minute")
    if args.measure:
        measure(*args.measure, args.seconds)
        return

    environment = {**os.environ, "PYTHONPATH": str(ROOT), "NO_GCE_CHECK": "true"}
    print("| loop | empty step | real step | hooks | thread | later traces | sum | first minute |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for case, (stack, *_) in CASES.items():
        if args.only not in case:
            continue
        with tempfile.TemporaryDirectory() as logdir:
            python = ROOT / ".venvs" / stack / "bin" / "python"
            command = [python, __file__, f"--seconds={args.seconds}", "--measure", case, logdir]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            empty, step, hooks, thread = json.loads(done.stdout.splitlines()[-1])
            first, later = tracing_costs(logdir)
        shares = " | ".join(f"{s:.2%}" for s in (hooks, thread, later, hooks + thread + later))
        print(
            f"| {case} | {empty * 1e6:.0f} µs | {step * 1e3:.0f} ms | {shares} | {first:.2%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
