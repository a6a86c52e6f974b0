"""Ways to stand still. The first argument names one. The recorder's patience is cut to a second."""

import itertools
import queue
import re
import signal
import sys
import threading
import time

from tb_steptime import patience, step
from tb_steptime.recorder import kit, session

patience.STOPPED_S = patience.RUNNING_S = patience.WAITING_S = patience.SLOW_S = 1
signal.alarm(120)  # so that a test fails, and does not hang too


def steps():
    for _ in range(15):
        with step():
            pass


def a_sleep():
    steps()
    time.sleep(600)  # a_sleep


def a_deadlock():
    lock, results = threading.Lock(), queue.Queue()

    def produce():
        with lock:  # the other thread
            results.put(1)

    steps()
    with lock:
        threading.Thread(target=produce).start()
        results.get()  # a_deadlock


def a_busy_loop():
    steps()
    while True: pass  # a_busy_loop  # noqa: E701  # fmt: skip


def a_regex():
    steps()
    re.match("(a+)+$", "a" * 99 + "b")  # a_regex


def at_start_up():
    threading.Event().wait()  # at_start_up


def at_the_exit():
    def linger():
        time.sleep(600)  # at_the_exit

    steps()
    threading.Thread(target=linger).start()


def in_a_worker():
    patience.WAITING_S = 600  # the import may wait for the disk
    import torch

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 100

        def __getitem__(self, index):
            if index == 21:
                threading.Event().wait()  # in_a_worker
            return index

    for _ in torch.utils.data.DataLoader(Rows(), num_workers=2):
        with step():
            pass


def a_stall():
    steps()
    sys.stdin.readline()
    steps()


def a_compile():
    steps()
    with kit.compiles.timed(session.current()):
        time.sleep(600)


def an_iterator():
    """As TensorFlow waits for an iterator's threads: in no call."""
    patience.SLOW_S, kit.backend().datasets.frees_slowly, lock = 600, True, threading.Lock()
    steps()
    with lock, lock:
        pass


def an_evaluation():
    steps()
    for _batch in itertools.count():
        time.sleep(0.01)


globals()[sys.argv[1]]()
