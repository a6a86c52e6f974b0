"""Any costly line can run less often, but only if training can't depend on it."""

import textwrap

import pytest

from tb_steptime.edits.script import Refusal, Script
from tb_steptime.remedies.less_often import fewer_rounds, rarer

CALLBACK = """
class Watcher(Callback):
    def __init__(self, every):
        self.every = every

    def on_train_batch_end(self, batch, logs=None):
        if batch % self.every == 0:
            self.spread = np.percentile(self.model.get_weights()[0], [5, 95])  # here

model.fit(rows, callbacks=[Watcher(2)])
"""


def patched(text, *others):
    script, *more = (Script("t.py", each.encode()) for each in (text, *others))
    line = next(n for n, each in enumerate(text.splitlines(), 1) if "# here" in each)
    return script.after(rarer(script, line, 10, [script, *more]))


def looped(body, counter="i", before=""):
    return f"{before}for {counter} in range(40):\n  train()\n" + textwrap.indent(body, "  ") + "\n"


def printed(text):
    lines, steps = [], []
    exec(text, {"train": lambda: steps.append(1), "print": lambda x: lines.append((len(steps), x))})
    assert len(steps) == 40
    return lines


@pytest.mark.parametrize(
    "text",
    [
        looped("print(1)  # here"),
        looped("print(1)  # here", counter="_"),
        looped("for layer in range(3):\n  print(layer)  # here"),
        looped("show()", before="def show():\n  for n in range(3):\n    print(n)  # here\n"),
        looped("for n in range(3):\n  show(n)", before="def show(n):\n  print(n)  # here\n"),
    ],
)
def test_whole_steps_are_skipped_and_never_a_part_of_one(text):
    assert printed(patched(text)) == [one for one in printed(text) if one[0] % 10 == 1]


def test_an_interval_that_the_line_has_is_made_longer():
    text = looped("if i % 2 == 0:\n  print(1)  # here")
    assert patched(text) == text.replace("% 2", "% 20")


def test_a_callbacks_interval_is_changed_where_it_is_passed():
    assert patched(CALLBACK) == CALLBACK.replace("Watcher(2)", "Watcher(20)")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (looped("average.update(model)  # here"), "calls `update`"),
        (looped("scheduler.step()  # here"), "calls `step`"),
        (looped("subprocess.run(command)  # here"), "calls `run`"),
        (looped("scale = float(x.norm())  # here\nclip(scale)"), "also set `scale`"),
        (looped("if i % 2 == 0:\n  print(1)  # here\n  target.copy_(net)"), "calls `copy_`"),
        ("for rows in data:\n  train()\n  print(1)  # here\n", "no simple counter"),
        ("for n in range(3):\n  print(n)  # here\n", "no single loop"),
        (CALLBACK + "stop_if(watcher.spread)\n", "may affect training"),
        (CALLBACK + "stop_if(getattr(watcher, 'spread'))\n", "may affect training"),
        (CALLBACK.replace("self.spread", "self.model.stop_training"), "may affect training"),
        (CALLBACK.replace("Watcher(2)", "Watcher(args.every)"), "`args.every`.* 10 times"),
        (CALLBACK + "Watcher(3)\n", "`self.every`"),
    ],
)
def test_a_line_that_may_matter_is_left_alone(text, reason):
    with pytest.raises(Refusal, match=reason):
        patched(text)


def test_what_another_file_reads_is_kept():
    with pytest.raises(Refusal, match="may affect training"):
        patched(CALLBACK, "print(watcher.spread)")


ROUNDS = "TOTAL, EACH = {}, {}\nfor _ in range(TOTAL // EACH):\n  train(EACH)\n"


@pytest.mark.parametrize(("total", "now", "then"), [(12, 1, 6), (40, 2, 20), (9, 1, 3)])
def test_longer_rounds_still_add_up_to_the_total(total, now, then):
    script = Script("t.py", ROUNDS.format(total, now).encode())
    assert script.after(fewer_rounds(script, 3)) == ROUNDS.format(total, then)


@pytest.mark.parametrize(("total", "now"), [(12, "args.each"), ("args.total", 1), (13, 2), (2, 1)])
def test_rounds_of_unknown_or_uneven_length_are_left_alone(total, now):
    with pytest.raises(Refusal, match="no constant sets"):
        fewer_rounds(Script("t.py", ROUNDS.format(total, now).encode()), 3)
