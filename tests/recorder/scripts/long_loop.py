"""Steps that accumulate very many micro-batches in a compiled loop. Prints what tracing added."""

import json
import resource
import sys

ROUNDS = int(sys.argv[2])


def jax():
    import jax

    batches, weights = jax.numpy.ones((ROUNDS, 1, 16)), jax.numpy.ones((16, 256))

    @jax.jit
    def update(weights):
        def add(total, batch):
            return total + jax.grad(lambda w: jax.numpy.tanh(batch @ w).sum())(weights), None

        return weights - jax.lax.scan(add, 0 * weights, batches)[0]

    return lambda: update(weights).block_until_ready()


def function():
    import tensorflow as tf

    weights, batch = tf.Variable(tf.ones((8, 8))), tf.ones((2, 8))

    @tf.function
    def update():
        total = tf.zeros_like(weights)
        for _ in tf.range(ROUNDS):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.tanh(batch @ weights))
            total += tape.gradient(loss, weights)
        weights.assign_sub(total)

    return update


def session():
    import tensorflow as tf

    weights = tf.Variable(tf.ones((8, 8)))
    _, total = tf.while_loop(
        lambda n, _: n < ROUNDS, lambda n, x: (n + 1, tf.tanh(x @ x)), (0, weights * 1.0)
    )
    update = tf.train.GradientDescentOptimizer(0.1).apply_gradients([(total, weights)])
    running = tf.Session()
    running.run(weights.initializer)
    return lambda: running.run(update)


step, peaks, sizes = globals()[sys.argv[1]](), [], []
for _ in range(14):
    step()
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
    with open("/proc/self/statm") as file:  # the peak may be inherited from the parent process
        sizes.append(int(file.read().split()[1]) * resource.getpagesize())
added = [after - before for before, after in zip(peaks, peaks[1:])]
print(json.dumps({"added_bytes": added, "untraced_bytes": sizes[1]}))
