"""Reads a busy thread's frames while almost every allocation starts the garbage collector."""

import gc
import sys
import threading
import time

from tb_steptime.recorder.base import frames, threads


class Garbage:
    """Its finalizer lets other threads run, and freeing it takes the interpreter's thread lock."""

    def __init__(self):
        self.cycle, self.local = self, threading.local()

    def __del__(self):
        time.sleep(0)


def descend(depth):
    return descend(depth - 1) if depth else time.sleep(0)


def train():
    while not done:
        descend(30)
        if gc.isenabled() != wanted:
            print("the script saw the collector change")


wanted, done = sys.argv[1] == "on", False
if not wanted:
    gc.disable()
trainer = threading.Thread(target=train)
trainer.start()
deepest = 0
for sample in range(3000):
    gc.set_threshold(2 + sample % 40)
    Garbage()
    chain = threads.chain(threads.innermost_frames()[trainer.ident])
    Garbage()
    threads.locals_of(chain[0][0])
    deepest = max(deepest, len(frames.stack(chain)))
    time.sleep(0)
done = True
trainer.join()
print(deepest > 30, gc.isenabled() == wanted)
