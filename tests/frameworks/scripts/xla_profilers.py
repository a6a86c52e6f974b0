"""Loops that try the edges of JAX's and TensorFlow's profilers. The first argument names one."""

import json
import os
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import tb_steptime
from tb_steptime.recorder import kit
from tb_steptime.recorder.kit import xla_profiler


def watch(profiler):
    """Lists each wait for the device and each stop, with whether the main thread did it."""
    calls = []

    def noting(name):
        original = getattr(profiler, name)

        def call(*args):
            result = original(*args)
            calls.append([name, threading.current_thread() is threading.main_thread()])
            return result

        setattr(profiler, name, call)

    noting("synchronize")
    noting("stop")
    return calls


def leave_a_trace_open(step):
    """Returns the calls after a usual trace, while a traced step pauses, and once it is overdue."""
    profiler = kit.backend().profiler
    calls, found = watch(profiler), {}
    while not calls:
        step()
    found["ordinary"], xla_profiler._LONGEST_NS = calls[:], 10**12
    while "overdue" not in found:
        with tb_steptime.step():
            if profiler.is_in_use():
                del calls[:]
                time.sleep(4)
                found["paused"], xla_profiler._LONGEST_NS = calls[:], 0
                deadline = time.monotonic() + 60
                while len(calls) < 2 and time.monotonic() < deadline:
                    time.sleep(0.05)
                found["overdue"] = calls[:]
            step()
    return found


def jax_step():
    import jax

    weights, gradient = jax.numpy.ones(64), jax.jit(jax.grad(lambda w: (w * w).sum()))
    return lambda: gradient(weights)


def jax_on_a_stand_in_gpu():
    step = jax_step()
    from jax._src import xla_bridge

    def gpu(peak):
        return SimpleNamespace(memory_stats=lambda: {"peak_bytes_in_use": peak, "bytes_in_use": 1})

    # The run uses the second device of a backend that is not the default.
    arrays = [SimpleNamespace(is_ready=lambda: False, block_until_ready=lambda: waits.append(1))]
    waits, devices = [], [gpu(0), gpu(5000)]
    client = SimpleNamespace(platform="gpu", live_arrays=lambda: arrays)
    client.local_devices = lambda: devices
    step()
    xla_bridge._backends["stand-in"] = client
    return leave_a_trace_open(step) | {"waits": len(waits)}


def jax_only_imported():
    from jax._src import xla_bridge

    for _ in range(20):
        with tb_steptime.step():
            time.sleep(0.002)
    return {"backends": list(xla_bridge._backends)}


def jax_guided():
    import jax

    step = jax_step()
    for size in range(12):
        with tb_steptime.step():
            step()
            with jax._src.config.enable_pgle(True):
                jax.jit(lambda x: x + 1)(jax.numpy.ones(size))
    return {}


def tensorflow_step():
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
    weights = tf.Variable(tf.ones(64))

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(weights * weights)
        weights.assign_sub(0.01 * tape.gradient(loss, weights))

    return step


def tensorflow_on_stand_in_gpus():
    step = tensorflow_step()
    import tensorflow as tf
    from tensorflow.python.eager import context

    from tb_steptime.recorder.adapters.tensorflow import backend, profilers
    from tb_steptime.recorder.kit import chatter

    backend.local_gpus = lambda context: context.devices()[1:]
    backend.DEVICE._context_seen = None
    context.context().get_memory_info = lambda device: {"peak": 5000 * device.endswith(":2")}
    used, device = set(), backend.TF.ops.device
    backend.TF.ops.device = lambda name: used.add(str(name)[-5:]) or device(name)
    found = leave_a_trace_open(step)

    def meanwhile():
        os.write(2, b"from another thread\n")
        program = "import sys; input(); print('from a child', file=sys.stderr)"
        return subprocess.Popen([sys.executable, "-S", "-c", program], stdin=subprocess.PIPE)

    chatter.without(profilers.PROGRESS, meanwhile).communicate(b"\n")
    print("the user's own profile", file=sys.stderr, flush=True)
    with tf.profiler.experimental.Profile(sys.argv[2]):
        step()
    return found | {"used": sorted(used & {"CPU:1", "CPU:2"})}


print(json.dumps(globals()[sys.argv[1]]()))
