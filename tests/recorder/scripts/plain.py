"""Programs that need no framework. The first argument names one."""

import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time

from tb_steptime import record, span, step
from tb_steptime.recorder.base import limits


def steps(count=3):
    for _ in range(int(count)):
        with step():
            pass


def echo(status):
    steps()
    print(sys.stdin.read().upper(), end="")
    print("to stderr", file=sys.stderr)
    sys.exit(int(status))


def abrupt():
    steps()
    os._exit(7)


def forever(*options):
    if "polite" in options:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
    while True:
        with step():
            time.sleep(0.01)
        print(time.time_ns(), flush=True)


def surroundings():
    facts = {"path": sys.path, "mine": getattr(sys.modules["sitecustomize"], "MINE", None)}
    steps()
    print(json.dumps(facts))


def workers():
    steps(1)
    for method, count in (("fork", 2), ("spawn", 3), ("fork", 0), ("spawn", 0)):
        worker = multiprocessing.get_context(method).Process(target=steps, args=(count,))
        worker.start()
        worker.join()
    cluster = {"TF_CONFIG": json.dumps({"task": {"type": "chief", "index": 0}})}
    for count, variables in ((4, cluster), (5, {"RANK": "3"})):
        command = [sys.executable, __file__, "steps", str(count)]
        subprocess.run(command, env={**os.environ, **variables}, check=True)


def late_task():
    steps()
    os.environ["TF_CONFIG"] = json.dumps({"task": {"type": "worker", "index": 1}})


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    for _ in range(250):
        steps(10)
        time.sleep(0.01)
    print("trained")


def million():
    sizes = []
    for _ in range(20):
        steps(50_000)
        time.sleep(1.1)
        sizes.append(limits.rss_bytes())
    print(json.dumps(sizes))


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def prepare():
    time.sleep(0.3)


def short_chore():
    spin(0.02)


def long_chore():
    time.sleep(1.5)


def inside_step():
    time.sleep(0.02)


def gaps(logdir):
    with record(logdir):
        prepare()
        for _ in range(40):
            with step():
                inside_step()
            short_chore()
        steps(1)
        long_chore()
        steps(1)


def blocks(logdir):
    steps()
    for _ in range(2):
        with record(logdir), record(logdir + "-inner"):
            with step(100), step(), span("augment"):
                pass
            with step(kind="eval"):
                pass
            try:
                with step():
                    raise KeyError
            except KeyError:
                steps(1)
    steps()


def framework():
    import keras

    steps()
    print(json.dumps([keras.__version__, type(keras.__loader__).__name__]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
