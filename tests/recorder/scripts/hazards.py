"""What scripts do that could upset a recorder, or be upset by one. The first argument names one."""

import ctypes
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time

from tb_steptime import record, span, step


def steps(count=3, kind="train", seconds=0):
    for _ in range(int(count)):
        with step(kind=kind):
            time.sleep(seconds)


def set_up():
    """As a script that imports its framework, looks at a batch and builds its model."""
    with span("set-up"):
        for kind in ("init", "input", "predict"):
            steps(1, kind)
            time.sleep(1.1)


def make_logdir(logdir):
    set_up()
    os.makedirs(logdir)
    steps()


def need_new_logdir(logdir):
    set_up()
    assert not os.path.exists(os.path.dirname(logdir))
    os.mkdir(os.path.dirname(logdir))
    time.sleep(1.1)
    assert not os.listdir(os.path.dirname(logdir))
    steps()


def hang_at_start(awake=None):
    if awake:
        import_only()
    print(flush=True)
    time.sleep(600)  # for a rank that never comes


def launch_a_rank_that_fails():
    import_only()
    subprocess.run([sys.executable, __file__, "fail"], env={**os.environ, "RANK": "1"})


def fail():
    import_only()
    raise KeyError


def exit_after_an_error():
    steps()
    try:
        fail()
    except KeyError:
        sys.exit(1)


def exit_by_the_builtin():
    steps()
    exit(1)


def fail_on_a_thread():
    threading.Thread(target=lambda: (steps(), fail())).start()


def exit_in_a_handler():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    steps()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(600)


def go_on_after_exit():
    try:
        sys.exit(1)
    except SystemExit:
        steps()


def wait_with_input_workers():
    from tb_steptime.recorder.kit import expect_input_workers

    expect_input_workers()
    wait_in_python()


def need_empty_logdir(logdir):
    set_up()
    os.rmdir(logdir)
    steps()


def clear_logdir_after_evaluating(logdir):
    with span("set-up"):
        steps(36, "eval", 0.1)
    assert os.listdir(logdir)
    shutil.rmtree(logdir)
    time.sleep(1.3)
    os.makedirs(logdir)
    steps()


def delete_logdir_later(logdir):
    steps(5)
    time.sleep(1.3)
    shutil.rmtree(logdir)
    time.sleep(1.3)
    os.makedirs(logdir)
    steps()


def tidy_up(logdir):
    steps()
    time.sleep(1.3)
    shutil.rmtree(logdir)


def run_a_helper_first(logdir):
    subprocess.run([sys.executable, __file__, "import_only"], check=True)
    make_logdir(logdir)


def import_only():
    with span("import"):
        pass


def pool(method):
    with multiprocessing.get_context(method).Pool(2) as workers:
        workers.map(steps, [5, 5, 5, 5])


def say_ready():
    print(json.dumps(signal.getsignal(signal.SIGTERM) is signal.SIG_DFL), flush=True)


def wait_in_python():
    steps()
    say_ready()
    time.sleep(600)


def wait_in_c():
    """No signal handler of Python's can run here."""
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    steps()
    say_ready()
    libc.pthread_mutex_lock(mutex)


def wait_with_a_handler():
    def tidy_and_die(number, frame):
        signal.signal(number, before)
        os.kill(os.getpid(), number)

    steps()
    before = signal.signal(signal.SIGTERM, tidy_and_die)
    print(json.dumps(before is signal.SIG_DFL), flush=True)
    time.sleep(600)


def reset_the_signal_in_c():
    steps()
    ctypes.CDLL(None).signal(signal.SIGTERM, None)
    time.sleep(0.5)
    steps()


def replace_itself():
    steps()
    try:
        os.execv("/no/such/program", ["program"])
    except OSError:
        steps()
    os.execvp("true", ["true"])


def join_all_threads():
    steps()
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join()
    steps()


def close_all_files(path):
    steps()
    os.closerange(3, 1024)
    files = [open(path, "a") for _ in range(8)]  # noqa: SIM115
    steps()
    time.sleep(1.3)
    for file in files:
        file.close()


def pickle_what_is_hooked():
    for function in (os._exit, os.execv, os.kill):
        assert pickle.loads(pickle.dumps(function)) is function
    steps()


def set_the_clock():
    real = time.time_ns
    for hours in (1, -2, 0):
        with step():
            time.time_ns = lambda hours=hours: real() + hours * 3600 * 10**9
            time.time = lambda: time.time_ns() / 1e9
            time.sleep(0.02)


def two_threads(logdir=None):
    together = threading.Barrier(2)

    def train(name, count):
        with record(os.path.join(logdir or "", name)):
            together.wait()
            steps(count, seconds=0.01)
            together.wait()

    threads = [threading.Thread(target=train, args=pair) for pair in (("a", 10), ("b", 20))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def overlap():
    with step():
        other = threading.Thread(target=steps)
        other.start()
        other.join()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
