"""Raises the script's own exception all over the recorder's code.

That is at each entry, at its jumps, at each instruction of a hook's wrapper, and by SIGALRM.
After each one, three steps and a save run in peace, inside a span named after the place.
"""

import contextlib
import io
import json
import os
import random
import re
import signal
import sys
from opcode import opname

import tb_steptime

OURS = os.path.join(os.path.dirname(tb_steptime.__file__), "recorder")
# Only a trace function runs as an unfinished search is freed. A destructor is the library's own.
IGNORED_BY_PYTHON = re.compile(r"ignored in.*(<genexpr>|outwards|user_frames|__del__)")
loop, folder = sys.argv[1:]
checkpoint = os.path.join(folder, "weights")


def plain():
    def step():
        with tb_steptime.step():
            pass

    return step, lambda: None


def torch():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    loader = torch.utils.data.DataLoader(torch.ones(2, 4), batch_size=2)

    def step():
        torch.set_grad_enabled(True)  # PyTorch's own context managers can be cut short too
        for batch in loader:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()

    return step, lambda: torch.save(model.state_dict(), checkpoint)


def jax():
    import jax

    update = jax.jit(lambda w: w - 0.1 * jax.grad(lambda w: (w @ w).sum())(w))
    weights = jax.numpy.ones((4, 4))
    return lambda: update(weights).block_until_ready(), lambda: None


def function():
    import tensorflow as tf

    weights = tf.Variable(tf.ones((4, 4)))
    batches = iter(tf.data.Dataset.from_tensors(tf.ones((2, 4))).repeat())
    saver = tf.train.Checkpoint(weights=weights)

    @tf.function
    def update(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(batch @ weights)
        weights.assign_sub(0.01 * tape.gradient(loss, weights))

    return lambda: update(next(batches)), lambda: saver.write(checkpoint)


def session():
    import tensorflow as tf

    weights = tf.Variable(tf.ones((4, 4)))
    update = tf.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_sum(weights @ weights))
    saver, session = tf.train.Saver(), tf.Session()
    session.run(weights.initializer)
    return lambda: session.run(update), lambda: saver.save(session, checkpoint)


step, save = globals()[loop]()


def work():
    step()
    step()
    save()


def place(frame):
    """Names an entry to the recorder's code, or one from it. None for any other."""
    caller = frame.f_back
    while caller.f_globals is vars(contextlib):
        caller = caller.f_back
    is_freeing = frame.f_code.co_name in ("<lambda>", "closed")  # a library's object or file
    is_called = caller.f_code.co_filename.startswith(OURS) and not is_freeing
    if is_called or frame.f_code.co_filename.startswith(OURS):
        file = os.path.basename(caller.f_code.co_filename)
        return f"{frame.f_code.co_name}:{frame.f_lineno} from {file}:{caller.f_lineno}"
    return None


def attempt(name, arm, disarm):
    del raised[:]
    ignored = io.StringIO()
    try:
        with contextlib.redirect_stderr(ignored):
            try:
                arm()
                work()
            finally:
                disarm()
    except (TimeoutError, KeyboardInterrupt) as error:
        kept.append(error)  # as a script's log of its failures might
    if raised and not IGNORED_BY_PYTHON.search(ignored.getvalue()):
        landed.append(name)
        if raised[0] not in kept[-1:]:
            lost.append(name)
    with tb_steptime.span(name):
        step()
        work()


def throw(kind):
    raised.append(kind("the script's"))
    raise raised[0]


def tracer(wanted, kind):
    def trace(frame, event, arg):
        if place(frame) == wanted:
            throw(kind)

    return trace


def between_lines(frame, event, arg):
    """From Python 3.10 on, a loop's jump back may have no line. A signal can land there too."""
    if not frame.f_code.co_filename.startswith(OURS):
        return None
    frame.f_trace_opcodes = True
    if frame.f_lineno is None and opname[frame.f_code.co_code[frame.f_lasti]] == "JUMP_BACKWARD":
        jump = f"a jump in {frame.f_code.co_name}"
        if jump not in jumps:
            jumps.append(jump)
            throw(TimeoutError)
    return between_lines


def in_wrappers(visit):
    """Up to Python 3.9 a signal can land between two `try` blocks. It never lands on a `NOP`."""

    def trace(frame, event, arg):
        if frame.f_code.co_name != "wrapper" or not frame.f_code.co_filename.startswith(OURS):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and opname[frame.f_code.co_code[frame.f_lasti]] != "NOP":
            visit(frame.f_lasti)
        return trace

    return trace


def on_alarm(number, frame):
    caller = frame
    while caller.f_globals is vars(contextlib):
        caller = caller.f_back
    # A library may hide an exception too, and Python ignores one in a weak reference's callback.
    if caller.f_code.co_filename.startswith(OURS) and caller.f_code.co_name != "<lambda>":
        signal.setitimer(signal.ITIMER_REAL, 0)
        if not raised:
            throw(random.choice([TimeoutError, KeyboardInterrupt]))


raised, kept, landed, lost, jumps, places = [], [], [], [], [], {}
for _ in range(4):
    work()
sys.settrace(lambda frame, event, arg: places.setdefault(place(frame)))
work()
work()
sys.settrace(None)
for number, wanted in enumerate(filter(None, places)):
    trace = tracer(wanted, TimeoutError if number % 4 else KeyboardInterrupt)
    attempt(wanted, lambda trace=trace: sys.settrace(trace), lambda: sys.settrace(None))
for number in range(12):
    attempt(f"jump {number}", lambda: sys.settrace(between_lines), lambda: sys.settrace(None))
offsets = set()
sys.settrace(in_wrappers(offsets.add))
work()
sys.settrace(None)
for offset in sorted(offsets):
    trace = in_wrappers(lambda at, offset=offset: at == offset and throw(TimeoutError))
    attempt(f"offset {offset}", lambda trace=trace: sys.settrace(trace), lambda: sys.settrace(None))
signal.signal(signal.SIGALRM, on_alarm)
for number in range(40):
    attempt(
        f"alarm {number}",
        lambda: signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-3), 2e-4),
        lambda: signal.setitimer(signal.ITIMER_REAL, 0),
    )
print(json.dumps({"landed": landed, "lost": lost}))
